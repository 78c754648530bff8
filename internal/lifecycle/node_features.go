package lifecycle

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

// nodeFeature is an optional part of a node that has files of its own, which must be removed when it is turned off.
type nodeFeature struct {
	title  string
	on     bool
	config bootstrap.Config
	// marker is a path that only kcl writes, and that exists on a node that has the feature.
	marker string
	// undo is a script that runs before the files are removed.
	undo string
}

// features lists those that a node of this engine and role can have. Each gives way to the user's own files.
func (m machine) features() []nodeFeature {
	features := m.sshdFeatures()
	if m.runsEtcd() {
		features = append(features, nodeFeature{
			title: "etcd's defragmentation timer", on: m.file.Reliability.MaintainEtcd,
			config: etcd.DefragTimer(netcfg.RootCertFile, netcfg.RootKeyFile), marker: etcd.DefragEnvFile,
		})
	}
	if m.file.Swarm() {
		return features
	}
	choosesDelay := slices.ContainsFunc(m.Files, func(f spec.File) bool {
		return strings.HasPrefix(f.Path, "/etc/systemd/logind.conf") && strings.Contains(f.Content, "InhibitDelayMaxSec")
	})
	return append(features, nodeFeature{
		title: "logind's shutdown delay", on: m.file.Reliability.GracefulShutdown && !choosesDelay,
		config: kubeadm.ShutdownDelay(m.file), marker: kubeadm.ShutdownDelayFile,
	}, nodeFeature{
		title: "crictl", on: m.file.Components.Crictl.Version != "",
		config: install.CrictlConfig(), marker: install.Component{Name: "crictl"}.EnvPath(), undo: install.UninstallCrictl(m.os),
	})
}

// sshdFeatures never edits an sshd_config of the user's, and leaves sshd alone if the user's files choose how people log in.
func (m machine) sshdFeatures() []nodeFeature {
	on := m.file.Security.Harden && !slices.ContainsFunc(m.Files, func(f spec.File) bool { return install.ChoosesSSHLogins(f.Path, f.Content) })
	enforced, reader := on && !m.hasUserFile(install.SSHDConfig), m.os.SSHUnit
	if enforced {
		reader = install.KeysOnlyUnit
	}
	return []nodeFeature{
		{title: install.KeysOnlyUnit, on: enforced, config: install.EnforceKeysOnly(m.os), marker: install.KeysOnlyEnvFile, undo: install.UndoEnforceKeysOnly},
		{title: "sshd's limit to keys", on: on, config: install.KeysOnly(reader), marker: install.KeysOnlyFile, undo: install.UndoKeysOnly(m.os)},
	}
}

func (m machine) hasUserFile(path string) bool {
	return slices.ContainsFunc(m.Files, func(f spec.File) bool { return f.Path == path })
}

// withoutUserFiles leaves out each file at whose path the user has one.
func (m machine) withoutUserFiles(config bootstrap.Config) bootstrap.Config {
	for _, f := range m.Files {
		config = config.Except(f.Path)
	}
	return config
}

// featureBootstrap returns the files and units of the features that are on.
func (m machine) featureBootstrap() (config bootstrap.Config) {
	for _, feature := range m.features() {
		if feature.on {
			config = bootstrap.Merge(config, feature.config)
		}
	}
	return m.withoutUserFiles(config)
}

// removalScript takes a feature off the node. The marker goes last, so that a run that is cut short is repeated.
func (m machine) removalScript(feature nodeFeature) string {
	config := m.withoutUserFiles(feature.config)
	lines := []string{feature.undo}
	for _, unit := range config.Enabled() {
		// A repeated run finds the unit gone.
		lines = append(lines, node.Quote("systemctl", "disable", "--quiet", "--now", unit)+" || true",
			node.Quote("systemctl", "reset-failed", unit)+" 2>/dev/null || true")
	}
	remove := []string{"rm", "-f", "--"}
	for _, f := range config.Except(feature.marker).AllFiles() {
		remove = append(remove, f.Path)
	}
	return strings.Join(append(lines, node.Quote(append(remove, feature.marker)...), "systemctl daemon-reload"), "\n")
}

// disabledFeaturesRemoved checks that a node has nothing left of the features that are off. Removing them interrupts no workload.
func (c creation) disabledFeaturesRemoved(m machine) engine.Check {
	checks := []engine.Check{nothingToDo}
	for _, feature := range m.features() {
		if feature.on || m.hasUserFile(feature.marker) {
			continue
		}
		checks = append(checks, engine.Once(func(ctx context.Context) (engine.Verdict, error) {
			if has, err := c.ssh[m.Name].Files.Has(ctx, feature.marker); err != nil || !has {
				return engine.Done(""), err
			}
			return engine.Change("remove "+feature.title, func(ctx context.Context) error {
				_, err := c.ssh[m.Name].Sudo(ctx, "sh", "-ec", m.removalScript(feature))
				return err
			}), nil
		}))
	}
	return engine.Sequence(checks...)
}
