package kubeconfig

import (
	"path/filepath"
	"slices"

	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// KubectlPaths lists the files that kubectl reads.
func KubectlPaths(getenv func(string) string) []string {
	if paths := slices.DeleteFunc(filepath.SplitList(getenv("KUBECONFIG")), func(path string) bool { return path == "" }); len(paths) > 0 {
		return paths
	}
	return DefaultPaths(getenv)
}

func DefaultPaths(getenv func(string) string) []string {
	if home := homedir.Of(getenv); home != "" {
		return []string{filepath.Join(home, ".kube", "config")}
	}
	return nil
}

func OwnerOf(cluster resource.Owner, store *state.Store) Owner {
	owner := Owner{ID: cluster.ID, Name: AdminContext(cluster.Name)}
	if store != nil {
		owner.CA = store.Cluster().Keys[state.KubernetesCA].Cert
	}
	return owner
}

// AdminContext names the context of a cluster's administrator.
func AdminContext(cluster string) string { return "kcl-" + cluster }
