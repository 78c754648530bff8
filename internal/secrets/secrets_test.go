package secrets_test

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/testkit/fixture"
)

func TestABundleHoldsNoTextOfAnyPool(t *testing.T) {
	const own = `{files: [{path: /a, content: "USER=me\nWORD='hush-value'", secret: true}], preBootstrap: [hush], postBootstrap: [hush],
  units: [{name: a.service, content: hush, dropIns: [{name: a.conf, content: hush}]}]}`
	store := fixture.Store(fixture.CustomMachines(distro.Debian, "controlPlane: "+own+"\nworkers: ["+own+"]")[0])
	if shared := string(fixture.Must(json.Marshal(secrets.Shareable(*store.Cluster().Spec)))); strings.Contains(shared, "hush") || !strings.Contains(shared, "a.conf") {
		t.Error(shared)
	}
	if store.Cluster().Spec.Workers[0].Units[0].DropIns[0].Content != "hush" {
		t.Error("the state's own copy was changed")
	}
	if got := redact.New(secrets.Saved(store)...).Text("it said hush-value"); got != "it said "+redact.Placeholder {
		t.Error(got)
	}
}
