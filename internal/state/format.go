package state

import (
	"strings"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/spec"
)

// Format is the format of the records that kcl writes. It refuses a newer one, because it would drop the unknown fields.
//
//   - Format 2 added the node inventory, which a cluster got at its first operation.
//   - Format 3 added the encryption keys, the security and reliability settings, and the milestone CreateFinished.
const Format = 3

// migrate brings a record that has just been read up to the current format, in memory.
func (s *Store) migrate() {
	c := &s.cluster
	if c.Format < 3 && c.Verified != "" {
		c.Milestones = writable(c.Milestones)
		c.Milestones[CreateFinished] = true
		// An update and a restore used to ask for another verify with these values.
		if c.Verified == "outdated" || strings.HasPrefix(c.Verified, "restore ") {
			c.Verified = ""
		}
	}
	c.Format = Format
	s.saveInventoryOnceCreated(c)
}

// saveInventoryOnceCreated gives a cluster its own node inventory when its create has finished. From then on its file and its nodes can differ.
func (s *Store) saveInventoryOnceCreated(c *Cluster) {
	if c.Roster != nil || !c.IsCreated() {
		return
	}
	inventory := c.Nodes()
	var founders []etcd.Member
	for _, m := range inventory.Members {
		if m.ControlPlane() && c.Spec.RunsEtcd() {
			founders = append(founders, etcd.Member{Name: c.Name + "-" + m.Name, Address: s.nodes[m.Name].Address})
		}
	}
	for i := range founders {
		inventory.Members[i].EtcdPeers = etcd.Peers(founders)
	}
	inventory.FirstMarks = map[string]spec.Custom{}
	for _, pool := range c.Spec.Pools() {
		if pool.Count > 0 && len(pool.Labels)+len(pool.Taints) > 0 {
			inventory.FirstMarks[pool.Name] = spec.Custom{Labels: pool.Labels, Taints: pool.Taints}
		}
	}
	c.Roster = inventory
}
