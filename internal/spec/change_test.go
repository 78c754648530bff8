package spec

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
)

// eachKey visits every key that needs a rule of its own. A tag on a section covers all of its keys, unless one of them has a tag.
func eachKey(section reflect.Type, parent string, visit func(field string, f reflect.StructField)) {
	isTagged := func(f reflect.StructField) bool { return f.Tag.Get("change") != "" }
	for _, f := range Fields(section) {
		inner := f.Type
		if inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		split := inner.Kind() == reflect.Struct && slices.ContainsFunc(Fields(inner), isTagged)
		if split {
			eachKey(inner, parent+KeyOf(f)+".", visit)
		}
		if !split || f.Type.Kind() == reflect.Slice {
			visit(parent+KeyOf(f), f)
		}
	}
}

func TestEveryKeyDeclaresWhenItMayChange(t *testing.T) {
	eachKey(reflect.TypeFor[Cluster](), "", func(field string, f reflect.StructField) {
		if !slices.Contains([]Policy{Never, Live, Rolling, RollingControlPlane, Replace}, Policy(f.Tag.Get("change"))) {
			t.Errorf("%s needs a `change` tag with one of the policies in change.go", field)
		}
		if FreezePoints()[FreezePoint(f.Tag.Get("until"))] == "" {
			t.Errorf("%s needs an `until` tag with one of the milestones in change.go", field)
		}
		if rule := RuleFor(field); rule.Policy == Never && rule.Reason == "" {
			t.Errorf("%s needs a `because` tag that says why it can never change", field)
		}
	})
}

func TestARuleComesFromTheNearestTag(t *testing.T) {
	for field, want := range map[string]Rule{
		"workers":                               {Policy: Live, Until: UntilServer},
		"workers[2].bootVolume.size":            {Policy: Replace, Until: UntilServer},
		"controlPlane.taints":                   {Policy: Live, Until: UntilRegistration},
		"kubelet.evictionHard.nodefs.available": {Policy: Rolling, Until: UntilVerified},
		"components.etcd.url":                   {Policy: Rolling, Until: UntilVerified},
		"components.etcd.version":               {Policy: Rolling, Until: UntilEtcdData},
		"flannel.backend":                       {Policy: Never, Until: UntilPodRoutes, Reason: "every pod has an address from it"},
	} {
		if got := RuleFor(field); got != want {
			t.Errorf("%s has the rule %+v, want %+v", field, got, want)
		}
	}
}

func TestSoftwareHasAFieldForEveryRollingKey(t *testing.T) {
	for _, key := range rollingKeys() {
		f := reflect.TypeFor[Cluster]().FieldByIndex(key.cluster)
		if key.software == nil || reflect.TypeFor[Software]().FieldByIndex(key.software).Type != f.Type {
			t.Errorf("Software needs the field %s %s, with omitzero", f.Name, f.Type)
		}
	}
}

// fullCluster sets a key in every part of Software, and each key of those sections that is not part of it.
func fullCluster(t *testing.T) *Cluster {
	t.Helper()
	var c Cluster
	if err := json.Unmarshal([]byte(`{"name": "demo", "version": "1.34.1", "network": {"ntp": ["t"]}, "api": {"extraSANs": ["s"], "extraArgs": {"v": "2"}},
		"mirrors": {"files": "f"}, "proxy": {"url": "p"}, "kubelet": {"a": 1}, "containerd": {"b": 1}, "kubeadm": {"c": 1}, "kubeProxy": {"d": 1},
		"security": {"audit": true, "harden": true}, "reliability": {"spreadDNS": true, "maintainEtcd": true},
		"components": {"etcd": {"version": "3.6.1"}, "kubectl": {"url": "k"}, "coredns": {"version": "1"}, "verify": {"image": "i"},
		"cloudProvider": {"version": "2"}, "kubeRouter": {"version": "3"}, "metricsServer": {"version": "4"}}}`), &c); err != nil {
		t.Fatal(err)
	}
	return &c
}

// States hold the digest of this JSON. If it changed, every existing cluster would report an unfinished update.
func TestTheStoredFormOfSoftwareIsStable(t *testing.T) {
	const want = `{"version":"1.34.1","components":{"containerd":{"version":""},"runc":{"version":""},"cni":{"version":""},"etcd":{"version":"3.6.1"},` +
		`"flannel":{"version":""},"kubeadm":{},"kubelet":{},"kubectl":{"url":"k"},"coredns":{"version":"1"},"pause":{},"verify":{"image":""}},` +
		`"mirrors":{"files":"f"},"proxy":{"url":"p"},"ntp":["t"],"kubelet":{"a":1},"containerd":{"b":1},"kubeadm":{"c":1},"kubeProxy":{"d":1},` +
		`"extraArgs":{"v":"2"},"security":{"audit":true,"harden":true},"reliability":{"maintainEtcd":true}}`
	c := fullCluster(t)
	if got, err := json.Marshal(c.Software()); err != nil || string(got) != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
	if back := c.WithSoftware(Software{}).WithSoftware(c.Software()); !reflect.DeepEqual(back, c) {
		t.Errorf("the cluster comes back as %+v", back)
	}
}

func TestWorkersIgnoreWhatOnlyTheControlPlaneReads(t *testing.T) {
	full := fullCluster(t).Software()
	reduced := full
	reduced.Kubeadm, reduced.KubeProxy, reduced.ExtraArgs = nil, nil, nil
	reduced.Components.CoreDNS, reduced.Components.Kubectl = Tag{}, Source{}
	reduced.Security.Audit, reduced.Reliability.MaintainEtcd = false, false
	if !full.Same(reduced, "default") || full.Same(reduced, ControlPlanePool) {
		t.Error("these keys must update the control plane, and no worker")
	}
	if reduced.Security.Harden = false; full.Same(reduced, "default") {
		t.Error("security.harden must update workers")
	}
}

func TestTagsYieldsEachImageTagInPlace(t *testing.T) {
	var c Components
	for key, tag := range c.Tags() {
		tag.Version = key
	}
	if c.CoreDNS.Version != "coredns" || c.Pause.Version != "pause" || c.MetricsServer.Version != "metricsServer" || c.Etcd.Version != "" {
		t.Errorf("got %+v", c)
	}
}
