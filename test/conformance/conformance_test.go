package main

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func reportsWith(conformance string) fstest.MapFS {
	return fstest.MapFS{"conformance.json": {Data: []byte(conformance)}, "network-policy.json": {Data: []byte("[]")}}
}

func TestCountFailsIfNoTestRan(t *testing.T) {
	for state, wantError := range map[string]bool{"skipped": true, "passed": false} {
		err := countReports(new(strings.Builder), reportsWith(`[{"SpecReports": [{"LeafNodeText": "x [Conformance]", "State": "`+state+`"}]}]`))
		if (err != nil) != wantError {
			t.Errorf("one %s test gave %v", state, err)
		}
	}
}

func TestCountTakesASkipByTheTestForAFailure(t *testing.T) {
	var out strings.Builder
	err := countReports(&out, reportsWith(`[{"SpecReports": [
		{"LeafNodeType": "SynchronizedBeforeSuite", "State": "passed"},
		{"LeafNodeText": "of another suite", "State": "skipped"},
		{"ContainerHierarchyTexts": ["Pods [Conformance]"], "LeafNodeText": "start", "State": "passed"},
		{"LeafNodeText": "hangs [Conformance]", "State": "timedout", "Failure": {"Message": "too slow"}},
		{"LeafNodeText": "gives up [Conformance]", "State": "skipped", "Failure": {"Message": "needs three nodes"}},
		{"LeafNodeText": "[Feature:SCTPConnectivity] connects [Conformance]", "State": "skipped"},
		{"LeafNodeText": "out of focus [Conformance]", "State": "skipped"}]}]`))
	const want = "Conformance: 1 passed, 2 failed, 1 left out and 1 not run, of 5\n  skipped: gives up [Conformance]\n  timedout: hangs [Conformance]\n" +
		"Feature:NetworkPolicy: 0 passed, 0 failed, 0 left out and 0 not run, of 0\n"
	if err == nil || out.String() != want {
		t.Errorf("got %q and %v, want %q and an error", out.String(), err, want)
	}
}

func TestDocsListWhatIsLeftOut(t *testing.T) {
	page, err := os.ReadFile("../../docs/contributing/conformance.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range leftOut() {
		if row := "| `" + e.text + "` | " + e.reason + " |"; !strings.Contains(string(page), row) {
			t.Errorf("docs/contributing/conformance.md lacks the row %s", row)
		}
	}
}

func TestTagsComeFromTheSuitesList(t *testing.T) {
	listed := imageList{"registry.k8s.io/e2e-test-images/agnhost:2.55", "gcr.io/private/agnhost:2.6", "registry.k8s.io/e2e-test-images/agnhost-x:1"}
	if got := listed.tags(testImages + "agnhost"); !slices.Equal(got, []string{"2.55"}) {
		t.Errorf("got %q", got)
	}
}
