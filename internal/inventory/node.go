package inventory

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Node is a node of a cluster, with what the state knows of it.
type Node struct {
	spec.Node
	State  state.Reader
	Member state.Member
	Build  state.Build
	Distro distro.OS
	// Cluster is the cluster's, with the software that this node runs.
	Cluster *spec.Cluster
	// FormerLabels has the labels and taints that the node may have from before it kept a record of them.
	FormerLabels spec.Custom
	// ControlPlaneNodes lists the cluster's control-plane nodes, but for any that is leaving.
	ControlPlaneNodes []spec.Node
	// endpointCanMove is set where the cluster's floating IP may be on any of several nodes.
	endpointCanMove bool
	// inheritsAddress is set while the oldest control-plane node is leaving, and may still have the cluster's address.
	inheritsAddress bool
	// GetsNewServer is set by a restore, of a node that gets a new server.
	GetsNewServer bool
}

// Nodes lists a cluster's nodes, the control plane first.
func Nodes(store state.Reader) ([]Node, error) {
	return NodesOf(store, store.Cluster().Nodes())
}

// NodesOf takes a roster that may be ahead of the state's.
func NodesOf(store state.Reader, roster *state.Roster) ([]Node, error) {
	c := store.Cluster()
	pools, files := map[string]spec.Pool{}, map[string]*spec.Cluster{}
	for _, pool := range c.Spec.Pools() {
		pools[pool.Name] = pool
	}
	for key, software := range roster.Software {
		files[key] = c.Spec.WithSoftware(software)
	}
	var first, rest []Node
	var controlPlane []spec.Node
	several, inherits := 0, false
	for _, member := range roster.Members {
		build := roster.Builds[member.Build]
		os, err := distro.Lookup(build.OS)
		if err != nil {
			return nil, err
		}
		m := Node{Node: nodeOf(c.Name, member, build, pools[member.Pool]), State: store, Member: member, Build: build, Distro: os, Cluster: files[member.Software]}
		if m.FormerLabels = roster.FirstMarks[m.Pool]; m.ControlPlane {
			several++
			inherits = inherits || first == nil && !m.IsActiveControlPlane()
		}
		if m.IsActiveControlPlane() {
			first, controlPlane = append(first, m), append(controlPlane, m.Node)
		} else {
			rest = append(rest, m)
		}
	}
	all := slices.Concat(first, rest)
	for i := range all {
		all[i].ControlPlaneNodes, all[i].endpointCanMove = controlPlane, c.Roster != nil && several > 1
		all[i].inheritsAddress = inherits
	}
	return all, nil
}

// nodeOf joins what a server was made of to the bootstrap that its pool has now.
func nodeOf(cluster string, member state.Member, build state.Build, pool spec.Pool) spec.Node {
	n := spec.Node{
		Name: member.Name, Server: cluster + "-" + member.Name, Pool: member.Pool, ControlPlane: member.ControlPlane(), Zone: member.Zone,
		Machine: pool.Machine, Custom: pool.Custom,
	}
	if n.ServerType, n.BootVolume.Zone = "", build.VolumeZone; build.BareMetal {
		n.ServerType = spec.ServerBareMetal
	}
	return n
}

// IsActiveControlPlane is true of a control-plane node that is not leaving.
func (m Node) IsActiveControlPlane() bool { return m.ControlPlane && m.Member.Stage != state.Leaving }

func (m Node) IsJoining() bool { return m.Member.Stage == state.Joining }

// IsFirst is true of the oldest control-plane node.
func (m Node) IsFirst() bool { return m.Name == m.ControlPlaneNodes[0].Name }

func Names(all []Node) (names []string) {
	for _, m := range all {
		names = append(names, m.Name)
	}
	return names
}

// Where returns the machines that keep is true of.
func Where(all []Node, keep func(Node) bool) []Node {
	return slices.DeleteFunc(slices.Clone(all), func(m Node) bool { return !keep(m) })
}

func Find(all []Node, name string) (Node, error) {
	var names []string
	for _, m := range all {
		if name == m.Name || name == m.Server {
			return m, nil
		}
		names = append(names, m.Name)
	}
	fix := "The only node is node-0."
	switch {
	case all[0].State.Cluster().Nodes().Next > len(all):
		fix = "See `kcl status`. A node that replaces another has a new name."
	case len(names) > 1:
		fix = "The nodes are node-0 to " + names[len(names)-1] + "."
	}
	return Node{}, failure.New(failure.BadInput, "cluster %s has no node %q", all[0].State.Cluster().Name, name).WithFix("%s", fix)
}

// Record returns what the state holds of the node.
func (m Node) Record() state.Node { return m.State.Node(m.Name) }

// IsMember is false of a node that has not finished joining, or is leaving.
func (m Node) IsMember() bool { return !m.IsJoining() && m.Member.Stage != state.Leaving }

// InService is true of a node that carries workloads in a finished cluster, and that no operation has drained.
func (m Node) InService() bool {
	return m.State.Cluster().IsCreated() && m.Member.Stage == "" && !m.NeverContacted()
}

// NeverContacted is true while the node has never been reached.
func (m Node) NeverContacted() bool { return m.Record().HostKey.Public == "" }

// IsContacted is true once a node has proved that it holds its own host key.
func (m Node) IsContacted() bool {
	return !m.NeverContacted() && m.Record().OneTimeKey.Public == ""
}

// BootTimeout is how long a server that is ACTIVE may take to answer SSH.
// Bare metal is ACTIVE once it is switched on, with its firmware's tests still to come.
func (m Node) BootTimeout() time.Duration {
	if m.BareMetal() {
		return 40 * time.Minute
	}
	return 10 * time.Minute
}

// Summarize names a few nodes, and counts many.
func Summarize(nodes []Node) string {
	if len(nodes) > 5 {
		return fmt.Sprintf("%d nodes", len(nodes))
	}
	return strings.Join(Names(nodes), ", ")
}
