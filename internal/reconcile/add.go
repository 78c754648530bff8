package reconcile

import (
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

// addNodes makes nodes as a create does, beside a control plane that exists.
func addNodes(c *maintenance.Task, s *engine.Chain, m rollout.Action) {
	s.Step(m.StageID("enrol"), "Enrol "+m.String(), c.InventoryEdited("the cluster gains "+m.String(), func(r *state.Roster) {
		for _, member := range m.Members {
			r.Enrol(member)
		}
	}))
	c.StageOn(s, m.StageID("add"), "Add "+m.String(), c.ControlPlaneAnd(m.Names()), func(on converge.Builder) { on.AddAll() })
	c.StageOn(s, m.StageID("added"), "Added "+m.String(), c.IsUsableControlPlane, func(on converge.Builder) {
		peers := etcd.Peers(on.Nodes[0].EtcdMembers())
		c.EditInventory(on.Graph, "roster", m.String()+" is in service", func(r *state.Roster) {
			for _, name := range m.Names() {
				member := r.Find(name)
				if member.Stage = ""; member.ControlPlane() {
					member.EtcdPeers = peers
				}
			}
		})
	})
}
