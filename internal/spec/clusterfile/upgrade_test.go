package clusterfile

import (
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestSkew(t *testing.T) {
	for want, edit := range map[string]func(has *spec.Software, file *spec.Cluster){
		"":                         func(has *spec.Software, _ *spec.Cluster) { has.Version = "1.33.9" },
		" ":                        func(has *spec.Software, _ *spec.Cluster) { has.Version = "1.34.10" },
		"to 1.33 first":            func(has *spec.Software, _ *spec.Cluster) { has.Version = "1.32.0" },
		"upgrade --version 1.34.3": func(has *spec.Software, _ *spec.Cluster) { has.Version = "1.31.0" },
		"Use 1.34 or later":        func(_ *spec.Software, file *spec.Cluster) { file.Version = "1.33.4" },
		"Use 3.6 or later":         func(_ *spec.Software, file *spec.Cluster) { file.Components.Etcd.Version = "3.5.21" },
		"components.kubelet: this pins": func(has *spec.Software, file *spec.Cluster) {
			has.Version, has.Components.Kubelet.SHA256, file.Components.Kubelet.SHA256 = "1.34.1", "ab", "ab"
		},
	} {
		file := spec.Defaults()
		file.Version = "1.34.3"
		has := file.Software()
		edit(&has, file)
		problems := (&Resolved{Cluster: file}).Skew(has)
		if want = strings.TrimSpace(want); (want == "") != (len(problems) == 0) || len(problems) > 0 && !strings.Contains(problems.Error(), want) {
			t.Errorf("want %q, got %v", want, []Problem(problems))
		}
	}
}

func TestComponentsFollowAnUpgradeUnlessPinnedOrNewer(t *testing.T) {
	frozen := spec.Defaults()
	frozen.Components.Etcd.Version, frozen.Components.Flannel.Version, frozen.Components.Runc.Version = "3.6.2", "0.26.0", "1.10.0"
	file := new(*frozen)
	file.Components.Flannel.Version = "0.27.0"
	today := spec.Defaults()
	FollowDefaults(file, frozen, UpgradedDefaults(frozen, "1.34.3", today))
	if got := file.Components; got.Etcd != today.Components.Etcd || got.Flannel.Version != "0.27.0" || got.Runc.Version != "1.10.0" {
		t.Errorf("%+v", got)
	}
	if frozen.Components.Etcd.Version != "3.6.2" {
		t.Error("the frozen defaults were written to")
	}
}

func TestRebuildReachesPoolsThatHaveTheirOwnImage(t *testing.T) {
	for pool, want := range map[string]string{"": "new/f new/f new/g", "b": "old/f old/f new/g", spec.ControlPlanePool: "new/f old/f own/g"} {
		file := spec.Defaults()
		file.Image, file.Flavor, file.Workers = "old", "f", []spec.Pool{{Name: "a"}, {Name: "b", Machine: spec.Machine{Image: "own", Flavor: "g"}}}
		SetImageAndFlavor(file, pool, "new", "")
		var got []string
		for _, p := range file.Pools() {
			got = append(got, p.Image+"/"+p.Flavor)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("pool %q: %q", pool, got)
		}
	}
}
