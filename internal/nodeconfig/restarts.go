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
	// Startup are the user's files that differ and that static pods read, and own are the user's other files that differ.
	Own, Startup []bootstrap.File
	// Unfinished is set if an earlier run sent the node files, and did not see its services come back.
	Unfinished bool
	// Runtime is set if the container runtime may be among what restarts, and etcd if etcd may.
	Runtime, Etcd bool
}

// RestartsFor decides which of a node's stale files must wait for its turn. startup tells the files that its static pods read.
func RestartsFor(m inventory.Node, stale []bootstrap.File, startup func(path string) bool) (pending PendingRestart) {
	// These interrupt no workload: routes stay while flanneld restarts, and so do sessions while sshd does.
	harmless := []string{netcfg.Unit, m.Distro.SSHUnit, install.KeysOnlyUnit, "chrony.service", "chronyd.service", "systemd-timesyncd.service"}
	var rewritten []string
	for _, u := range UserUnits(m) {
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
			pending.Runtime = pending.Runtime || required || unit == RuntimeOf(m).Unit()
			pending.Etcd = pending.Etcd || m.RunsEtcd() && (unit == etcd.Unit || unit == install.Component{Name: "etcd"}.Unit())
		}
	}
	return pending
}

// readerOf names the service of kcl's own that reads a file of the user's when it starts, or is empty.
func readerOf(m inventory.Node, f bootstrap.File) string {
	names := func(settings spec.Settings) bool {
		text, _ := json.Marshal(settings) // They have been read from YAML.
		quoted, _ := json.Marshal(f.Path)
		return bytes.Contains(text, quoted)
	}
	unit, dropIn := f.UnitName()
	switch {
	case dropIn && slices.Contains(Services(m), unit) && !slices.ContainsFunc(m.Units, func(u spec.Unit) bool { return u.Name == unit }):
		return unit
	case m.Cluster.Swarm() && f.Path == "/etc/docker/daemon.json":
		return dockerd.Unit
	case m.Cluster.Swarm():
		return ""
	case names(m.Cluster.Kubelet), kubeadm.IsKubeletArgsFile(f.Path) && kubeadm.KubeletTakesExtraArgs(m.Cluster):
		return kubeadm.KubeletUnit
	// containerd reads the files under certs.d at each pull.
	case names(m.Cluster.Containerd), bootstrap.Under(f.Path, "/etc/containerd") && !bootstrap.Under(f.Path, "/etc/containerd/certs.d"):
		return kubeadm.RuntimeUnit
	}
	return ""
}
