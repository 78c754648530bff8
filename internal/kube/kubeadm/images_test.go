package kubeadm

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

func TestImagesHaveKubeadmsTagsOrAreLeftOut(t *testing.T) {
	for version, want := range map[string][]string{
		"1.33.4":  {"registry.k8s.io/coredns/coredns:v1.12.0", "registry.k8s.io/pause:3.10"},
		"1.35.12": {"registry.k8s.io/coredns/coredns:v1.13.1", "registry.k8s.io/pause:3.10.1"},
		"1.37.3":  {"registry.k8s.io/coredns/coredns:v1.14.6", "registry.k8s.io/pause:3.10.2"},
		"1.99.0":  nil,
	} {
		got := slices.DeleteFunc(Images(clusterOfRelease(t, "version: "+version)), func(image string) bool {
			return !strings.Contains(image, "pause") && !strings.Contains(image, "coredns")
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q", version, got)
		}
	}
}

// clusterOfRelease resolves a file with those further lines, as a create does.
func clusterOfRelease(t *testing.T, lines string) *spec.Cluster {
	t.Helper()
	file, err := clusterfile.Parse("file", strings.NewReader("name: a\nimage: debian\nflavor: b\n"+lines))
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := clusterfile.ResolveNew(nil, file)
	if err != nil {
		t.Fatal(err)
	}
	return resolved.Cluster
}

func TestBothPauseImagesAreListed(t *testing.T) {
	own := spec.Settings{"plugins": object{
		"io.containerd.grpc.v1.cri":   object{"sandbox_image": "own.test/pause:1"},
		"io.containerd.cri.v1.images": object{"pinned_images": object{"sandbox": "own.test/pause:2"}},
	}}
	for _, c := range []struct {
		version, containerd string
		settings            spec.Settings
		want                []string
	}{
		{"1.34.3", "2.3.8", nil, []string{"registry.k8s.io/pause:3.10.1"}},
		{"1.33.4", "2.3.8", nil, []string{"registry.k8s.io/pause:3.10", "registry.k8s.io/pause:3.10.1"}},
		{"1.34.3", "1.6.20", own, []string{"registry.k8s.io/pause:3.10.1", "own.test/pause:1"}},
		{"1.34.3", "2.3.8", own, []string{"registry.k8s.io/pause:3.10.1", "own.test/pause:2"}},
	} {
		cluster := spec.Defaults()
		cluster.Components.Pause.Version = "3.10.1"
		cluster.Version, cluster.Components.Containerd.Version, cluster.Containerd = c.version, c.containerd, c.settings
		if got := slices.DeleteFunc(Images(cluster), func(image string) bool { return !strings.Contains(image, "pause") }); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
