package reconcile

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func planText(changes []plan.Change) (text string) {
	for _, change := range changes {
		text += fmt.Sprintf("%s %s: %s\n%s\n", change.Sign, change.Subject, change.Text, strings.Join(change.Details, "\n"))
	}
	return text
}

func differOf(records ...state.Cluster) *textDiffer {
	return newTextDiffer(session.Env{Getenv: func(string) string { return "" }}, records...)
}

func TestPlansShowValuesAndDiffsButNoSecret(t *testing.T) {
	manifest := func(value string) string {
		return fmt.Sprintf(`addons: {manifests: ["{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: hush-%s}}\n---\n`+
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: %[1]s}}"]}`, value)
	}
	for _, c := range []struct{ before, now, want string }{
		{"", "api: {extraArgs: {oidc-issuer-url: 'https://id.test'}}", "+ api.extraArgs.oidc-issuer-url: https://id.test"},
		{`files: [{path: /a, content: "a\nb\n"}]`, `files: [{path: /a, content: "a\nc\nd"}]`, "~ files./a.content: 2 lines → 3 lines\n@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n"},
		{"", "units: [{name: a.service, dropIns: [{name: a.conf, content: Nice=5}]}]", "+ units: a.service\n@@ -0,0 +1 @@\n+Nice=5"},
		{"files: [{path: /a, content: hush1, secret: true}]", "files: [{path: /a, content: hush2}]", "(changed, not shown)"},
		{"", "files: [{path: /a, content: hush, secret: true}]", "+ files: /a\n\n"},
		{"", "files: [{path: /a, content: hush-hush, secret: true}, {path: /b, content: is hush-hush}]", secretNotShown},
		{"files: [{path: /withheld, content: hush1}]", "files: [{path: /withheld, content: hush2}]", secretNotShown},
		{"files: [{path: /a, content: token=hush1}]", "files: [{path: /a, content: token=hush2}]", "only differences are in secret values"},
		{"", `files: [{path: /a, content: "kind: Secret\ndata: {a: hush}"}]`, secretNotShown},
		{"", `files: [{path: /a, content: "hush\0"}]`, "not text"},
		{"", "files: [{path: /a, content: hush-hush, secret: true}]\napi: {extraArgs: {own: a-hush-hush}}", "own: a-[redacted]"},
		{"", "preBootstrap: [hush]", "+ preBootstrap: command 1"},
		{"", manifest("one"), "+# Secret s is not shown."},
		{manifest("one"), manifest("two"), "-  a: one\n+  a: two"},
		{"", `files: [{path: /a, content: "` + strings.Repeat(`a\n`, 100) + `"}]`, "+a\n(41 more lines are not shown)"},
	} {
		before, now := state.Cluster{Spec: fixture.CustomFile(distro.Debian, c.before).Cluster}, state.Cluster{Spec: fixture.CustomFile(distro.Debian, c.now).Cluster}
		if strings.Contains(c.before, "/withheld") {
			before.Withheld = []string{"files[0]"}
		}
		if got := planText(fileChanges(before, now, differOf(before, now))); !strings.Contains(got, c.want) || strings.Contains(got, "hush") {
			t.Errorf("%.100s: want %q and no secret in\n%s", c.now, c.want, got)
		}
	}
}

func TestTheDiffsOfAPlanAreBoundedTogether(t *testing.T) {
	d, total := differOf(), 0
	for range 100 {
		for _, line := range d.lines("", strings.Repeat(strings.Repeat("a ", 500)+"\n", 70)) {
			if total++; len([]rune(line)) > longestPlanLine+1 {
				t.Fatalf("a line has %d bytes", len(line))
			}
		}
	}
	if total > mostPlanDiffLines+100 {
		t.Errorf("the plan has %d lines", total)
	}
}

func TestTheOldContentOfALocalFileComesFromANode(t *testing.T) {
	const local, sent, updated = "files: [{path: /run/a, from: a}]", "level: None\n", "level: Metadata\n"
	for name, c := range map[string]struct {
		before, now string
		nodes       map[string]string
		want        string
	}{
		"the first node is down": {local, local, map[string]string{"node-1": sent}, "-level: None\n+level: Metadata"},
		"another source":         {local, "files: [{path: /run/a, from: b}]", map[string]string{"node-0": sent}, "-level: None\n+level: Metadata"},
		"it was inline":          {"files: [{path: /run/a, content: 'level: None'}]", local, nil, "-level: None\n+level: Metadata"},
		"edited on the node":     {local, local, map[string]string{"node-0": "hush"}, "could not be read from a node"},
		"it was secret":          {"files: [{path: /run/a, from: a, secret: true}]", local, map[string]string{"node-0": sent}, secretNotShown},
	} {
		all := fixture.CustomMachines(distro.Debian, c.before)
		before, now := all[0].State.Cluster(), state.Cluster{Spec: fixture.CustomFile(distro.Debian, c.now).Cluster}
		if f := before.Spec.Files[0]; f.From != "" {
			before.Local = map[string]state.LocalFile{nodeconfig.LocalKey(f): {SHA256: bootstrap.File{Content: sent}.Hash()}}
		}
		now.Local = map[string]state.LocalFile{nodeconfig.LocalKey(now.Spec.Files[0]): {SHA256: "other", Content: new(updated)}}
		changes := fileChanges(before, now, differOf(before, now))
		localFileDiffer{differOf(before, now), before, now, all, func(node, path string) (string, error) {
			if content, up := c.nodes[node]; up && path == bootstrap.StagingDir+"/run/a" {
				return content, nil
			}
			return "", errors.New("no answer")
		}}.addTo(changes)
		if got := planText(changes); !strings.Contains(got, c.want) || strings.Contains(got, "hush") || c.want == secretNotShown && strings.Contains(got, "level") {
			t.Errorf("%s: want %q in\n%s", name, c.want, got)
		}
	}
}
