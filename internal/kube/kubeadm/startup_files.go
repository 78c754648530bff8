package kubeadm

import (
	"maps"
	"path"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

// StartupFiles holds, for each control-plane component, the files that it reads only when it starts, such as an audit policy.
type StartupFiles map[Component][]string

// FindStartupFiles finds the files that the components' flags name, and the node's own files in the directories that they mount.
func FindStartupFiles(cluster *spec.Cluster, n spec.Node) StartupFiles {
	files := StartupFiles{}
	for _, c := range Components() {
		var named, mounted []string
		for _, argument := range c.Flags(cluster) {
			named = append(named, argument[1])
		}
		for _, given := range setting[[]any](cluster.Kubeadm, c.key, "extraVolumes") {
			volume, _ := given.(object)
			mounted = append(mounted, path.Clean(setting[string](volume, "hostPath")))
		}
		if c == APIServer() {
			files[c], mounted = slices.Concat(ArgumentFiles(cluster), securityFiles(cluster)), append(mounted, path.Clean(PKIDir))
		}
		for _, f := range n.Files {
			read := slices.Contains(named, f.Path) || slices.Contains(mounted, f.Path) || bootstrap.Under(f.Path, mounted...)
			if read && !slices.Contains(files[c], f.Path) {
				files[c] = append(files[c], f.Path)
			}
		}
	}
	return files
}

// All lists each file once, in sorted order.
func (f StartupFiles) All() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(f))...))))
}

// Has reports whether a change to the file at that path can restart a component. This is true of kubeadm's config too.
func (f StartupFiles) Has(path string) bool {
	return path == InitConfigFile || slices.Contains(f.All(), path)
}

// Readers returns the components that read any of the files.
func (f StartupFiles) Readers(files []string) []Component {
	return slices.DeleteFunc(Components(), func(c Component) bool {
		return !slices.ContainsFunc(f[c], func(file string) bool { return slices.Contains(files, file) })
	})
}
