package reconcile

import (
	"strings"
	"testing"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/testkit/fixture"
)

func TestNodesAreAskedForTheirCgroupsOnlyWhenThatMatters(t *testing.T) {
	for _, c := range []struct {
		lines, target string
		asked         int
	}{
		{"version: 1.34.3", "1.34.4", 0},
		{"version: 1.34.3", "1.35.12", 3},
		{"version: 1.33.4", "1.37.3", 3},
		{"version: 1.35.1", "1.37.3", 0},
		{"version: 1.34.3\nkubelet: {failCgroupV1: false}", "1.37.3", 0},
	} {
		file := fixture.Must(clusterfile.ResolveNew(nil, fixture.Document(c.lines)))
		nodes := fixture.Placeholders(file)
		if got := needingCgroupV2(nodes, fixture.UpgradePlans(fixture.CreatedWith(c.lines), c.target)); len(got) != c.asked {
			t.Errorf("%+v: asked %v", c, inventory.Names(got))
		}
	}
}

func TestDeprecatedAPIsOfAllServersAreListedOnce(t *testing.T) {
	soon, later, never := kubeapi.DeprecatedAPI{Name: "a/v1beta1 x", RemovedIn: "1.37"}, kubeapi.DeprecatedAPI{Name: "b/v1beta1 y", RemovedIn: "1.40"}, kubeapi.DeprecatedAPI{Name: "v1 endpoints"}
	summary, warnings := describeDeprecatedAPIs([]kubeapi.DeprecatedAPI{never, soon, later, soon, never}, "1.37.3")
	if summary != "a/v1beta1 x (removed in 1.37), b/v1beta1 y (removed in 1.40), v1 endpoints (no removal is planned)" || len(warnings) != 1 || !strings.Contains(warnings[0], soon.Name) {
		t.Errorf("%q, with the warnings %q", summary, warnings)
	}
	if summary, warnings := describeDeprecatedAPIs(nil, "1.37.3"); !strings.HasPrefix(summary, "none") || warnings != nil {
		t.Errorf("%q, with the warnings %q", summary, warnings)
	}
}
