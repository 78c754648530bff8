package lifecycle

import (
	"fmt"
	"strings"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/state"
)

// id names a stage of the move.
func (m move) id(stage string) string { return stage + "/" + m.members[0].Name }

func (m move) String() string {
	const named = 3
	names := m.names()
	if len(names) > named {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return strings.Join(names, ", ")
}

// join makes nodes as a create does, beside a control plane that exists.
func (c *change) join(s *sequence, m move) {
	s.step(m.id("enrol"), "Enrol "+m.String(), c.noted("the cluster gains "+m.String(), func(r *state.Roster) {
		for _, member := range m.members {
			r.Enrol(member)
		}
	}))
	c.stageOn(s, m.id("add"), "Add "+m.String(), c.with(m.names()), func(on creation) { on.whole() })
	c.stageOn(s, m.id("added"), "Added "+m.String(), c.fitControlPlane, func(on creation) {
		peers := etcd.Peers(on.machines[0].etcdMembers())
		c.note(on.graph, "roster", m.String()+" is in service", func(r *state.Roster) {
			for _, name := range m.names() {
				member := r.Find(name)
				if member.Stage = ""; member.ControlPlane() {
					member.EtcdPeers = peers
				}
			}
		})
	})
}
