package lifecycle

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// MergeKubeconfig adds the cluster to the user's own kubeconfig and makes it current. It returns the
// context's name and the file that says so.
func (c *Cluster) MergeKubeconfig(ctx context.Context, access Access) (name, path string, err error) {
	config, err := c.kubeconfig(access)
	if err != nil {
		return "", "", err
	}
	paths := kubectlPaths(c.env.Getenv)
	if len(paths) == 0 {
		return "", "", failure.New(failure.BadInput, "there is no home directory for a kubeconfig").WithFix("Set KUBECONFIG.")
	}
	merged, err := kubeconfig.Merge(ctx, paths, kubeconfigOwner(ownerOf(c.store.Cluster()), c.store), config.Name, func(name string) *clientapi.Config {
		config.Name = name
		return config.Config()
	})
	for _, file := range merged.Changed {
		if err := c.store.NoteKubeconfig(file); err != nil {
			c.env.note("Warning: %v. `kcl delete` cleans %s only if KUBECONFIG names it then.", err, file)
		}
	}
	return merged.Context, merged.File, err
}

// kubectlPaths lists the files that kubectl reads.
func kubectlPaths(getenv func(string) string) []string {
	if paths := slices.DeleteFunc(filepath.SplitList(getenv("KUBECONFIG")), func(path string) bool { return path == "" }); len(paths) > 0 {
		return paths
	}
	return defaultKubeconfig(getenv)
}

func defaultKubeconfig(getenv func(string) string) []string {
	if home := homedir.Of(getenv); home != "" {
		return []string{filepath.Join(home, ".kube", "config")}
	}
	return nil
}

// kubeconfigPaths lists the files that a cluster may have been merged into. Its state may be nil.
func kubeconfigPaths(env Env, store *state.Store) []string {
	paths := slices.Concat(kubectlPaths(env.Getenv), defaultKubeconfig(env.Getenv))
	if store != nil {
		paths = append(paths, store.Kubeconfigs()...)
	}
	return paths
}

func kubeconfigOwner(cluster resource.Owner, store *state.Store) kubeconfig.Owner {
	owner := kubeconfig.Owner{ID: cluster.ID, Name: Access{}.context(cluster.Name)}
	if store != nil {
		owner.CA = store.Cluster().Keys[kubernetesCA].Cert
	}
	return owner
}

// unmergeKubeconfig removes a deleted cluster's entries. A file that cannot be changed does not fail the delete.
func unmergeKubeconfig(ctx context.Context, env Env, cluster resource.Owner, store *state.Store, tell func(string, ...any)) {
	for _, removal := range kubeconfig.Remove(ctx, kubeconfigPaths(env, store), kubeconfigOwner(cluster, store)) {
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
