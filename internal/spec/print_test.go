package spec

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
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
	var saved [2]*Cluster
	data, err := json.Marshal([]*Cluster{r.Defaults, r.Cluster})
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
		if changes, err := Changes(saved[1], again.Cluster); err != nil || len(changes)+len(Diff(saved[1], again.Cluster)) > 0 {
			t.Fatalf("%q and %v differ (%v) in\n%s", changes, Diff(saved[1], again.Cluster), err, printed)
		}
	}
}

func TestAPrintedFileLeavesOutWhatTheDefaultsSay(t *testing.T) {
	const head = "apiVersion: kcl/v1\nkind: Cluster\nname: demo\n"
	for _, rest := range []string{
		"flavor: f\n",
		"engine: swarm\nflavor: f\n",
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
			file["engine"], file["labels"] = EngineSwarm, object{"k" + text(): text()}
		} else {
			file["kubelet"] = object{"evictionHard": object{text(): text()}, "logging": object{}}
			file["containerd"] = object{"plugins": object{"a": []any{text(), rapid.Float64().Draw(t, "number"), object{text(): []any{}}}}}
		}
		data, _ := json.Marshal(file)
		doc, err := Parse("c.json", strings.NewReader(string(data)))
		if err != nil {
			t.Fatal(err)
		}
		r, err := Resolve(Defaults(), []Document{site}, doc)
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
	kept, hides := saved.Keeping([]string{"workers[0].units[0].dropIns[0]"})
	printed, err := Shortest(saved.Defaults, kept).YAML()
	if err != nil || !hides || strings.Contains(string(printed), "hunter") {
		t.Fatalf("%v in\n%s", err, printed)
	}
	again := resolve(t, string(printed))
	if err := again.Recall(saved.Cluster); err != nil || len(Diff(saved.Cluster, again.Cluster))+len(CustomChanges(saved.Cluster, again.Cluster)) > 0 {
		t.Errorf("%v, %v", err, Diff(saved.Cluster, again.Cluster))
	}
	for file, fits := range map[string]bool{"/b, secret: true": true, "/b": false, "/a, secret: true": false, "/c, secret: true": false} {
		r := resolve(t, minimal+fmt.Sprintf("workers: [{name: new, files: [{content: %q, path: %s}]}]", Kept, file))
		if err := r.Recall(saved.Cluster); (err == nil) != fits {
			t.Errorf("%s in a new pool gives %v", file, err)
		}
	}
	if fresh := resolve(t, string(printed)); fresh.Recall(fresh.Cluster) == nil {
		t.Error("a new cluster took the stand-in for its secret")
	}
}

func TestAPoolWithNoZonesInheritsNoneWhenSavedOrPrinted(t *testing.T) {
	r := resolve(t, minimal+"zones: [x]\ncontrolPlane: {zones: []}\nworkers: [{name: a, count: 1, zones: []}, {name: b, count: 1}]")
	text, err := Shortest(r.Defaults, r.Cluster).YAML()
	if err != nil {
		t.Fatal(err)
	}
	var saved Cluster
	if encoded, err := json.Marshal(r.Cluster); err != nil || json.Unmarshal(encoded, &saved) != nil {
		t.Fatalf("the cluster does not come back from %s: %v", encoded, err)
	}
	if changes, err := Changes(new(withoutEmptyZones(saved)), r.Cluster); err != nil || len(changes) > 0 {
		t.Errorf("a state that has lost the empty lists differs in %q (%v)", changes, err)
	}
	for name, c := range map[string]*Cluster{"read": r.Cluster, "saved": &saved, "printed": resolve(t, string(text)).Cluster} {
		if n := c.Nodes(); n[0].Zone != "" || n[1].Zone != "" || n[2].Zone != "x" {
			t.Errorf("%s: the zones are %q, %q and %q", name, n[0].Zone, n[1].Zone, n[2].Zone)
		}
	}
}
