package provision

import (
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

func TestBareMetalGetsLongerToBuild(t *testing.T) {
	build := func(serverType string) *engine.Step {
		return Builder{Graph: &engine.Graph{}}.Server(Server{Node: spec.Node{Machine: spec.Machine{ServerType: serverType}}}).Step
	}
	if virtual, physical := build("").Timeout, build(spec.ServerBareMetal).Timeout; virtual != DefaultServerTimeout || physical <= virtual {
		t.Errorf("a virtual server gets %s, and bare metal %s", virtual, physical)
	}
}
