package nodeconfig

import (
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

// Feature is an optional part of a node that has files of its own, which must be removed when it is turned off.
type Feature struct {
	Title   string
	Enabled bool
	config  bootstrap.Config
	// Marker is a path that only kcl writes, and that exists on a node that has the feature.
	Marker string
	// undo is a script that runs before the files are removed.
	undo string
}

// Features lists the features that a node of this orchestrator and role can have. The user's own files take precedence over each.
func Features(n inventory.Node) []Feature {
	features := sshdFeatures(n)
	if n.RunsEtcd() {
		features = append(features, Feature{
			Title: "etcd's defragmentation timer", Enabled: n.Cluster.Reliability.MaintainEtcd,
			config: etcd.DefragTimer(netcfg.RootCertFile, netcfg.RootKeyFile), Marker: etcd.DefragEnvFile,
		})
	}
	if n.Cluster.Swarm() {
		return features
	}
	choosesDelay := slices.ContainsFunc(n.Files, func(f spec.File) bool {
		return strings.HasPrefix(f.Path, "/etc/systemd/logind.conf") && strings.Contains(f.Content, "InhibitDelayMaxSec")
	})
	return append(features, Feature{
		Title: "logind's shutdown delay", Enabled: n.Cluster.Reliability.GracefulShutdown && !choosesDelay,
		config: kubeadm.ShutdownDelay(n.Cluster.ForPool(n.Pool)), Marker: kubeadm.ShutdownDelayFile,
	}, Feature{
		Title: "crictl", Enabled: n.Cluster.Components.Crictl.Version != "",
		config: install.CrictlConfig(), Marker: install.Component{Name: "crictl"}.EnvPath(), undo: install.UninstallCrictl(n.Distro),
	})
}

// sshdFeatures never edits an sshd_config of the user's, and leaves sshd alone if the user's files choose how people log in.
func sshdFeatures(n inventory.Node) []Feature {
	on := n.Cluster.Security.Harden && !slices.ContainsFunc(n.Files, func(f spec.File) bool { return install.ChoosesSSHLogins(f.Path, f.Content) })
	enforced, reader := on && !HasUserFile(n, install.SSHDConfig), n.Distro.SSHUnit
	if enforced {
		reader = install.KeysOnlyUnit
	}
	return []Feature{
		{Title: install.KeysOnlyUnit, Enabled: enforced, config: install.EnforceKeysOnly(n.Distro), Marker: install.KeysOnlyEnvFile, undo: install.UndoEnforceKeysOnly},
		{Title: "sshd's limit to keys", Enabled: on, config: install.KeysOnly(reader), Marker: install.KeysOnlyFile, undo: install.UndoKeysOnly(n.Distro)},
	}
}

// HasUserFile reports whether the cluster file puts a file of the user's at that path.
func HasUserFile(n inventory.Node, path string) bool {
	return slices.ContainsFunc(n.Files, func(f spec.File) bool { return f.Path == path })
}

// withoutUserFiles leaves out each file at whose path the user has one.
func withoutUserFiles(n inventory.Node, config bootstrap.Config) bootstrap.Config {
	config.Files = slices.DeleteFunc(slices.Clone(config.Files), func(f bootstrap.File) bool { return HasUserFile(n, f.Path) })
	return config
}

// featureBootstrap returns the files and units of the features that are on.
func featureBootstrap(n inventory.Node) (config bootstrap.Config) {
	for _, feature := range Features(n) {
		if feature.Enabled {
			config = bootstrap.Merge(config, feature.config)
		}
	}
	return withoutUserFiles(n, config)
}

// RemovalScript returns a script that removes a feature from the node. It removes the marker last, so that an interrupted removal is repeated.
func RemovalScript(n inventory.Node, feature Feature) string {
	config := withoutUserFiles(n, feature.config)
	lines := []string{feature.undo}
	for _, unit := range config.Enabled() {
		// A repeated run finds the unit gone.
		lines = append(lines, node.Quote("systemctl", "disable", "--quiet", "--now", unit)+" || true",
			node.Quote("systemctl", "reset-failed", unit)+" 2>/dev/null || true")
	}
	remove := []string{"rm", "-f", "--"}
	for _, f := range config.Except(feature.Marker).AllFiles() {
		remove = append(remove, f.Path)
	}
	return strings.Join(append(lines, node.Quote(append(remove, feature.Marker)...), "systemctl daemon-reload"), "\n")
}
