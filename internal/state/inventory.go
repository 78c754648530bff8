package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/spec"
)

// Inventory lists the nodes that a cluster has, whereas its file says which it should have.
// Until the create has finished, the two are the same and no inventory is saved.
type Inventory struct {
	// Members are in the order in which they were added.
	Members []Member `json:"members"`
	// Next is the number of the next node. A name is never used twice.
	Next int `json:"next"`
	// Builds and Software hold, by digest, the values that members refer to.
	Builds   map[string]Build         `json:"builds"`
	Software map[string]spec.Software `json:"software"`
	// Published is the digest of the software that the orchestrator's cluster-wide settings were last written for.
	Published string `json:"published"`
	// Command is the command line that last began to change the nodes.
	Command string `json:"command,omitempty"`
	// InitialLabels holds, by pool, the labels and taints that are kcl's on a node that has no record of them.
	// Only a migrated inventory has any, since a node gets that record when it joins.
	InitialLabels map[string]spec.Custom `json:"firstMarks,omitempty"`
}

// Stage says which change to a member an operation has begun and not finished.
type Stage string

// A member that has no stage is in service.
const (
	Joining Stage = "joining"
	// Updating and Leaving members have been drained.
	Updating Stage = "updating"
	Leaving  Stage = "leaving"
)

// Member is one node of the inventory.
type Member struct {
	Name     string `json:"name"`
	Pool     string `json:"pool"`
	Zone     string `json:"zone,omitempty"`
	Build    string `json:"build"`
	Software string `json:"software"`
	Stage    Stage  `json:"stage,omitempty"`
	// Ungrouped members are not in their pool's server group, which was full.
	Ungrouped bool `json:"ungrouped,omitempty"`
	// Picked members were named for removal, and are removed first if their pool has too many nodes.
	Picked bool `json:"picked,omitempty"`
	// Abandoned members were given up as broken by a repair or a restore. A repair finishes only their removals.
	Abandoned bool `json:"abandoned,omitempty"`
	// RebootDue is set until a rolling reboot has finished with the node. BootID is set once it has begun with the node.
	RebootDue bool   `json:"rebootDue,omitempty"`
	BootID    string `json:"bootID,omitempty"`
	// EtcdPeers is the initial cluster of the node's etcd member. It is saved because etcd would restart
	// if it changed. EtcdJoined is set if the member is not one of the founders.
	EtcdPeers  string `json:"etcdPeers,omitempty"`
	EtcdJoined bool   `json:"etcdJoined,omitempty"`
}

// ControlPlane reports whether the member is in the control-plane pool.
func (m Member) ControlPlane() bool { return m.Pool == spec.ControlPlanePool }

// Build holds the properties of a server that only a replacement can change.
type Build struct {
	Image      Image  `json:"image"`
	Flavor     Flavor `json:"flavor"`
	OS         string `json:"os"`
	BareMetal  bool   `json:"bareMetal,omitempty"`
	VolumeSize int    `json:"volumeSize,omitempty"`
	VolumeType Named  `json:"volumeType,omitzero"`
	VolumeZone string `json:"volumeZone,omitempty"`
	// SystemVolumes is the SystemLayout of the pool's data volumes.
	SystemVolumes string `json:"systemVolumes,omitempty"`
}

// Same compares builds by ID, since the cloud's operator may change names.
func (b Build) Same(other Build) bool { return b.byID() == other.byID() }

func (b Build) byID() Build {
	b.Image, b.Flavor, b.VolumeType = Image{Named: Named{ID: b.Image.ID}, Arch: b.Image.Arch}, Flavor{Named: Named{ID: b.Flavor.ID}}, Named{ID: b.VolumeType.ID}
	return b
}

// BuildOf returns the build of a pool's new servers.
func (c Choices) BuildOf(pool spec.Pool) Build {
	image, chosen := c.Images[pool.Image], c.Pools[pool.Name]
	image.Arch = cmp.Or(pool.Arch, image.Arch)
	return Build{
		Image: image, Flavor: c.Flavors[pool.Flavor], OS: cmp.Or(pool.OS, image.OS), BareMetal: pool.BareMetal(),
		VolumeSize: chosen.VolumeSize, VolumeType: chosen.VolumeType, VolumeZone: pool.BootVolume.Zone, SystemVolumes: pool.SystemLayout(),
	}
}

// ZonesOf lists the zones that a pool's nodes are spread over: the file's, or else those that kcl chose.
func (c Choices) ZonesOf(pool spec.Pool) []string {
	if len(pool.Zones) > 0 {
		return pool.Zones
	}
	return c.Pools[pool.Name].Zones
}

func nodeName(number int) string { return fmt.Sprintf("node-%d", number) }

