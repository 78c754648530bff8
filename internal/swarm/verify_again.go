package swarm

import (
	"context"

	"example.com/kcl/internal/engine"
)

// Existing is Build for a swarm that is complete. Its steps only find a manager and the nodes' IDs, which Verify needs.
func (b Builder) Existing() Swarm {
	s := Swarm{Builder: b, manager: b.form(nil)}
	for _, m := range b.Machines {
		s.Ready = append(s.Ready, engine.Output(b.nodeStep(m, "member", "Node ID", nil), func(ctx context.Context) (string, engine.Verdict, error) {
			own, err := m.membership(ctx)
			if err == nil && own.NodeID == "" {
				return "", engine.Wait("the node to be in the swarm (%s)", own), nil
			}
			return own.NodeID, engine.Done(""), err
		}))
	}
	return s
}

// RemoveTestServices adds a step that removes what a failed Verify has left.
func (s Swarm) RemoveTestServices() { verifier{Swarm: s}.cleanUp() }
