package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestEverySupportedMinorHasKubeadmsTags(t *testing.T) {
	supported := 0
	for minor := range 100 {
		version := fmt.Sprintf("1.%d.2", minor)
		file, err := spec.Parse("file", strings.NewReader("name: a\nimage: debian\nflavor: b\nversion: "+version))
		if err == nil {
			_, err = spec.Resolve(spec.Defaults(), nil, file)
		}
		if err != nil {
			continue
		}
		supported++
		if coreDNS, pause := kubeadmTags(version); coreDNS == "" || pause == "" {
			t.Errorf("kubeadmTags lacks %s; ask its `kubeadm config images list`", version)
		}
	}
	if supported == 0 {
		t.Fatal("no version was accepted")
	}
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
		cluster.Version, cluster.Components.Containerd.Version, cluster.Containerd = c.version, c.containerd, c.settings
		if got := slices.DeleteFunc(Images(cluster), func(image string) bool { return !strings.Contains(image, "pause") }); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