// OldestWorkers names at most count workers that are not leaving. It is asked for each node, so it does not derive a whole inventory from the file.
func (c Cluster) OldestWorkers(count int) (names []string) {
	if c.Inventory == nil {
		for i := 0; i < len(c.Spec.Workers) && len(names) < count; i++ {
			for range min(c.Spec.Workers[i].Count, count-len(names)) {
				names = append(names, nodeName(c.Spec.ControlPlane.Count+len(names)))
			}
		}
		return names
	}
	for _, member := range c.Inventory.Members {
		if !member.ControlPlane() && member.Stage != Leaving && len(names) < count {
			names = append(names, member.Name)
		}
	}
	return names
}

// Nodes returns the saved inventory, or else the one that the file describes. The caller must not modify it.
func (c Cluster) Nodes() *Inventory {
	if c.Inventory != nil {
		return c.Inventory
	}
	r := &Inventory{Builds: map[string]Build{}, Software: map[string]spec.Software{}}
	r.Published = r.AddSoftware(c.Spec.Software())
	for _, pool := range c.Spec.Pools() {
		if pool.Count == 0 {
			continue
		}
		build, zones := r.AddBuild(c.Choices.BuildOf(pool)), c.Choices.ZonesOf(pool)
		for i := range pool.Count {
			m := Member{Name: r.NewName(), Pool: pool.Name, Build: build, Software: r.Published}
			if len(zones) > 0 {
				m.Zone = zones[i%len(zones)]
			}
			r.Members = append(r.Members, m)
		}
	}
	return r
}

// addInventoryOnceCreated gives a cluster its own inventory when its create has finished. From then on its file and its nodes can differ,
// so the inventory also keeps etcd's founding members, which the nodes were given from the file.
func addInventoryOnceCreated(c *Cluster, records map[string]Node) {
	if c.Inventory != nil || !c.IsCreated() {
		return
	}
	c.Inventory = c.Nodes()
	var founders []etcd.Member
	for _, m := range c.Inventory.Members {
		if m.ControlPlane() && c.Spec.RunsEtcd() {
			founders = append(founders, etcd.Member{Name: c.Name + "-" + m.Name, Address: records[m.Name].Address})
		}
	}
	// The control plane is the first pool.
	for i := range founders {
		c.Inventory.Members[i].EtcdPeers = etcd.Peers(founders)
	}
}

// Clone returns a copy that may be modified.
func (r *Inventory) Clone() *Inventory {
	clone := *r
	clone.Members, clone.Builds, clone.Software = slices.Clone(r.Members), maps.Clone(r.Builds), maps.Clone(r.Software)
	return &clone
}

// NewName allocates the name of a new node.
func (r *Inventory) NewName() string {
	r.Next++
	return nodeName(r.Next - 1)
}

// AddBuild adds a build to the inventory, and returns its key.
func (r *Inventory) AddBuild(b Build) string {
	key := spec.Digest(b)
	r.Builds[key] = b
	return key
}

// AddSoftware adds software to the inventory, and returns its key.
func (r *Inventory) AddSoftware(s spec.Software) string {
	key := spec.Digest(s)
	r.Software[key] = s
	return key
}

// Find returns the member of that name, or nil.
func (r *Inventory) Find(name string) *Member {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.Name == name }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// Put adds a member, or replaces the one that has its name.
func (r *Inventory) Put(m Member) {
	if old := r.Find(m.Name); old != nil {
		*old = m
		return
	}
	r.Members, r.Next = append(r.Members, m), max(r.Next, nodeNumber(m.Name)+1)
}

// WasRemoved reports whether the name is that of a node that has been removed.
func (r *Inventory) WasRemoved(name string) bool {
	return name == fmt.Sprintf("node-%d", nodeNumber(name)) && nodeNumber(name) < r.Next && r.Find(name) == nil
}

// nodeNumber returns 0 if the name is not a node's.
func nodeNumber(name string) int {
	n, _ := strconv.ParseUint(strings.TrimPrefix(name, "node-"), 10, 31)
	return int(n)
}

// Remove removes a member.
func (r *Inventory) Remove(name string) {
	r.Members = slices.DeleteFunc(r.Members, func(m Member) bool { return m.Name == name })
}

// Prune drops the builds and software that nothing refers to.
func (r *Inventory) Prune() {
	used := map[string]bool{r.Published: true}
	for _, m := range r.Members {
		used[m.Build], used[m.Software] = true, true
	}
	maps.DeleteFunc(r.Builds, func(key string, _ Build) bool { return !used[key] })
	maps.DeleteFunc(r.Software, func(key string, _ spec.Software) bool { return !used[key] })
}

// isConsistent reports whether the inventory has a control plane, and every build and software that it refers to.
func (r *Inventory) isConsistent() bool {
	_, published := r.Software[r.Published]
	return published && slices.ContainsFunc(r.Members, func(m Member) bool { return m.ControlPlane() && m.Stage != Leaving }) &&
		!slices.ContainsFunc(r.Members, func(m Member) bool {
			_, built := r.Builds[m.Build]
			_, runs := r.Software[m.Software]
			return !built || !runs
		})
}
