package kube

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
)

// lastGoodDir holds a copy of each file as the running control plane has read it.
const lastGoodDir = "/var/lib/kcl/last-good"

// ControlPlaneFiles manages the files that a node's control-plane components read only when they start. The node keeps
// the last good copy of each file. A comparison with it shows whether a restart is due, and a rollback restores it.
type ControlPlaneFiles struct {
	m     Machine
	paths kubeadm.StartupFiles
}

// NewControlPlaneFiles returns the startup files that the cluster file gives a control-plane node.
func NewControlPlaneFiles(m Machine, cluster *spec.Cluster) ControlPlaneFiles {
	return ControlPlaneFiles{m: m, paths: kubeadm.FindStartupFiles(cluster, m.Node)}
}

// compare lists the files that differ from their last good copy, and those that have none.
func (f ControlPlaneFiles) compare(ctx context.Context) (changed, unknown []string, err error) {
	for _, file := range f.paths.All() {
		same, err := f.m.SSH.Files.Same(ctx, file, lastGoodDir+file)
		if err != nil {
			return nil, nil, err
		} else if same {
			continue
		}
		copied, err := f.m.SSH.Files.Has(ctx, lastGoodDir+file)
		if err != nil {
			return nil, nil, err
		}
		if exists, err := f.m.SSH.Files.Has(ctx, file); err != nil {
			return nil, nil, err
		} else if exists && copied {
			changed = append(changed, file)
		} else if exists {
			unknown = append(unknown, file)
		}
	}
	return changed, unknown, nil
}

// Changed lists the files that the running components have not read as they are now.
func (f ControlPlaneFiles) Changed(ctx context.Context) ([]string, error) {
	changed, _, err := f.compare(ctx)
	return changed, err
}

// copyFiles atomically replaces each file under the prefix to with the file of the same path under the prefix from.
func (f ControlPlaneFiles) copyFiles(ctx context.Context, from, to string, files []string) error {
	const script = `umask 077; from=$0 to=$1; shift; for file; do mkdir -p "$to${file%/*}/"; cp -pL "$from$file" "$to$file.kcl-new"; sync "$to$file.kcl-new"; mv -f "$to$file.kcl-new" "$to$file"; done`
	_, err := f.m.SSH.Sudo(ctx, append([]string{"sh", "-ec", script, from, to}, files...)...)
	return err
}

// BackedUp checks that each file has a last good copy. It must run while the components run with the files as they are now.
func (f ControlPlaneFiles) BackedUp() engine.Check { return f.backedUp(false) }

// backedUp copies the files that have no last good copy. With replace, it copies the changed files too.
func (f ControlPlaneFiles) backedUp(replace bool) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		changed, files, err := f.compare(ctx)
		if replace {
			files = slices.Concat(changed, files)
		}
		if err != nil || len(files) == 0 {
			return engine.Done(""), err
		}
		return engine.Change("keep a last good copy of "+strings.Join(files, ", "), func(ctx context.Context) error {
			return f.copyFiles(ctx, "", lastGoodDir, files)
		}), nil
	})
}

// ManifestsWritten checks that the node has the static pods that its kubeadm config describes.
func (f ControlPlaneFiles) ManifestsWritten() engine.Check { return manifestsWritten(f.m) }

// KubeletConfigured restarts the kubelet if kubeadm's config has changed, and is done when the kubelet runs.
func (f ControlPlaneFiles) KubeletConfigured() engine.Check {
	return engine.Sequence(kubeletConfigured(f.m), engine.Once(f.m.SSH.Units.Running(kubeadm.KubeletUnit)))
}

// Loaded checks that every component runs as its manifest says, and with the files as they are now.
func (f ControlPlaneFiles) Loaded() engine.Check { return f.loaded(kubeadm.Components()...) }

// LoadedByAPIServer is Loaded for the API server alone.
func (f ControlPlaneFiles) LoadedByAPIServer() engine.Check { return f.loaded(kubeadm.APIServer()) }

// loaded makes each component's files the last good ones as soon as it runs with them, because stored data may then depend on them.
func (f ControlPlaneFiles) loaded(components ...kubeadm.Component) engine.Check {
	stopped := map[kubeadm.Component]string{}
	var checks []engine.Check
	for _, c := range components {
		own := f.of(c)
		checks = append(checks,
			own.ifChanged("restart the components that read ", func(ctx context.Context, changed []string) error {
				for _, reader := range f.paths.Readers(changed) {
					stopped[reader] = containerID(ctx, f.m, reader)
				}
				return f.stopReaders(ctx, changed)
			}),
			engine.Once(componentRuns(f.m, c, func() string { return stopped[c] })),
			own.backedUp(true),
		)
	}
	return engine.Sequence(checks...)
}

func (f ControlPlaneFiles) of(c kubeadm.Component) ControlPlaneFiles {
	return ControlPlaneFiles{m: f.m, paths: kubeadm.StartupFiles{c: f.paths[c]}}
}

// AcceptedByAPIServer lists the files that the API server has run with as they are now. A rollback must keep
// those, because Secrets may be encrypted with a key that only the new file has.
func (f ControlPlaneFiles) AcceptedByAPIServer(ctx context.Context) ([]string, error) {
	own := f.of(kubeadm.APIServer())
	changed, unknown, err := own.compare(ctx)
	return slices.DeleteFunc(own.paths.All(), func(file string) bool { return slices.Contains(changed, file) || slices.Contains(unknown, file) }), err
}

// RolledBack replaces the changed files with their last good copies, and restarts the components that read them.
func (f ControlPlaneFiles) RolledBack() engine.Check {
	return f.ifChanged("restore the last good ", func(ctx context.Context, changed []string) error {
		if err := f.copyFiles(ctx, lastGoodDir, "", changed); err != nil {
			return err
		}
		if err := f.stopReaders(ctx, changed); err != nil {
			return err
		}
		// After many crashes, the kubelet would wait minutes before it tries again.
		return f.m.SSH.Units.Restart(ctx, kubeadm.KubeletUnit)
	})
}

// ifChanged is a check that acts once on the changed files, if there are any.
func (f ControlPlaneFiles) ifChanged(verb string, act func(context.Context, []string) error) engine.Check {
	acted := false
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		changed, err := f.Changed(ctx)
		if err != nil || acted || len(changed) == 0 {
			return engine.Done(""), err
		}
		return engine.Change(verb+strings.Join(changed, ", "), func(ctx context.Context) error { return act(ctx, changed) }).Then(func() { acted = true }), nil
	})
}

// stopReaders stops the containers of the components that read the files. The kubelet starts them again.
func (f ControlPlaneFiles) stopReaders(ctx context.Context, files []string) error {
	command := []string{"/bin/sh", "-c", `. "$0" && for program; do stop "$program"; done`, kubeadm.ContainerFunctionsFile().Path}
	for _, c := range f.paths.Readers(files) {
		command = append(command, c.Name)
	}
	if err := f.m.SSH.Files.Put(ctx, kubeadm.ContainerFunctionsFile()); err != nil {
		return err
	}
	return f.m.SSH.Units.Run(ctx, "kcl-restart-control-plane.service", command...)
}
