package dockerd

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestImagesAreNamedAtTheMirror(t *testing.T) {
	for _, c := range [][3]string{
		{"registry.k8s.io/e2e/busybox:1", "", "registry.k8s.io/e2e/busybox:1"},
		{"registry.k8s.io/e2e/busybox:1", "https://m.example:5000", "m.example:5000/e2e/busybox:1"},
		{"busybox:1", "https://m.example", "m.example/library/busybox:1"},
		{"docker.io/busybox@sha256:ab", "https://m.example", "m.example/library/busybox@sha256:ab"},
		{"team/busybox", "https://mirror", "mirror:443/team/busybox"},
		{"localhost/busybox", "http://mirror", "mirror:80/busybox"},
	} {
		if got := MirroredImage(c[0], c[1]); got != c[2] {
			t.Errorf("%s at %q is %s, want %s", c[0], c[1], got, c[2])
		}
	}
	if got := mirrorOptions(&spec.Cluster{Mirrors: spec.Mirrors{Registry: "http://mirror"}}); !slices.Contains(got, "--insecure-registry=mirror:80") {
		t.Errorf("a mirror without TLS gives %q", got)
	}
	if got := mirrorOptions(&spec.Cluster{Mirrors: spec.Mirrors{Registry: "https://m.example"}}); len(got) != 1 {
		t.Errorf("a mirror with TLS gives %q", got)
	}
}

func TestPoolsAreTheHalvesOfTheServiceCIDR(t *testing.T) {
	for services, want := range map[string]string{"10.96.0.0/12": "10.96.0.0/13 10.104.0.0/13", "192.168.16.0/20": "192.168.16.0/21 192.168.24.0/21"} {
		if got := fmt.Sprint(AddressPools(netip.MustParsePrefix(services))); got != want {
			t.Errorf("%s gives %s", services, got)
		}
	}
}
