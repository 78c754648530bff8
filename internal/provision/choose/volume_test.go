package choose

import (
	"reflect"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestVolumesArePinnedOnlyWhereZonesDoNotCorrespond(t *testing.T) {
	for _, c := range []struct {
		cinder, nova, pool string
		want               VolumeZones
	}{
		{"nova", "nova", "", VolumeZones{}},
		{"nova", "", "", VolumeZones{Pinned: "nova"}},
		{"nova", "nova gpu", "", VolumeZones{Pinned: "nova"}},
		{"ceph nova", "az1 az2", "", VolumeZones{Pinned: "nova"}},
		{"slow fast", "az1 az2", "", VolumeZones{Pinned: "fast"}},
		{"az1 az2", "az1 az2 gpu", "", VolumeZones{Lacking: []string{"gpu"}, Usable: []string{"az1", "az2"}}},
		{"az1 az2", "az1 az2 gpu", "az2", VolumeZones{}},
		{"az1 az2", "az1 az2 gpu", "gpu", VolumeZones{Lacking: []string{"gpu"}, Usable: []string{"az1", "az2"}}},
	} {
		pools := []spec.Pool{{Count: 1, Machine: spec.Machine{Zones: strings.Fields(c.pool)}}}
		if got := volumeZones(strings.Fields(c.cinder), strings.Fields(c.nova), pools); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
