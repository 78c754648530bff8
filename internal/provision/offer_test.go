package provision

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
)

func TestTheOfferPutsTheLikeliestImageFirst(t *testing.T) {
	stock := func(id, name string, properties map[string]any) images.Image {
		return images.Image{ID: id, Name: name, Status: images.ImageStatusActive, Visibility: images.ImageVisibilityPublic, Properties: properties}
	}
	var got []string
	for _, image := range describeOffer(offer{images: []images.Image{
		stock("a", "noble", map[string]any{"os_distro": "Ubuntu", "os_version": "24.04"}),
		stock("b", "twin", nil),
		stock("c", "twin", nil),
		{ID: "d", Name: "debian-14", Status: images.ImageStatusQueued},
		{ID: "e", Name: "debian-13-snapshot", Status: images.ImageStatusActive},
		stock("f", "debian-13-arm", map[string]any{"architecture": "aarch64"}),
		stock("g", "debian-13-power", map[string]any{"architecture": "ppc64le"}),
		stock("h", "debian-9", nil),
		stock("i", "Debian 12", nil),
	}}).Images {
		got = append(got, fmt.Sprintf("%s|%s %s|%s", image.Ref, image.OS, image.Version, image.Unfit))
	}
	want := []string{
		"Debian 12|debian 12|", "debian-9|debian 9|", "debian-13-snapshot|debian 13|", "debian-13-arm|debian 13|", "b| |", "c| |",
		"noble|ubuntu 24.04|unsupported", "debian-13-power|debian 13|unsupported CPU", "debian-14|debian 14|not active",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFlavorMustSuitTheImage(t *testing.T) {
	small := Flavor{VCPUs: 1, RAM: 1024, Disk: 10}
	got := []string{small.Unfit(Image{}, false), small.Unfit(Image{}, true), small.Unfit(Image{MinDisk: 11}, false)}
	if diff := cmp.Diff([]string{"", "too small", "too small for the image"}, got); diff != "" {
		t.Error(diff)
	}
}
