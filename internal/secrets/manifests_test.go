package secrets_test

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/fixture"
)

func TestManifestsTextIsInNoBundle(t *testing.T) {
	cluster := spec.Defaults()
	cluster.Addons.Manifests = []spec.Manifest{{Content: "hush"}, {From: "a.yaml"}}
	if shared := string(fixture.Must(json.Marshal(secrets.Shareable(*cluster)))); strings.Contains(shared, "hush") || !strings.Contains(shared, "a.yaml") || cluster.Addons.Manifests[0].Content != "hush" {
		t.Errorf("got %s", shared)
	}
}
