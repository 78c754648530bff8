package state

import "net/netip"

// Reader is read access to a cluster's state. A Store gives the latest values, and a View those of one moment.
type Reader interface {
	Cluster() Cluster
	Node(name string) Node
	Address() netip.Addr
}

// View is an immutable copy of a cluster's record and of the records of some of its nodes.
type View struct {
	cluster Cluster
	nodes   map[string]Node
	address netip.Addr
}

// View copies the present state. It has only the named nodes, so that its cost does not grow with the cluster.
func (s *Store) View(nodes ...string) View {
	v := View{nodes: map[string]Node{}, address: s.Address()}
	s.mu.Lock()
	defer s.mu.Unlock()
	v.cluster = s.cluster
	for _, name := range nodes {
		v.nodes[name] = s.nodes[name]
	}
	return v
}

// Cluster returns the cluster's record.
func (v View) Cluster() Cluster { return v.cluster }

// Node returns the record of one of the view's nodes.
func (v View) Node(name string) Node { return v.nodes[name] }

// Address is where the cluster is reached from outside.
func (v View) Address() netip.Addr { return v.address }
