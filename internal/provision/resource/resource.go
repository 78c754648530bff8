// Package resource lists the resources of an OpenStack project, and says which cluster owns each one.
//
// Every resource carries an owner tag with its cluster's name and ID, set by the request that creates it, and the
// state records the resource's own ID. Either one identifies it. Nothing is adopted or deleted because of its name alone.
//
// Each kind of resource is one entry in kinds.go.
package resource

import (
	"slices"

	"example.com/kcl/internal/spec"
)

// Resource identifies one resource in the cloud.
type Resource struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
	Name string `json:"name"`
	// Owner is set only by a listing of owner tags.
	Owner Owner `json:"-"`
	// role is the name that kcl gave it.
	role string
	// node is set for a node's server, port, volume or floating IP, whatever that has been renamed to.
	node string
	// disk and size are those of its Label.
	disk string
	size int
}

func (r Resource) String() string { return r.Kind + " " + r.Name }

// Resources is a list of resources, usually those of one cluster.
type Resources []Resource

// Has reports whether there is anything of one of those kinds.
func (rs Resources) Has(kinds ...string) bool {
	return slices.ContainsFunc(rs, func(r Resource) bool { return slices.Contains(kinds, r.Kind) })
}

// Holds reports whether there is a resource of that kind to which kcl gave that name.
func (rs Resources) Holds(kind, name string) bool {
	return slices.ContainsFunc(rs, func(r Resource) bool { return r.Kind == kind && r.role == name })
}

func (rs Resources) count(kind string) (n int) {
	for _, r := range rs {
		if r.Kind == kind {
			n++
		}
	}
	return n
}

// size adds up the sizes of the resources that match, and counts them.
func (rs Resources) size(match func(Resource) bool) (size, count int) {
	for _, r := range rs {
		if match(r) {
			size, count = size+r.size, count+1
		}
	}
	return size, count
}

func (rs Resources) nodesWith(kind string) map[string]bool {
	nodes := map[string]bool{}
	for _, r := range rs {
		if r.Kind == kind && r.disk == "" {
			nodes[r.node] = true
		}
	}
	return nodes
}

// NodesWithoutServer lists the file's nodes that have no server. After a replacement the nodes' names differ from
// those in the file, so the list is cut to the number of servers that are missing.
func (rs Resources) NodesWithoutServer(file *spec.Cluster) []spec.Node {
	nodes, has := file.Nodes(), rs.nodesWith(KindServer)
	lacking := max(len(nodes)-len(has), 0)
	return slices.DeleteFunc(nodes, func(n spec.Node) bool { return has[n.Name] })[:lacking]
}
