package clusterfile

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func resolveOver(t *testing.T, frozen *spec.Cluster, text string) *Resolved {
	t.Helper()
	doc, err := Parse("spec.yaml", strings.NewReader("name: a\nimage: b\nflavor: c\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	file, err := Resolve(frozen, nil, doc)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func defaultsWithoutFeatures() *spec.Cluster {
	old := spec.Defaults()
	old.Addons, old.Security, old.Reliability, old.Components.Crictl = spec.Addons{}, spec.Security{}, spec.Reliability{}, spec.Release{}
	return old
}

func TestAnOldClusterThatFollowsTheAdviceEqualsANewOne(t *testing.T) {
	for _, engine := range []string{"engine: kubernetes\n", "engine: swarm\n"} {
		old := resolveOver(t, defaultsWithoutFeatures(), engine)
		advised := resolveOver(t, old.Defaults, engine).Cluster
		for _, feature := range MissingFeatures(old.Cluster, old.Defaults) {
			if problems := decodeInto(advised, positions{}, Setting("advice", feature.Field, feature.Value)); len(problems) > 0 {
				t.Fatal(problems)
			}
		}
		if differences := Diff(advised, resolveOver(t, spec.Defaults(), engine).Cluster); len(differences) > 0 {
			t.Errorf("with %sthe advice leaves %v", engine, differences)
		}
	}
}

func TestAFeatureThatTheFileDecidesIsNotAdvised(t *testing.T) {
	declined := resolveOver(t, spec.Defaults(), "security: {audit: false}")
	if missing := MissingFeatures(declined.Cluster, declined.Defaults); len(missing) > 0 {
		t.Errorf("a new cluster is advised %v", missing)
	}
	taken := resolveOver(t, defaultsWithoutFeatures(), "security: {audit: true}")
	if missing := MissingFeatures(taken.Cluster, taken.Defaults); slices.ContainsFunc(missing, func(f Feature) bool { return f.Field == "security.audit" }) {
		t.Errorf("a cluster with an audit log is advised %v", missing)
	}
}
