package kube

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

// lastGoodDir holds a copy of each file as the running control plane has read it.
const lastGoodDir = "/var/lib/kcl/last-good"

// ControlPlaneFiles are the files that a node's control-plane components read only when they start, such as an audit
// policy. The node keeps the last good copy of each. That shows whether a restart is due, and is what a rollback puts back.
type ControlPlaneFiles struct {
	m Machine
	// paths holds the files by the component that reads them.
	paths map[component][]string
}

// NewControlPlaneFiles finds the files that the components' flags name, and the user's files in the directories that they mount.
func NewControlPlaneFiles(m Machine, cluster *spec.Cluster) ControlPlaneFiles {
	files := ControlPlaneFiles{m: m, paths: map[component][]string{}}
	for _, c := range staticPods() {
		var named, mounted []string
		for _, argument := range c.arguments(cluster) {
			named = append(named, argument[1])
		}
		for _, given := range setting[[]any](cluster.Kubeadm, c.key, "extraVolumes") {
			volume, _ := given.(object)
			mounted = append(mounted, path.Clean(setting[string](volume, "hostPath")))
		}
		if c == apiServerComponent() {
			files.paths[c], mounted = slices.Concat(argumentFiles(cluster), securityFiles(cluster)), append(mounted, path.Clean(pkiDir))
		}
		for _, f := range m.Files {
			read := slices.Contains(named, f.Path) || slices.Contains(mounted, f.Path) || bootstrap.Under(f.Path, mounted...)
			if read && !slices.Contains(files.paths[c], f.Path) {
				files.paths[c] = append(files.paths[c], f.Path)
			}
		}
	}
	return files
}

func (f ControlPlaneFiles) all() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(f.paths))...))))
}

// Has reports whether a change to the file at that path can restart a component. kubeadm's config is such a file too.
func (f ControlPlaneFiles) Has(path string) bool {
	return path == initConfig || slices.Contains(f.all(), path)
}

// compare lists the files that differ from their last good copy, and those that have none.
func (f ControlPlaneFiles) compare(ctx context.Context) (changed, unknown []string, err error) {
	for _, file := range f.all() {
		same, err := f.m.SSH.Same(ctx, file, lastGoodDir+file)
		if err != nil {
			return nil, nil, err
		} else if same {
			continue
		}
		copied, err := f.m.SSH.Has(ctx, lastGoodDir+file)
		if err != nil {
			return nil, nil, err
		}
		if exists, err := f.m.SSH.Has(ctx, file); err != nil {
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

// copyFiles replaces each file under one directory with the one under another, in one step.
func (f ControlPlaneFiles) copyFiles(ctx context.Context, from, to string, files []string) error {
	const script = `umask 077; from=$0 to=$1; shift; for file; do mkdir -p "$to${file%/*}/"; cp -pL "$from$file" "$to$file.kcl-new"; sync "$to$file.kcl-new"; mv -f "$to$file.kcl-new" "$to$file"; done`
	_, err := f.m.SSH.Sudo(ctx, append([]string{"sh", "-ec", script, from, to}, files...)...)
	return err
}

// Remembered checks that each file has a last good copy. It must be asked while the components run with the files as they are.
func (f ControlPlaneFiles) Remembered() engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		_, unknown, err := f.compare(ctx)
		if err != nil || len(unknown) == 0 {
			return engine.Done(""), err
		}
		return engine.Change("keep a last good copy of "+strings.Join(unknown, ", "), func(ctx context.Context) error {
			return f.copyFiles(ctx, "", lastGoodDir, unknown)
		}), nil
	})
}

// InForce checks that every component runs as its manifest says, and with the files as they are now.
func (f ControlPlaneFiles) InForce() engine.Check { return f.inForce(staticPods()...) }

// InForceInAPIServer is InForce for the API server alone.
func (f ControlPlaneFiles) InForceInAPIServer() engine.Check { return f.inForce(apiServerComponent()) }

// inForce accepts each component's files as soon as it runs with them. From then on, stored data may depend on them.
func (f ControlPlaneFiles) inForce(components ...component) engine.Check {
	stopped := map[component]string{}
	var checks []engine.Check
	for _, c := range components {
		own := f.of(c)
		checks = append(checks,
			own.ifChanged("restart the components that read ", func(ctx context.Context, changed []string) error {
				for _, reader := range f.readers(changed) {
					stopped[reader] = reader.containerID(ctx, f.m)
				}
				return f.stopReaders(ctx, changed)
			}),
			engine.Once(c.runs(f.m, func() string { return stopped[c] })),
			engine.Once(own.accepted),
		)
	}
	return engine.Sequence(checks...)
}

func (f ControlPlaneFiles) of(c component) ControlPlaneFiles {
	return ControlPlaneFiles{m: f.m, paths: map[component][]string{c: f.paths[c]}}
}

// AcceptedByAPIServer lists the files that the API server has run with as they are now. A rollback must leave those:
// Secrets may be encrypted with a key that only the new file has.
func (f ControlPlaneFiles) AcceptedByAPIServer(ctx context.Context) ([]string, error) {
	own := f.of(apiServerComponent())
	changed, unknown, err := own.compare(ctx)
	return slices.DeleteFunc(own.all(), func(file string) bool { return slices.Contains(changed, file) || slices.Contains(unknown, file) }), err
}

// PutBack puts the last good copies in the place of changed files, and has the components that read them started again.
func (f ControlPlaneFiles) PutBack() engine.Check {
	return f.ifChanged("put back the last good ", func(ctx context.Context, changed []string) error {
		if err := f.copyFiles(ctx, lastGoodDir, "", changed); err != nil {
			return err
		}
		if err := f.stopReaders(ctx, changed); err != nil {
			return err
		}
		// After many crashes, the kubelet would wait minutes before it tries again.
		return f.m.SSH.Restart(ctx, kubeletUnit)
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

func (f ControlPlaneFiles) readers(files []string) []component {
	return slices.DeleteFunc(staticPods(), func(c component) bool {
		return !slices.ContainsFunc(f.paths[c], func(file string) bool { return slices.Contains(files, file) })
	})
}

// stopReaders ends the containers of the components that read the files. The kubelet starts them again.
func (f ControlPlaneFiles) stopReaders(ctx context.Context, files []string) error {
	command := []string{"/bin/sh", "-c", `. "$0" && for program; do stop "$program"; done`, containerFunctionsFile().Path}
	for _, c := range f.readers(files) {
		command = append(command, c.program)
	}
	if err := f.m.SSH.Put(ctx, containerFunctionsFile()); err != nil {
		return err
	}
	return f.m.SSH.RunUnit(ctx, "kcl-restart-control-plane.service", command...)
}

// accepted makes the present files the last good ones.
func (f ControlPlaneFiles) accepted(ctx context.Context) (engine.Verdict, error) {
	changed, unknown, err := f.compare(ctx)
	if files := slices.Concat(changed, unknown); err == nil && len(files) > 0 {
		return engine.Change("keep a last good copy of "+strings.Join(files, ", "), func(ctx context.Context) error {
			return f.copyFiles(ctx, "", lastGoodDir, files)
		}), nil
	}
	return engine.Done(""), err
}
