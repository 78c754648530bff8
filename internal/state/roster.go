package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/spec"
)

// Roster lists the nodes that a cluster has, which its file only wishes for.
// Until the first operation after create, the two are the same and none is saved.
type Roster struct {
	// Members are in the order in which they came.
	Members []Member `json:"members"`
	// Next is the number of the next node. A name is never used twice.
	Next int `json:"next"`
	// Builds and Software hold, by digest, what members share.
	Builds   map[string]Build         `json:"builds"`
	Software map[string]spec.Software `json:"software"`
	// Published is the software that the engine's cluster-wide settings were last written for.
	Published string `json:"published"`
	// Command is the command line that last set out to change the nodes.
	Command string `json:"command,omitempty"`
	// FirstMarks holds, by pool, the labels and taints that its nodes were created with.
	FirstMarks map[string]spec.Custom `json:"firstMarks,omitempty"`
}

// Stage says that an operation has begun with a member, and not finished.
type Stage string

// The stages. A member that is in none is in service.
const (
	Joining Stage = "joining"
	// Updating and Leaving members have been drained.
	Updating Stage = "updating"
	Leaving  Stage = "leaving"
)

// Member is one node of a Roster.
type Member struct {
	Name     string `json:"name"`
	Pool     string `json:"pool"`
	Zone     string `json:"zone,omitempty"`
	Build    string `json:"build"`
	Software string `json:"software"`
	Stage    Stage  `json:"stage,omitempty"`
	// Ungrouped members are not in their pool's server group, which was full.
	Ungrouped bool `json:"ungrouped,omitempty"`
	// Picked members were named for removal, and go first if their pool has too many.
	Picked bool `json:"picked,omitempty"`
	// Abandoned members were given up as broken, by a repair or a restore. A repair finishes the removal of no others.
	Abandoned bool `json:"abandoned,omitempty"`
	// RebootDue is set until a rolling reboot has passed the node, and BootID once it has reached it.
	RebootDue bool   `json:"rebootDue,omitempty"`
	BootID    string `json:"bootID,omitempty"`
	// EtcdPeers is the initial cluster of the node's etcd member, which would restart if that
	// changed. EtcdJoined is set if it did not found the cluster.
	EtcdPeers  string `json:"etcdPeers,omitempty"`
	EtcdJoined bool   `json:"etcdJoined,omitempty"`
}

// ControlPlane reports whether the member is of that pool.
func (m Member) ControlPlane() bool { return m.Pool == spec.ControlPlanePool }

// Build is what a server was made of. Only a new server can have another.
type Build struct {
	Image      Image  `json:"image"`
	Flavor     Flavor `json:"flavor"`
	OS         string `json:"os"`
	BareMetal  bool   `json:"bareMetal,omitempty"`
	VolumeSize int    `json:"volumeSize,omitempty"`
	VolumeType Named  `json:"volumeType,omitzero"`
	VolumeZone string `json:"volumeZone,omitempty"`
}

// Same ignores names, which the cloud's operator may change.
func (b Build) Same(other Build) bool { return b.byID() == other.byID() }

func (b Build) byID() Build {
	b.Image, b.Flavor, b.VolumeType = Image{Named: Named{ID: b.Image.ID}}, Flavor{Named: Named{ID: b.Flavor.ID}}, Named{ID: b.VolumeType.ID}
	return b
}

// BuildOf is what a pool's new servers are made of.
func (c Choices) BuildOf(pool spec.Pool) Build {
	image, chosen := c.Images[pool.Image], c.Pools[pool.Name]
	return Build{
		Image: image, Flavor: c.Flavors[pool.Flavor], OS: cmp.Or(pool.OS, image.OS), BareMetal: pool.BareMetal(),
		VolumeSize: chosen.VolumeSize, VolumeType: chosen.VolumeType, VolumeZone: pool.BootVolume.Zone,
	}
}

// ZonesOf lists the zones that a pool's nodes take in turn: the file's, or else those that kcl chose.
func (c Choices) ZonesOf(pool spec.Pool) []string {
	if len(pool.Zones) > 0 {
		return pool.Zones
	}
	return c.Pools[pool.Name].Zones
}

