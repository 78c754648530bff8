package lifecycle

import (
	"slices"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// machine is a node of a cluster, with what the state knows of it.
type machine struct {
	spec.Node
	store  *state.Store
	member state.Member
	build  state.Build
	os     distro.OS
	// file is the cluster's, with the software that this node runs.
	file *spec.Cluster
	// former has the labels and taints that the node may have from before it kept a record of them.
	former spec.Custom
	// controlPlane lists the cluster's control-plane nodes, but for any that is leaving.
	controlPlane []spec.Node
	// wayInMoves is set where the cluster's floating IP may be on any of several nodes.
	wayInMoves bool
	// inherits is set while the oldest control-plane node is leaving, and may still have the cluster's address.
	inherits bool
	// reborn is set by a restore, of a node that gets a new server.
	reborn bool
}

// machines lists a cluster's nodes, the control plane first.
func machines(store *state.Store) ([]machine, error) {
	return machinesOn(store, store.Cluster().Nodes())
}

// machinesOn takes a roster that may be ahead of the state's.
func machinesOn(store *state.Store, roster *state.Roster) ([]machine, error) {
	c := store.Cluster()
	pools, files := map[string]spec.Pool{}, map[string]*spec.Cluster{}
	for _, pool := range c.Spec.Pools() {
		pools[pool.Name] = pool
	}
	for key, software := range roster.Software {
		files[key] = c.Spec.WithSoftware(software)
	}
	var first, rest []machine
	var controlPlane []spec.Node
	several, inherits := 0, false
	for _, member := range roster.Members {
		build := roster.Builds[member.Build]
		os, err := distro.Lookup(build.OS)
		if err != nil {
			return nil, err
		}
		m := machine{Node: nodeOf(c.Name, member, build, pools[member.Pool]), store: store, member: member, build: build, os: os, file: files[member.Software]}
		if m.former = roster.FirstMarks[m.Pool]; m.ControlPlane {
			several++
			inherits = inherits || first == nil && !m.steers()
		}
		if m.steers() {
			first, controlPlane = append(first, m), append(controlPlane, m.Node)
		} else {
			rest = append(rest, m)
		}
	}
	all := slices.Concat(first, rest)
	for i := range all {
		all[i].controlPlane, all[i].wayInMoves = controlPlane, c.Roster != nil && several > 1
		all[i].inherits = inherits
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

// steers is true of a control-plane node that is not leaving.
func (m machine) steers() bool { return m.ControlPlane && m.member.Stage != state.Leaving }

func (m machine) joining() bool { return m.member.Stage == state.Joining }

// isFirst is true of the oldest control-plane node.
func (m machine) isFirst() bool { return m.Name == m.controlPlane[0].Name }

func namesOf(all []machine) (names []string) {
	for _, m := range all {
		names = append(names, m.Name)
	}
	return names
}

// only returns the machines that keep is true of.
func only(all []machine, keep func(machine) bool) []machine {
	return slices.DeleteFunc(slices.Clone(all), func(m machine) bool { return !keep(m) })
}

func findMachine(all []machine, name string) (machine, error) {
	var names []string
	for _, m := range all {
		if name == m.Name || name == m.Server {
			return m, nil
		}
		names = append(names, m.Name)
	}
	fix := "The only node is node-0."
	switch {
	case all[0].store.Cluster().Roster != nil:
		fix = "See `kcl status`. A node that replaces another has a new name."
	case len(names) > 1:
		fix = "The nodes are node-0 to " + names[len(names)-1] + "."
	}
	return machine{}, failure.New(failure.BadInput, "cluster %s has no node %q", all[0].store.Cluster().Name, name).WithFix("%s", fix)
}
