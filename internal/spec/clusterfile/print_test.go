package clusterfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"example.com/kcl/internal/spec"
)

const siteDefaults = `
image: site-image
zones: [a, b]
labels: {site: "1"}
access: {allowedCIDRs: [192.0.2.0/24]}
addons: {cinderCSI: false, cloudConfig: {Global: {auth-url: "https://keystone.example/v3"}}}
kubelet: {maxPods: 50, evictionHard: {nodefs.available: "0%"}}
`

// printsAsItIs demands that both forms of a printed file give the same cluster, also once that has been saved.
func printsAsItIs(t interface{ Fatalf(string, ...any) }, r *Resolved) {
	var saved [2]*spec.Cluster
	data, err := json.Marshal([]*spec.Cluster{r.Defaults, r.Cluster})
	if err != nil || json.Unmarshal(data, &saved) != nil {
		t.Fatalf("it cannot be saved: %v", err)
	}
	short := Shortest(saved[0], saved[1])
	for _, form := range []func() ([]byte, error){short.YAML, short.MarshalJSON} {
		printed, err := form()
		if err != nil {
			t.Fatalf("%v", err)
		}
		doc, err := Parse("printed", strings.NewReader(string(printed)))
		if err != nil {
			t.Fatalf("%v in\n%s", err, printed)
		}
		again, err := Resolve(saved[0], nil, doc)
		if err != nil {
			t.Fatalf("%v in\n%s", err, printed)
		}
		if changes := Changes(saved[1], again.Cluster); len(changes)+len(Diff(saved[1], again.Cluster)) > 0 {
			t.Fatalf("%q and %v differ in\n%s", changes, Diff(saved[1], again.Cluster), printed)
		}
	}
}

func TestAPrintedFileLeavesOutWhatTheDefaultsSay(t *testing.T) {
	const head = "apiVersion: kcl/v1\nkind: Cluster\nname: demo\n"
	for _, rest := range []string{
		"flavor: f\n",
		"engine: swarm\nflavor: f\n",
		"flavor: f\naddons:\n  storageClasses:\n    - name: fast\n      type: ssd\n      default: true\n",
		"image: other\nflavor: f\nzones: []\nworkers: []\naddons:\n  cinderCSI: true\n",
		"flavor: f\nworkers:\n  - name: idle\n    count: 0\n    labels:\n      a: \"\"\nlabels:\n  own: \"no\"\nkubelet:\n  evictionHard:\n    imagefs.available: 1%\n",
		"flavor: f\nfiles:\n  - path: /etc/a\n    content: |\n      one\n      two\n  - path: /etc/b\n    from: b\n    mode: \"0640\"\npreBootstrap:\n  - date\n",
	} {
		r := resolve(t, head+rest, document(t, "site", siteDefaults))
		if got, err := Shortest(r.Defaults, r.Cluster).YAML(); err != nil || string(got) != head+rest {
			t.Errorf("%v\n%s", err, cmp.Diff(head+rest, string(got)))
		}
		printsAsItIs(t, r)
	}
}

func TestAPrintedFileChangesNothingWhateverItsText(t *testing.T) {
	pieces := []string{
		"\n", "\n\n", "\r", "\t", " ", "  ", "a", "#", ": ", "- ", "'", `"`, `\`, "~", "null", "no", "true", "1.30", "0640", "0x1f", "1e3", ".inf", "2001-01-01", "<<", "=",
		"!", "!!str", "*a", "&a", "|", ">", "---", "...", "{", "[", ",", "%", "@", "```", "\x00", "\x1b", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff", "é", "😀",
	}
	awkward := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5), func(parts []string) string { return strings.Join(parts, "") })
	site := document(t, "site", siteDefaults)
	rapid.Check(t, func(t *rapid.T) {
		type object = map[string]any
		text := func() string { return awkward.Draw(t, "text") }
		file := object{
			"name": "demo", "flavor": "f" + text() + "f", "preBootstrap": []any{text() + "a", object{"run": "a" + text(), "timeout": "1m"}},
			"workers": []any{object{"name": "a", "files": []any{object{"path": "/etc/a", "content": text(), "secret": rapid.Bool().Draw(t, "secret")}}}},
		}
		if rapid.Bool().Draw(t, "swarm") {
			file["engine"], file["labels"] = spec.EngineSwarm, object{"k" + text(): text()}
		} else {
			file["kubelet"] = object{"evictionHard": object{text(): text()}, "logging": object{}}
			file["containerd"] = object{"plugins": object{"a": []any{text(), rapid.Float64().Draw(t, "number"), object{text(): []any{}}}}}
		}
		data, _ := json.Marshal(file)
		doc, err := Parse("c.json", bytes.NewReader(escapeForYAML(data)))
		if err != nil {
			t.Fatal(err)
		}
		r, err := Resolve(spec.Defaults(), []Document{site}, doc)
		if err != nil {
			t.Skip(err)
		}
		printsAsItIs(t, r)
	})
}

