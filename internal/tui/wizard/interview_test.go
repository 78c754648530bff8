package wizard

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
)

func TestSiteDefaultsAreTheDefaults(t *testing.T) {
	cloud := newFixedCloud(t)
	site := cloud.offer.Defaults
	site.Image, site.OS, site.Flavor, site.Network.External = cloud.offer.Images[1].ID, distro.Debian, "large", "lab"
	site.Workers = []spec.Pool{{Name: "cpu", Count: 3}, {Name: "gpu", Count: 1, Machine: spec.Machine{Flavor: "medium"}, Custom: spec.Custom{Taints: []string{"gpu:NoSchedule"}}}}
	site.Access.AllowedCIDRs = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	cloud.offer.Quotas = nil
	file := play(t, cloud, nil)[reviewTitle].file
	for _, want := range []string{"image: 基本", "flavor: large", "cpu\n    count: 3", "gpu\n    count: 1\n    flavor: medium", "gpu:NoSchedule", "external: lab", "[192.0.2.0/24]"} {
		if !strings.Contains(file, want) {
			t.Errorf("want %q in:\n%s", want, file)
		}
	}
	if got := (&draft{offer: cloud.offer}).withAccess(anyone).Access.AllowedCIDRs; len(got) != 1 || got[0] != "0.0.0.0/0" {
		t.Errorf("anyone does not override the site's CIDRs: %q", got)
	}
}

// zoneAnswerer takes every default but the zones'.
type zoneAnswerer struct {
	recorder
	zones string
}

func (z *zoneAnswerer) ask(ctx context.Context, q question) (string, error) {
	if !strings.Contains(q.title, "zones") {
		return z.recorder.ask(ctx, q)
	}
	_, err := q.check(z.zones)
	return z.zones, err
}

func TestZonesAreAskedForOnlyIfSomeMustBeLeftOut(t *testing.T) {
	for _, c := range []struct {
		nodes           int
		offered, answer string
		// want is in the error, or is the file's line for the zones.
		want string
	}{
		{3, "a b c d", "b,c , d", "zones: [b, c, d]"},
		{3, "a b c d", "Auto", ""},
		{3, "a b c d", "b, e", `no zone "e"`},
		{3, "a b c", "b", ""},
		{1, "a b c d", "b", ""},
	} {
		cloud, user := newFixedCloud(t), &zoneAnswerer{zones: c.answer}
		cloud.offer.Defaults.ControlPlane.Count, cloud.offer.Zones, cloud.offer.Quotas = c.nodes, strings.Fields(c.offered), nil
		_, err := newInterview(Options{Guide: cloud, Dir: t.TempDir()}, user).run(t.Context())
		got := regexp.MustCompile(`zones:.*`).FindString(user.questions[len(user.questions)-1].file)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestSaveOverwritesNothingAndHidesNoLogin(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ name, text, want string }{
		{"demo", "one", "demo.yaml"},
		{"demo", "two", "demo-2.yaml"},
		{"demo", "one", "demo.yaml"},
		{"clouds", "three", "clouds-cluster.yaml"},
	} {
		path, err := save(dir, c.name, []byte(c.text))
		if text, _ := os.ReadFile(path); err != nil || filepath.Base(path) != c.want || string(text) != c.text {
			t.Errorf("%v: got %s holding %q, and %v", c, path, text, err)
		}
	}
	if _, err := save(filepath.Join(dir, "gone"), "demo", nil); err == nil {
		t.Error("a missing directory is no error")
	}
}
