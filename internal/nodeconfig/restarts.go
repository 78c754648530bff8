package nodeconfig

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/swarm/dockerd"
)

// PendingRestart is what sending a node its files would restart. It is found by comparing the files, so no key of the
// cluster file has to ask for a rolling restart.
type PendingRestart struct {
	// Files are the paths that cause it.
	Files []string
	// Startup are the user's changed files that static pods read, and Own are the user's other changed files.
	Own, Startup []bootstrap.File
	// Unfinished is set if an earlier run sent the node files, and did not see its services come back.
	Unfinished bool
	// Runtime is set if the container runtime may be restarted, and Etcd if etcd may.
	Runtime, Etcd bool
}

// RestartsFor decides which of a node's stale files need a rolling restart. startup reports whether its static pods read a path.
func RestartsFor(n inventory.Node, stale []bootstrap.File, startup func(path string) bool) (pending PendingRestart) {
	// Restarting these interrupts no workload: routes stay while flanneld restarts, and sessions stay while sshd does.
	harmless := []string{netcfg.Unit, n.Distro.SSHUnit, install.KeysOnlyUnit, "chrony.service", "chronyd.service", "systemd-timesyncd.service"}
	var rewritten []string
	for _, u := range UserUnits(n) {
		if u.Rewritten {
			rewritten = append(rewritten, u.Name)
		}
	}
	for _, f := range stale {
		units := slices.DeleteFunc(strings.Fields(f.Restart), func(unit string) bool { return slices.Contains(harmless, unit) })
		if f.Origin != "" {
			// A change to any of the user's files restarts the units that the cluster file defines.
			units = append(units, rewritten...)
			if startup(f.Target()) {
				pending.Startup = append(pending.Startup, f)
			} else {
				pending.Own = append(pending.Own, f)
			}
		}
		if len(units) > 0 || startup(f.Target()) {
			pending.Files = append(pending.Files, f.Target())
		}
		for _, unit := range units {
			// A unit is restarted along with those that it requires.
			required := unit == install.PrepareUnit || unit == install.PackagesUnit || strings.HasPrefix(unit, "kcl-download@")
			pending.Runtime = pending.Runtime || required || unit == RuntimeOf(n).Unit
			pending.Etcd = pending.Etcd || n.RunsEtcd() && (unit == etcd.Unit || unit == install.Component{Name: "etcd"}.Unit())
		}
	}
	return pending
}

// serviceReading returns a function that gives the unit of kcl's that reads one of the user's files when it starts, or "" if none does.
func serviceReading(n inventory.Node) func(bootstrap.File) string {
	settings := n.Cluster.ForPool(n.Pool)
	kubeletNames, containerdNames := namesPath(settings.Kubelet), namesPath(settings.Containerd)
	return func(f bootstrap.File) string {
		unit, dropIn := f.UnitName()
		switch {
		case dropIn && slices.Contains(Services(n), unit) && !slices.ContainsFunc(n.Units, func(u spec.Unit) bool { return u.Name == unit }):
			return unit
		case n.Cluster.Swarm() && f.Path == "/etc/docker/daemon.json":
			return dockerd.Unit
		case n.Cluster.Swarm():
			return ""
		case kubeletNames(f.Path), kubeadm.IsKubeletArgsFile(f.Path) && kubeadm.KubeletTakesExtraArgs(n.Cluster):
			return kubeadm.KubeletUnit
		// containerd reads the files under certs.d at each pull.
		case containerdNames(f.Path), bootstrap.Under(f.Path, "/etc/containerd") && !bootstrap.Under(f.Path, "/etc/containerd/certs.d"):
			return kubeadm.RuntimeUnit
		}
		return ""
	}
}

// namesPath returns a function that reports whether the settings contain a path.
func namesPath(settings spec.Settings) func(string) bool {
	if len(settings) == 0 {
		return func(string) bool { return false }
	}
	text, _ := json.Marshal(settings) // They have been read from YAML.
	return func(path string) bool {
		quoted, _ := json.Marshal(path)
		return bytes.Contains(text, quoted)
	}
}

// FilesWithoutRestarts returns the early files that all nodes may get at once, and keepalived's.
// The others must wait for a rolling restart.
func FilesWithoutRestarts(n inventory.Node) (bootstrap.Config, error) {
	config, err := EarlyFiles(n)
	mustWait := func(f bootstrap.File) bool {
		return f.Restart != install.KeepalivedUnit && len(RestartsFor(n, []bootstrap.File{f}, func(string) bool { return false }).Files) > 0
	}
	config.Files = slices.DeleteFunc(config.Files, mustWait)
	config.Units = slices.DeleteFunc(slices.Clone(config.Units), func(u bootstrap.Unit) bool { return mustWait(u.File()) })
	return config, err
}
