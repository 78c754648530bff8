package lifecycle

import "slices"

// Names are those that a command line can hold.
type Names struct {
	Clusters, Nodes, Pools []string
}

// LocalNames asks nothing but the state, and leaves out what cannot be read. Where no
// single cluster is selected, nodes go by their servers' names, which select one.
func LocalNames(env Env, selected string) (names Names) {
	stores, _ := env.Home.List("")
	for _, store := range stores {
		c := store.Cluster()
		names.Clusters = appendNew(names.Clusters, c.Name)
		for _, member := range c.Nodes().Members {
			names.Nodes = append(names.Nodes, c.Name+"-"+member.Name)
		}
	}
	slices.Sort(names.Clusters)
	cluster, err := Open(env, selected)
	if err != nil {
		return names
	}
	defer cluster.Close()
	names.Nodes = namesOf(cluster.machines)
	for _, pool := range cluster.store.Cluster().Spec.Pools() {
		names.Pools = append(names.Pools, pool.Name)
	}
	return names
}
