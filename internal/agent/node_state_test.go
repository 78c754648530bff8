package agent

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestAStateFromANewerKclIsRefused(t *testing.T) {
	record := fixture.CreatedWith("autoRepair: true")
	text := fixture.Must(json.Marshal(record))
	withText := func(text []byte) state.Copy {
		return state.Copy{Files: map[string]json.RawMessage{"cluster.json": text}}
	}
	if err := checkNotNewer(withText(text), record); err != nil {
		t.Fatalf("its own state is refused: %v", err)
	}
	newer := record
	newer.Agent.KclVersion = "v99.0.0"
	for want, err := range map[string]error{
		"v99.0.0":   checkNotNewer(withText(text), newer),
		"aNewField": checkNotNewer(withText(bytes.Replace(text, []byte("{"), []byte(`{"aNewField": 1, `), 1)), record),
	} {
		if !failure.Is(err, failure.Refused) || !strings.Contains(err.Error(), want) || failure.Describe(err).Fix != updateFix {
			t.Errorf("want a refusal that names %s, got %v", want, err)
		}
	}
}
