// Package inventory joins the node inventory, the cluster file and the state into one read-only value for each node.
package inventory

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/etcd"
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
	// Cluster is the cluster file, with the software that this node runs.
	Cluster *spec.Cluster
	// FormerLabels has the labels and taints that are kcl's, if the node has no record of them. See state.Inventory.InitialLabels.
	FormerLabels spec.Custom
	// ControlPlaneNodes lists the cluster's control-plane nodes, except any that is leaving.
	ControlPlaneNodes []spec.Node
	// endpointCanMove is set if the cluster's floating IP may be on any of several nodes.
	endpointCanMove bool
	// inheritsAddress is set while the oldest control-plane node is leaving, and may still have the cluster's address.
	inheritsAddress bool
	// GetsNewServer is set by a restore that creates a new server for the node.
	GetsNewServer bool
}

// Nodes lists a cluster's nodes, the control plane first.
func Nodes(store state.Reader) []Node { return NodesOf(store, store.Cluster().Nodes()) }

// NodesOf is like Nodes, for an inventory that may be ahead of the saved one.
func NodesOf(store state.Reader, nodes *state.Inventory) []Node {
	c := store.Cluster()
	pools, files := map[string]spec.Pool{}, map[string]*spec.Cluster{}
	for _, pool := range c.Spec.Pools() {
		pools[pool.Name] = pool
	}
	for key, software := range nodes.Software {
		files[key] = c.Spec.WithSoftware(software)
	}
	var active, rest []Node
	var controlPlane []spec.Node
	controlPlaneCount, inherits := 0, false
	for _, member := range nodes.Members {
		build := nodes.Builds[member.Build]
		os, _ := distro.Lookup(build.OS) // Loading a state checks this. A new cluster has no OS until preflight has found its images.
		n := Node{Node: nodeOf(c.Name, member, build, pools[member.Pool]), State: store, Member: member, Build: build, Distro: os, Cluster: files[member.Software]}
		if n.FormerLabels = nodes.InitialLabels[n.Pool]; n.ControlPlane {
			controlPlaneCount++
			inherits = inherits || active == nil && !n.IsActiveControlPlane()
		}
		if n.IsActiveControlPlane() {
			active, controlPlane = append(active, n), append(controlPlane, n.Node)
		} else {
			rest = append(rest, n)
		}
	}
	all := slices.Concat(active, rest)
	for i := range all {
		all[i].ControlPlaneNodes, all[i].endpointCanMove = controlPlane, c.Inventory != nil && controlPlaneCount > 1
		all[i].inheritsAddress = inherits
	}
	return all
}

// nodeOf combines the build of a member's server with the settings that its pool has now.
func nodeOf(cluster string, member state.Member, build state.Build, pool spec.Pool) spec.Node {
	n := spec.Node{
		Name: member.Name, Server: cluster + "-" + member.Name, Pool: member.Pool, ControlPlane: member.ControlPlane(), Zone: member.Zone,
		FloatingIP: pool.FloatingIPs, Machine: pool.Machine, Custom: pool.Custom,
	}
	if build.SystemVolumes != pool.SystemLayout() {
		// The node is due to be replaced. Until then it keeps the system volumes that it has, and gets no others.
		n.Volumes = slices.DeleteFunc(slices.Clone(n.Volumes), spec.Volume.IsSystem)
	}
	if n.ServerType, n.BootVolume.Zone = "", build.VolumeZone; build.BareMetal {
		n.ServerType = spec.ServerBareMetal
	}
	return n
}

// IsActiveControlPlane reports whether the node is in the control plane and is not leaving.
func (n Node) IsActiveControlPlane() bool { return n.ControlPlane && n.Member.Stage != state.Leaving }

// IsJoining reports whether the node is being added to a running cluster.
func (n Node) IsJoining() bool { return n.Member.Stage == state.Joining }

// IsFirst reports whether the node is the oldest active control-plane node.
func (n Node) IsFirst() bool { return n.Name == n.ControlPlaneNodes[0].Name }