func TestKeptTextComesBackOnlyToWhereItIsSafe(t *testing.T) {
	saved := resolve(t, minimal+"files: [{path: /a, content: hunter1, secret: true}]\npreBootstrap: [date]\n"+
		"workers: [{name: w, files: [{path: /a, content: hunter2, secret: true}, {path: /b, content: hunter3, secret: true}],"+
		" units: [{name: u.service, dropIns: [{name: d.conf, content: hunter4}]}]}]")
	kept, hides := HideSecretFiles(saved.Cluster, []string{"workers[0].units[0].dropIns[0]"})
	printed, err := Shortest(saved.Defaults, kept).YAML()
	if err != nil || !hides || strings.Contains(string(printed), "hunter") {
		t.Fatalf("%v in\n%s", err, printed)
	}
	again := resolve(t, string(printed))
	if err := again.RestoreSecrets(saved.Cluster, "key"); err != nil || len(Diff(saved.Cluster, again.Cluster))+len(Changes(saved.Cluster, again.Cluster)) > 0 {
		t.Errorf("%v, %v", err, Diff(saved.Cluster, again.Cluster))
	}
	for file, fits := range map[string]bool{"/b, secret: true": true, "/b": false, "/a, secret: true": false, "/c, secret: true": false} {
		r := resolve(t, minimal+fmt.Sprintf("workers: [{name: new, files: [{content: %q, path: %s}]}]", spec.Placeholder, file))
		if err := r.RestoreSecrets(saved.Cluster, "key"); (err == nil) != fits {
			t.Errorf("%s in a new pool gives %v", file, err)
		}
	}
	if fresh := resolve(t, string(printed)); fresh.RestoreSecrets(fresh.Cluster, "key") == nil {
		t.Error("a new cluster took the stand-in for its secret")
	}
}

func TestAPoolWithNoZonesInheritsNoneWhenSavedOrPrinted(t *testing.T) {
	r := resolve(t, minimal+"zones: [x]\ncontrolPlane: {zones: []}\nworkers: [{name: a, count: 1, zones: []}, {name: b, count: 1}]")
	text, err := Shortest(r.Defaults, r.Cluster).YAML()
	if err != nil {
		t.Fatal(err)
	}
	var saved spec.Cluster
	if encoded, err := json.Marshal(r.Cluster); err != nil || json.Unmarshal(encoded, &saved) != nil {
		t.Fatalf("the cluster does not come back from %s: %v", encoded, err)
	}
	lost := resolve(t, minimal+"zones: [x]\nworkers: [{name: a, count: 1}, {name: b, count: 1}]")
	if changes := Changes(lost.Cluster, r.Cluster); len(changes) > 0 {
		t.Errorf("a state that has lost the empty lists differs in %q", changes)
	}
	for name, c := range map[string]*spec.Cluster{"read": r.Cluster, "saved": &saved, "printed": resolve(t, string(text)).Cluster} {
		if n := c.Nodes(); n[0].Zone != "" || n[1].Zone != "" || n[2].Zone != "x" {
			t.Errorf("%s: the zones are %q, %q and %q", name, n[0].Zone, n[1].Zone, n[2].Zone)
		}
	}
}
