package removal

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// kubeconfigPaths lists the files that a cluster may have been merged into. Its state may be nil.
func kubeconfigPaths(env session.Env, store *state.Store) []string {
	paths := slices.Concat(kubeconfig.KubectlPaths(env.Getenv), kubeconfig.DefaultPaths(env.Getenv))
	if store != nil {
		paths = append(paths, store.Kubeconfigs()...)
	}
	return paths
}

// unmergeKubeconfig removes a deleted cluster's entries. A file that cannot be changed does not fail the delete.
func unmergeKubeconfig(ctx context.Context, env session.Env, cluster resource.Owner, store *state.Store, tell func(string, ...any)) {
	for _, removal := range kubeconfig.Remove(ctx, kubeconfigPaths(env, store), kubeconfig.OwnerOf(cluster, store)) {
		if removal.Err != nil {
			tell("Warning: the entries of cluster %s are still in %s: %v. Remove them with `kubectl config`.", cluster.Name, removal.File, removal.Err)
			continue
		}
		tell("Removed the entries of cluster %s from %s.", cluster.Name, removal.File)
		if len(removal.Dangling) > 0 {
			tell("Your own contexts there that used them are kept: %s.", strings.Join(removal.Dangling, ", "))
		}
	}
}
