package inspect

import (
	"slices"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/session"
)

// Names lists the names that a shell can complete.
type Names struct {
	Clusters, Nodes, Pools []string
}

// LocalNames reads only the local state, and leaves out what cannot be read. If no single
// cluster is selected, it lists nodes by their server names, which also select a cluster.
func LocalNames(env session.Env, selected string) (names Names) {
	stores, _ := env.Home.List("")
	for _, store := range stores {
		c := store.Cluster()
		names.Clusters = append(names.Clusters, c.Name)
		for _, member := range c.Nodes().Members {
			names.Nodes = append(names.Nodes, c.Name+"-"+member.Name)
		}
	}
	names.Clusters = slices.Compact(slices.Sorted(slices.Values(names.Clusters)))
	cluster, err := existing.Open(env, selected)
	if err != nil {
		return names
	}
	defer cluster.Close()
	names.Nodes = inventory.Names(cluster.Clients.Nodes)
	for _, pool := range cluster.Store.Cluster().Spec.Pools() {
		names.Pools = append(names.Pools, pool.Name)
	}
	return names
}