// Names returns the names of the nodes.
func Names(all []Node) (names []string) {
	for _, n := range all {
		names = append(names, n.Name)
	}
	return names
}

// Where returns the nodes for which keep is true.
func Where(all []Node, keep func(Node) bool) []Node {
	return slices.DeleteFunc(slices.Clone(all), func(n Node) bool { return !keep(n) })
}

// Find returns the node that has that name, or whose server has.
func Find(all []Node, name string) (Node, error) {
	if i := slices.IndexFunc(all, func(n Node) bool { return name == n.Name || name == n.Server }); i >= 0 {
		return all[i], nil
	}
	record := all[0].State.Cluster()
	fix := "The only node is node-0."
	switch meant := "node-" + name[len(strings.TrimRight(name, "0123456789")):]; {
	case slices.Contains(Names(all), meant):
		fix = "Did you mean " + meant + "?"
	case record.Nodes().Next > len(all):
		fix = "See `kcl status`. A node that replaces another has a new name."
	case len(all) > 1:
		fix = "The nodes are node-0 to " + all[len(all)-1].Name + "."
	}
	return Node{}, failure.New(failure.BadInput, "cluster %s has no node %q", record.Name, name).WithFix("%s", fix)
}

// FindAll is Find for several names. It lists each node once.
func FindAll(all []Node, names []string) (found []Node, _ error) {
	for _, name := range names {
		n, err := Find(all, name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(Names(found), n.Name) {
			found = append(found, n)
		}
	}
	return found, nil
}

// Record returns the node's record in the state.
func (n Node) Record() state.Node { return n.State.Node(n.Name) }

// IsMember reports whether the node has finished joining and is not leaving.
func (n Node) IsMember() bool { return !n.IsJoining() && n.Member.Stage != state.Leaving }

// InService reports whether the node carries workloads: the create has finished, and no operation has drained the node.
func (n Node) InService() bool {
	return n.State.Cluster().IsCreated() && n.Member.Stage == "" && !n.NeverContacted()
}

// NeverContacted reports whether kcl has never reached the node.
func (n Node) NeverContacted() bool { return n.Record().HostKey.Public == "" }

// IsContacted reports whether the node has proved that it holds its permanent host key.
func (n Node) IsContacted() bool {
	return !n.NeverContacted() && n.Record().OneTimeKey.Public == ""
}

// BootTimeout is how long a server that is ACTIVE may take to answer SSH.
// Bare metal is ACTIVE as soon as it is switched on, before its firmware's tests have run.
func (n Node) BootTimeout() time.Duration {
	if n.BareMetal() {
		return 40 * time.Minute
	}
	return 10 * time.Minute
}

// Summarize lists a few nodes by name, and gives only the number of many.
func Summarize(nodes []Node) string {
	if len(nodes) > 5 {
		return fmt.Sprintf("%d nodes", len(nodes))
	}
	return strings.Join(Names(nodes), ", ")
}

// RunsEtcd reports whether the node runs a member of the cluster's own etcd.
func (n Node) RunsEtcd() bool { return n.ControlPlane && n.State.Cluster().Spec.RunsEtcd() }

// EtcdMember returns the name and address of the node's etcd member.
func (n Node) EtcdMember() etcd.Member {
	return etcd.Member{Name: n.Server, Address: n.Record().Address}
}

// EtcdMembers returns the members of the cluster's own etcd, or nil if it has none.
func (n Node) EtcdMembers() (members []etcd.Member) {
	if !n.State.Cluster().Spec.RunsEtcd() {
		return nil
	}
	for _, peer := range n.ControlPlaneNodes {
		members = append(members, n.sibling(peer).EtcdMember())
	}
	return members
}

// HoldsData reports whether the node holds etcd data, so that an empty server cannot take its place.
func (n Node) HoldsData() bool {
	return n.ControlPlane && !n.IsJoining() && !n.GetsNewServer && n.State.Cluster().EtcdClusterID != ""
}
