package engine

import (
	"slices"
	"testing"
)

func TestAChainWaitsForEveryStepThatRunsBeside(t *testing.T) {
	c := NewChain()
	c.Step("a", "", Nothing)
	c.Beside(Step{ID: "b"}, Step{ID: "c"})
	c.Beside(Step{ID: "d"})
	c.Step("e", "", Nothing)
	c.Step("f", "", Nothing)
	var got []string
	for _, step := range c.Graph.steps {
		needs := ""
		for _, need := range step.needs {
			needs += need.ID
		}
		got = append(got, needs)
	}
	if want := []string{"", "a", "a", "bca", "abcd", "e"}; !slices.Equal(got, want) {
		t.Errorf("the steps wait for %q, want %q", got, want)
	}
}
