package clusterfile

import (
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestMinorReleaseMeansItsNewestKnownPatch(t *testing.T) {
	for written, want := range map[string]string{`"1.36"`: "1.36.8", "1.36": "1.36.8", "v1.35": "1.35.12", "1.36.2": "1.36.2", "1.40": "1.40.0", "1.40.3": "1.40.3"} {
		r := resolve(t, minimal+"version: "+written)
		if unknown := strings.HasPrefix(want, "1.40"); r.Version != want || unknown != (len(r.Warnings) == 1) {
			t.Errorf("%s: got %s, with the warnings %v", written, r.Version, r.Warnings)
		}
	}
	if r := resolve(t, minimal, document(t, "clouds.yaml", "version: 1.36")); r.Defaults.Version != "1.36.8" {
		t.Errorf("a site's minor release would be frozen as %s", r.Defaults.Version)
	}
}

func TestVersionsThatCannotWorkAreRefused(t *testing.T) {
	for lines, want := range map[string]string{
		"version: 1.4":     "does not support Kubernetes 1.4",
		"version: 1.32.9":  "does not support",
		"version: 1.036":   "not a version",
		"version: 1.36.08": "not a version",
		"version: 2.0":     "not a version",
		`version: ""`:      "not a version",
		"version: 1.36\ncomponents: {containerd: {version: 1.7.28}}":            "Kubernetes 1.36 needs containerd 2.0.0 or later",
		`components: {containerd: {version: 2.0.5}, pause: {version: ""}}`:      "components.pause.version",
		"components: {crictl: {version: 1.37}}":                                 "components.crictl.version",
		"components: {crictl: {version: '', url: 'https://example.org/c.tgz'}}": "components.crictl.version",
		"components: {kubeRouter: {version: 'a b'}}":                            "components.kubeRouter.version",
		"components: {metricsServer: {version: 'a b'}}":                         "components.metricsServer.version",
	} {
		if got := problems(t, minimal+lines); len(got) != 1 || !strings.Contains(got.Error(), want) {
			t.Errorf("%q: %v", lines, got)
		}
	}
	resolve(t, minimal+"version: 1.35\ncomponents: {containerd: {version: 1.7.28}, crictl: {version: ''}}")
}

func TestUpgradeTargetNeverGoesBackByItself(t *testing.T) {
	for _, c := range [][3]string{
		{"1.36", "1.34.3", "1.36.8"}, {"v1.36", "1.36.2", "1.36.8"}, {"1.36", "1.36.20", "1.36.20"}, {"1.40", "1.40.2", "1.40.2"},
		{"1.36.2", "1.36.8", "1.36.2"}, {"", "1.36.2", "1.36.2"},
	} {
		if got := UpgradeTarget(c[0], c[1]); got != c[2] {
			t.Errorf("%q from %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestNewClusterGetsAndKeepsTheComponentsOfItsRelease(t *testing.T) {
	for _, c := range []struct{ site, file, crictl, pause string }{
		{"{}", "", "1.37.0", "3.10.2"},
		{"{}", "version: 1.35", "1.35.0", "3.10.1"},
		{"version: v1.34.3", "", "1.34.0", "3.10.1"},
		{"components: {crictl: {version: 1.37.0}}", "version: 1.35", "1.37.0", "3.10.1"},
		{"{}", "version: 1.99", "1.37.0", ""},
	} {
		file := document(t, "c.yaml", minimal+c.file)
		created, err := ResolveNew([]Document{document(t, "clouds.yaml", c.site)}, file)
		if err != nil {
			t.Fatal(err)
		}
		applied, err := Resolve(created.Defaults, nil, file)
		if got := created.Components; err != nil || got.Crictl.Version != c.crictl || got.Pause.Version != c.pause || applied.Components != got {
			t.Errorf("%+v: got %+v, error %v", c, got, err)
		}
	}
}

func TestUpgradeMovesCrictlOnButDoesNotAddIt(t *testing.T) {
	today := spec.DefaultsFor("1.36.8")
	today.Components.KubeRouter.Version = "2.11.0"
	for has, want := range map[string]string{"1.35.0": "1.36.0", "": ""} {
		frozen := spec.DefaultsFor("1.35.12")
		frozen.Components.Crictl.Version, frozen.Components.KubeRouter.Version = has, "2.1.0"
		file := new(*frozen)
		FollowDefaults(file, frozen, UpgradedDefaults(frozen, "1.36.8", today))
		if got := file.Components; got.Crictl.Version != want || got.Pause.Version != "3.10.2" || got.KubeRouter.Version != "2.11.0" {
			t.Errorf("from crictl %q: %+v", has, got)
		}
	}
}
