package access

import (
	"context"

	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/provision/resource"
)

// MergeKubeconfig adds the cluster to the user's own kubeconfig and makes it current. It returns the
// context's name and the file that says so.
func MergeKubeconfig(ctx context.Context, c *existing.Cluster, access Access) (name, path string, err error) {
	config, err := newKubeconfig(c, access)
	if err != nil {
		return "", "", err
	}
	paths := kubeconfig.KubectlPaths(c.Env.Getenv)
	if len(paths) == 0 {
		return "", "", failure.New(failure.BadInput, "there is no home directory for a kubeconfig").WithFix("Set KUBECONFIG.")
	}
	merged, err := kubeconfig.Merge(ctx, paths, kubeconfig.OwnerOf(resource.OwnerOf(c.Store.Cluster()), c.Store), config.Name, func(name string) *clientapi.Config {
		config.Name = name
		return config.Config()
	})
	for _, file := range merged.Changed {
		if err := c.Store.Files().NoteKubeconfig(file); err != nil {
			c.Env.Notef("Warning: %v. `kcl delete` cleans %s only if KUBECONFIG names it then.", err, file)
		}
	}
	return merged.Context, merged.File, err
}
