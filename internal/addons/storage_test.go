package addons

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestStorageClassesFollowTheFileAndTheZones(t *testing.T) {
	cluster := spec.Defaults()
	cluster.Addons.StorageClasses = []spec.StorageClass{{Name: "fast", Type: "ssd", Zone: "az2", Default: true, ReclaimPolicy: spec.ReclaimRetain}}
	for pinned, want := range map[string]map[string][]string{
		"": {
			"cinder": {`is-default-class":"false"`, `"name":"cinder"},"provisioner"`},
			"fast":   {`is-default-class":"true"`, `"parameters":{"availability":"az2","type":"ssd"}`, `"reclaimPolicy":"Retain"`, `"values":["az2"]`},
		},
		"nova": {"cinder": {`"parameters":{"availability":"nova"}`}, "fast": {`{"allowVolumeExpansion":true,"apiVersion"`, `"availability":"az2"`}},
	} {
		objects, err := CinderCSI.Objects(Inputs{Cluster: cluster, Config: Config{volumeZone: pinned}})
		for _, o := range objects {
			if !IsStorageClass(o) {
				continue
			}
			text, _ := json.Marshal(o.Object)
			for _, part := range want[o.GetName()] {
				if !strings.Contains(string(text), part) {
					t.Errorf("with the pinned zone %q, %s lacks %s", pinned, text, part)
				}
			}
			delete(want, o.GetName())
		}
		if err != nil || len(want) > 0 {
			t.Errorf("%v; missing are %v", err, want)
		}
	}
}

func TestPodsWithVolumesKeepToTheZonesThatHaveStorage(t *testing.T) {
	objects, err := CinderCSI.Objects(Inputs{Cluster: spec.Defaults(), Config: Config{nodeZones: []string{"az1", "az2"}}})
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := json.Marshal(objects[slices.IndexFunc(objects, IsStorageClass)]); !strings.Contains(string(text), `"key":"`+zoneLabel+`","values":["az1","az2"]`) {
		t.Errorf("the class is %s", text)
	}
}
