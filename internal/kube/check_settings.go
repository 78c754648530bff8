package kube

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
)

//go:embed assets/check-settings.sh
var checkSettingsScript string

const checkDir = "/run/kcl-check/"

// SettingsAccepted has a node's own kubeadm, containerd and control-plane components check the wanted settings, while the
// node still serves with its present ones. config is its bootstrap for the wanted file, whose kubeadm must have been fetched ahead.
func SettingsAccepted(m Machine, present, wanted *spec.Cluster, config bootstrap.Config) engine.Check {
	files := []bootstrap.File{bootstrap.Secret(checkDir+"check.sh", checkSettingsScript)}
	for _, f := range config.Files {
		// Settings for another release of containerd mean nothing to this one.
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
