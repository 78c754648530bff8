package maintenance

import (
	"slices"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

// Health is the result of the last examination of the nodes. It selects the nodes that a stage can work on.
type Health struct {
	// Down holds the nodes that were down, by name.
	Down map[string]rollout.NodeFault
	// Cordoned names the nodes that kcl had cordoned.
	Cordoned []string
	// API is an API server or Swarm manager that answered, or nil.
	API orchestrator.Admin
}

// SkipPolicy says which of the nodes that are down an operation leaves out of its stages.
type SkipPolicy int

const (
	// SkipDown leaves out all but those that an operation took out of service, and the control plane if all of it is down.
	SkipDown SkipPolicy = iota
	// SkipUnreachable leaves out only those that accept no command, since the operation may be what fixes the others.
	SkipUnreachable
)

// Update records an examination.
func (h *Health) Update(found *observe.NodeHealth, skip SkipPolicy) {
	h.Down, h.Cordoned, h.API = found.Down, found.Cordoned, found.API
	controlPlaneUp := slices.ContainsFunc(found.ControlPlane(), h.IsHealthyMember)
	for _, n := range found.Nodes {
		if fault, down := h.Down[n.Name]; down {
			fault.Skipped = fault.Unreachable || skip == SkipDown && n.Member.Stage == "" && n.Member.BootID == "" && (controlPlaneUp || !n.ControlPlane)
			h.Down[n.Name] = fault
		}
	}
}

// IsDown reports whether the node was down.
func (h *Health) IsDown(n inventory.Node) bool { return h.Down[n.Name].Reason != "" }

// IsHealthyMember reports whether the node has joined, is not leaving and was not down.
func (h *Health) IsHealthyMember(n inventory.Node) bool { return n.IsMember() && !h.IsDown(n) }

// IsReachable reports whether the node accepted commands.
func (h *Health) IsReachable(n inventory.Node) bool { return !h.Down[n.Name].Unreachable }

// IsUsable reports whether a stage can work on the node.
func (h *Health) IsUsable(n inventory.Node) bool {
	return n.Member.Stage != state.Leaving && !h.Down[n.Name].Skipped
}

// IsUsableControlPlane reports whether the node is usable and in the control plane.
func (h *Health) IsUsableControlPlane(n inventory.Node) bool { return n.ControlPlane && h.IsUsable(n) }

// ControlPlaneAnd selects the usable control plane and the named nodes.
func (h *Health) ControlPlaneAnd(names ...string) func(inventory.Node) bool {
	return func(n inventory.Node) bool { return h.IsUsableControlPlane(n) || slices.Contains(names, n.Name) }
}

// RefuseIfAnyDown stops an operation that takes healthy nodes out of service, if it would leave out one of these nodes.
func (h *Health) RefuseIfAnyDown(nodes []inventory.Node) error {
	for _, n := range nodes {
		if fault := h.Down[n.Name]; fault.Skipped && n.IsMember() {
			return fault.Refusal(n.Name)
		}
	}
	return nil
}

// IsWorker selects the nodes outside the control plane.
func IsWorker(n inventory.Node) bool { return !n.ControlPlane }
