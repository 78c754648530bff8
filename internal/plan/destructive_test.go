package plan

import (
	"testing"

	"example.com/kcl/internal/engine"
)

func TestADestructiveStepCountsAsAChangeDoes(t *testing.T) {
	steps := []engine.Planned{{Outlook: engine.WillChange, Destructive: true, Subject: "node-1", Message: "delete boot volume demo-node-1"}}
	for operation, refused := range map[string]bool{Create: true, Repair: true, Delete: false} {
		if err := (Plan{Operation: operation, Steps: steps}).RefuseUnrequested(); (err != nil) != refused {
			t.Errorf("%s: %v", operation, err)
		}
	}
}