// Nodes returns the saved roster, or else the one that the file describes. It must not be written to.
func (c Cluster) Nodes() *Roster {
	if c.Roster != nil {
		return c.Roster
	}
	r := &Roster{Builds: map[string]Build{}, Software: map[string]spec.Software{}}
	r.Published = r.KeepSoftware(c.Spec.Software())
	for _, pool := range c.Spec.Pools() {
		if pool.Count == 0 {
			continue
		}
		build, zones := r.KeepBuild(c.Choices.BuildOf(pool)), c.Choices.ZonesOf(pool)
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

// Clone returns a roster that may be written to.
func (r *Roster) Clone() *Roster {
	clone := *r
	clone.Members, clone.Builds, clone.Software = slices.Clone(r.Members), maps.Clone(r.Builds), maps.Clone(r.Software)
	return &clone
}

// NewName uses up a node's name.
func (r *Roster) NewName() string {
	r.Next++
	return fmt.Sprintf("node-%d", r.Next-1)
}

// KeepBuild returns the key under which the roster holds the build from now on.
func (r *Roster) KeepBuild(b Build) string {
	key := spec.Digest(b)
	r.Builds[key] = b
	return key
}

// KeepSoftware is KeepBuild for software.
func (r *Roster) KeepSoftware(s spec.Software) string {
	key := spec.Digest(s)
	r.Software[key] = s
	return key
}

// Find returns the member of that name, or nil.
func (r *Roster) Find(name string) *Member {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.Name == name }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// Enrol puts a member on the roster, in the place of any that has its name.
func (r *Roster) Enrol(m Member) {
	if old := r.Find(m.Name); old != nil {
		*old = m
		return
	}
	r.Members, r.Next = append(r.Members, m), max(r.Next, number(m.Name)+1)
}

// Had reports whether the name is that of a node that has been removed.
func (r *Roster) Had(name string) bool {
	return name == fmt.Sprintf("node-%d", number(name)) && number(name) < r.Next && r.Find(name) == nil
}

// number is 0 for what is no node's name.
func number(name string) int {
	n, _ := strconv.ParseUint(strings.TrimPrefix(name, "node-"), 10, 31)
	return int(n)
}

// Remove takes a member off the roster.
func (r *Roster) Remove(name string) {
	r.Members = slices.DeleteFunc(r.Members, func(m Member) bool { return m.Name == name })
}

// Prune drops the builds and software that nothing has any more.
func (r *Roster) Prune() {
	used := map[string]bool{r.Published: true}
	for _, m := range r.Members {
		used[m.Build], used[m.Software] = true, true
	}
	maps.DeleteFunc(r.Builds, func(key string, _ Build) bool { return !used[key] })
	maps.DeleteFunc(r.Software, func(key string, _ spec.Software) bool { return !used[key] })
}

// sound is false of a roster that no kcl wrote.
func (r *Roster) sound() bool {
	_, published := r.Software[r.Published]
	return published && slices.ContainsFunc(r.Members, func(m Member) bool { return m.ControlPlane() && m.Stage != Leaving }) &&
		!slices.ContainsFunc(r.Members, func(m Member) bool {
			_, built := r.Builds[m.Build]
			_, runs := r.Software[m.Software]
			return !built || !runs
		})
}

// UpdateRoster edits the roster, and saves one from then on.
func (s *Store) UpdateRoster(edit func(*Roster)) error {
	return s.Update(func(c *Cluster) {
		c.Roster = c.Nodes().Clone()
		edit(c.Roster)
	})
}

// RemoveNode forgets a node's keys and addresses, and then the node.
func (s *Store) RemoveNode(name string) error {
	s.mu.Lock()
	if path := filepath.Join(s.dir, nodeFile(name)); s.durable {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.mu.Unlock()
			return diskError("remove "+path, err)
		}
	}
	delete(s.nodes, name)
	s.mu.Unlock()
	return s.Update(func(c *Cluster) {
		c.Roster, c.NodeIPs = c.Nodes().Clone(), maps.Clone(c.NodeIPs)
		c.Roster.Remove(name)
		delete(c.NodeIPs, name)
	})
}
