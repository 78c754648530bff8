package choose

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
)

func TestTheOfferPutsTheLikeliestImageFirst(t *testing.T) {
	public := func(id, name string, properties map[string]any) images.Image {
		return images.Image{ID: id, Name: name, Status: images.ImageStatusActive, DiskFormat: "raw", SizeBytes: 1 << 30, Visibility: images.ImageVisibilityPublic, Properties: properties}
	}
	var got []string
	for _, image := range describeOffer(catalog{images: []images.Image{
		public("a", "noble", map[string]any{"os_distro": "Ubuntu", "os_version": "24.04"}),
		public("k", "stream", map[string]any{"os_distro": "centos", "os_version": "9"}),
		public("b", "twin", nil),
		public("c", "twin", nil),
		{ID: "d", Name: "debian-14", Status: images.ImageStatusQueued},
		{ID: "e", Name: "debian-13-snapshot", Status: images.ImageStatusActive, DiskFormat: "raw", SizeBytes: 1 << 30},
		public("f", "debian-13-arm", map[string]any{"architecture": "aarch64"}),
		public("g", "debian-13-power", map[string]any{"architecture": "ppc64le"}),
		public("h", "debian-9", nil),
		public("i", "Debian 12", nil),
		{ID: "j", Name: "debian-12-page", Status: images.ImageStatusActive, DiskFormat: "qcow2", SizeBytes: 500},
	}}, "").Images {
		got = append(got, fmt.Sprintf("%s|%s %s|%s", image.Ref, image.OS, image.Version, image.Unfit))
	}
	want := []string{
		"Debian 12|debian 12|", "noble|ubuntu 24.04|", "stream|centos-stream 9|",
		"debian-13-snapshot|debian 13|", "debian-13-arm|debian 13|", "b| |", "c| |",
		"debian-9|debian 9|too old", "debian-14|debian 14|not active", "debian-12-page|debian 12|not a disk",
		"debian-13-power|debian 13|unsupported CPU",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFlavorMustSuitTheImage(t *testing.T) {
	small := Flavor{VCPUs: 1, RAM: 1024, Disk: 10}
	diskless, plain := Flavor{VCPUs: 2, RAM: 4096}, Offer{}
	got := []string{
		plain.Unfit(small, Image{}, false), plain.Unfit(small, Image{}, true), plain.Unfit(small, Image{MinDisk: 11}, false),
		plain.Unfit(diskless, Image{}, true), Offer{Volumes: true}.Unfit(diskless, Image{MinDisk: 11}, true),
	}
	if diff := cmp.Diff([]string{"", "too small", "too small for the image", "no disk", ""}, got); diff != "" {
		t.Error(diff)
	}
}
