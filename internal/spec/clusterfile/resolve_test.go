package clusterfile

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

const minimal = "name: demo\nimage: debian-12\nflavor: m1.medium\n"

func document(t *testing.T, name, text string) Document {
	t.Helper()
	doc, err := Parse(name, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func resolve(t *testing.T, text string, defaults ...Document) *Resolved {
	t.Helper()
	r, err := Resolve(spec.Defaults(), defaults, document(t, "c.yaml", text))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func problems(t *testing.T, text string, defaults ...Document) Problems {
	t.Helper()
	_, err := Resolve(spec.Defaults(), defaults, document(t, "c.yaml", text))
	var found Problems
	if !errors.As(err, &found) || !failure.Is(err, failure.BadInput) {
		t.Fatalf("%q was not refused as bad input: %v", text, err)
	}
	return found
}

func TestNodesAreNumberedControlPlaneFirstAndInheritTheirMachine(t *testing.T) {
	r := resolve(t, minimal+"workers: [{name: big, count: 1, flavor: m1.large}, {name: idle, count: 0}]")
	want := []spec.Node{
		{Name: "node-0", Server: "demo-node-0", Pool: "control-plane", ControlPlane: true, Machine: spec.Machine{Image: "debian-12", Flavor: "m1.medium"}},
		{Name: "node-1", Server: "demo-node-1", Pool: "big", Machine: spec.Machine{Image: "debian-12", Flavor: "m1.large"}},
	}
	if diff := cmp.Diff(want, r.Nodes()); diff != "" {
		t.Error(diff)
	}
}

func TestAllMistakesAreReportedAtOnceWithTheirPlaces(t *testing.T) {
	got := problems(t, "name: my.cluster\nimage: x\nflavour: y\nversion: 1.30\nworkers:\n  - count: two\n").Error()
	for _, want := range []string{
		`c.yaml:1:7: name: "my.cluster" cannot be part of a host name`,
		`c.yaml:3:1: flavour: unknown key. Did you mean "flavor"?`,
		`c.yaml:4:10: version: this release does not support Kubernetes 1.30`,
		`c.yaml:6:12: workers[0].count: "two" is not a whole number`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("missing %q in:\n%s", want, got)
		}
	}
}

func TestEachMistakeGivesOneProblemAtItsField(t *testing.T) {
	for text, field := range map[string]string{
		"engine: nomad":                   "engine",
		"os: plan9":                       "os",
		"workers: [{os: plan9}]":          "workers[0].os",
		"identity: {mode: magic}":         "identity.mode",
		"identity: {mode: trust}":         "identity.mode",
		"identity: {trusteeAdmin: a}":     "identity.trusteeAdmin",
		"flannel: {backend: udp}":         "flannel.backend",
		"flannel: {etcdPrefix: ''}":       "flannel.etcdPrefix",
		"flannel: {etcdPrefix: /a/../b}":  "flannel.etcdPrefix",
		"flannel: {network: 10.0.0.0/16}": "flannel.network",
		"flannel: {subnetLen: 17}":        "flannel.subnetLen",
		"network: {subnet: 10.0.0.5/24}":  "network.subnet",
		"network: {subnet: 10.0.0.0/29}":  "network.subnet",
		"network: {dns: 1.1.1.1}":         "network.dns",
		"access: {allowedCIDRs: []}":      "access.allowedCIDRs",
		"workers: 3":                      "workers",
		"workers: [{count: 2000}]":        "workers[0].count",
		"workers: [{name: a}, {name: a}]": "workers[1].name",
		"version: 1.29.0":                 "version",
		"files: [{path: /sys/x}]":         "files[0].path",
		"files: [{path: /etc/hosts}]":     "files[0].path",
		"files: [{path: /x, mode: 999}]":  "files[0].mode",
		"kubeadm: {etcd: {}}":             "kubeadm.etcd",
		"mirrors: {files: 'http://m'}":    "mirrors.files",
		"mirrors: {ca: ca.pem}":           "mirrors.ca",

		"antiAffinity: hard":                            "antiAffinity",
		"zones: [a, a]":                                 "zones[1]",
		"workers: [{bootVolume: {size: -1}}]":           "workers[0].bootVolume.size",
		"network: {additional: ['']}":                   "network.additional[0]",
		"network: {dns: [10.96.0.10]}":                  "network.dns[0]",
		"network: {ntp: ['a b']}":                       "network.ntp[0]",
		"access: {sshKeys: [~/.ssh/id.pub]}":            "access.sshKeys[0]",
		"access: {bastion: {user: me}}":                 "access.bastion.host",
		"access: {bastion: {user: u}}":                  "access.bastion.host",
		"access: {bastion: {host: me@h, user: me}}":     "access.bastion.host",
		"proxy: {url: 'http://u:hunter2@host'}":         "proxy.url",
		"proxy: {url: 'host:3128'}":                     "proxy.url",
		"proxy: {url: 'http://h', noProxy: ['a,b']}":    "proxy.noProxy[0]",
		"flannel: {etcdPrefix: /registry/flannel}":      "flannel.etcdPrefix",
		"mirrors: {registry: 'https://u:hunter2@host'}": "mirrors.registry",
		"components: {etcd: {version: 3.4.23}}":         "components.etcd.version",
		"components: {runc: {sha256: abc}}":             "components.runc.sha256",
	} {
		got := problems(t, minimal+text)
		if len(got) != 1 || got[0].Field != field || got[0].Line != 4 || got[0].Fix == "" || strings.Contains(got.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestCloudAddonsWithoutACredentialAreAnError(t *testing.T) {
	resolve(t, minimal+"identity: {mode: none}")
	got := problems(t, minimal+"identity: {mode: none}\naddons: {cloudController: true, cinderCSI: yes}")
	if len(got) != 2 || !strings.Contains(got[0].Cause, "needs a cloud credential") {
		t.Errorf("got %v", got)
	}
	if warnings := resolve(t, minimal+"addons: {cloudController: true}").Warnings; len(warnings) != 0 {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestTypingHabitsChangeNothing(t *testing.T) {
	typed := resolve(t, "name: ' demo '\nkind: cluster\nimage: debian-12\nflavor: m1.medium\nengine: Kubernetes\nversion: v"+spec.Defaults().Version+"\n"+
		"controlPlane: {count: '1'}\nflannel: {backend: VXLAN, etcdPrefix: /coreos.com/network/}\nnetwork: {}\n")
	if changes := Changes(resolve(t, minimal).Cluster, typed.Cluster); changes != nil {
		t.Errorf("changes %v", changes)
	}
}

func TestFileOverridesSiteDefaultsFieldByField(t *testing.T) {
	site := document(t, "clouds.yaml", "image: site\nflavor: site\nkubelet: {evictionHard: {a: '1', b: '2'}}")
	r := resolve(t, "name: demo\nflavor: mine\nkubelet: {evictionHard: {b: '3'}, maxPods: 50}", site)
	if r.Image != "site" || r.Flavor != "mine" || r.Defaults.Flavor != "site" {
		t.Errorf("image %q, flavor %q, default flavor %q", r.Image, r.Flavor, r.Defaults.Flavor)
	}
	want := spec.Settings{"evictionHard": map[string]any{"a": "1", "b": "3"}, "maxPods": int64(50)}
	if diff := cmp.Diff(want, r.Kubelet); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(spec.Settings{"evictionHard": map[string]any{"a": "1", "b": "2"}}, r.Defaults.Kubelet); diff != "" {
		t.Errorf("the file changed the defaults: %s", diff)
	}
	if got := problems(t, minimal, document(t, "clouds.yaml", "\nos: plan9")); got[0].Position.String() != "clouds.yaml:2:5" {
		t.Errorf("a site's mistake is placed at %s", got[0].Position)
	}
}

func TestSavedClusterComesBackEqualAndChangesAreNamed(t *testing.T) {
	r := resolve(t, minimal+"containerd: {oom_score: -5, plugins: {own: {ratio: 0.5}}}\nnetwork: {dns: [192.0.2.1]}\nfiles: [{path: /a, content: ' x '}]")
	data, _ := json.Marshal(r.Cluster)
	var back spec.Cluster
	if err := json.Unmarshal(data, &back); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(r.Containerd, back.Containerd); diff != "" || back.Files[0].Content != " x " {
		t.Errorf("%s, content %q", diff, back.Files[0].Content)
	}
	back.Flannel.EtcdPrefix, back.Workers = "/other", nil
	changes := Changes(r.Cluster, &back)
	if diff := cmp.Diff([]string{"flannel.etcdPrefix", "workers"}, changes); diff != "" {
		t.Error(diff)
	}
}
