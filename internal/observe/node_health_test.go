package observe

import (
	"slices"
	"testing"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// A leaving node that is shut off must not count as the reason why no API answers.
func TestALeavingNodeIsNotInTheControlPlane(t *testing.T) {
	h := NodeHealth{Nodes: []inventory.Node{
		{Node: spec.Node{Name: "stays", ControlPlane: true}},
		{Node: spec.Node{Name: "leaves", ControlPlane: true}, Member: state.Member{Stage: state.Leaving}},
		{Node: spec.Node{Name: "worker"}},
	}}
	if got := inventory.Names(h.ControlPlane()); !slices.Equal(got, []string{"stays"}) {
		t.Errorf("the control plane is %v", got)
	}
}
