package kube

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"regexp"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
)

//go:embed assets/check-settings.sh
var checkSettingsScript string

const checkDir = "/run/kcl-check/"

// SettingsAccepted has a node's own kubeadm, containerd and control-plane components check the wanted settings, while the node still runs with its
// present ones. config holds the node's files for the wanted settings. The wanted kubeadm must have been prefetched.
func SettingsAccepted(m Machine, present, wanted *spec.Cluster, config bootstrap.Config) engine.Check {
	files := []bootstrap.File{bootstrap.Secret(checkDir+"check.sh", checkSettingsScript)}
	for _, f := range config.Files {
		// The installed containerd cannot check the settings of another release.
		if f.Path == kubeadm.InitConfigFile || f.Path == kubeadm.RuntimeConfigFile && present.Components.Containerd == wanted.Components.Containerd {
			files = append(files, bootstrap.Secret(checkDir+path.Base(f.Path), f.Content))
		}
	}
	for _, c := range kubeadm.Components() {
		var flags strings.Builder
		for _, argument := range c.Flags(wanted) {
			fmt.Fprintf(&flags, "--%s=%s\n", argument[0], strings.ReplaceAll(argument[1], "\n", " "))
		}
		if m.ControlPlane && flags.Len() > 0 {
			files = append(files, bootstrap.Secret(checkDir+c.Name+".flags", flags.String()))
		}
	}
	binary := kubeadm.Binary
	if present.Version != wanted.Version {
		binary = bootstrap.BinDir + "/.kubeadm.ahead/download"
	}
	return engine.Do("check the new settings", func(ctx context.Context) error {
		if err := m.SSH.Files.Put(ctx, files...); err != nil {
			return err
		}
		return m.SSH.Units.Run(ctx, "kcl-check-settings.service", "/bin/sh", files[0].Path, binary)
	})
}

// servesCRI fails if containerd runs without its CRI plugin, which happens when the plugin rejects its
// settings. kubeadm and the kubelet would only report an unknown service.
func servesCRI(ctx context.Context, m Machine) error {
	// If containerd does not answer, the next step reports that.
	const list = `PATH=$0:$PATH; timeout 20 ctr plugins list --detailed 2>/dev/null || true`
	plugins, err := m.SSH.Sudo(ctx, "sh", "-c", list, bootstrap.BinDir)
	if reasons := criErrors(plugins); err == nil && len(reasons) > 0 {
		return failure.New(failure.Failed, "on %s, containerd failed to load its CRI plugin", m.Name).WithEvidence(reasons).
			WithFix("Fix the `containerd` settings in the cluster file, and run the same command again. See also `kcl logs %s -u containerd`.", m.Name)
	}
	return err
}

// criErrors extracts the messages of the failed CRI plugins from containerd's detailed plugin list.
func criErrors(plugins string) (reasons []string) {
	for _, plugin := range strings.Split(plugins, "Type:")[1:] {
		isCRI := regexp.MustCompile(`^\s*io\.containerd\.cri\.|(?m:^ID:\s+cri\s*$)`).MatchString(plugin)
		if message := regexp.MustCompile(`(?m)^\s*Message:\s*(.+)$`).FindStringSubmatch(plugin); isCRI && message != nil {
			reasons = append(reasons, message[1])
		}
	}
	return reasons
}
