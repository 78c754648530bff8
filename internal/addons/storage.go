package addons

import (
	"cmp"
	"strconv"

	"example.com/kcl/internal/spec"
)

const zoneLabel = "topology.cinder.csi.openstack.org/zone"

// IsStorageClass reports whether an object is a StorageClass.
func IsStorageClass(o *Object) bool { return o.GetKind() == "StorageClass" }

// withStorageClasses replaces the StorageClass of a manifest with a copy for each class that the cluster has.
func withStorageClasses(objects []*Object, in Inputs) (all []*Object) {
	for _, o := range objects {
		if !IsStorageClass(o) {
			all = append(all, o)
			continue
		}
		for _, class := range in.Cluster.Addons.AllStorageClasses() {
			all = append(all, storageClass(o.DeepCopy(), class, in.Config.volumeZone, in.Config.nodeZones))
		}
	}
	return all
}

// storageClass fills in a template. pinnedZone is empty if Cinder's zones are also Nova's, and nodeZones is empty if every node can attach a volume.
func storageClass(o *Object, class spec.StorageClass, pinnedZone string, nodeZones []string) *Object {
	o.SetName(class.Name)
	o.SetAnnotations(map[string]string{"storageclass.kubernetes.io/is-default-class": strconv.FormatBool(class.Default)})
	parameters := map[string]any{}
	if class.Type != "" {
		parameters["type"] = class.Type
	}
	if zone := cmp.Or(class.Zone, pinnedZone); zone != "" {
		parameters["availability"] = zone
	}
	if len(parameters) > 0 {
		o.Object["parameters"] = parameters
	}
	if class.ReclaimPolicy != "" {
		o.Object["reclaimPolicy"] = class.ReclaimPolicy
	}
	// The pod's node is chosen before the volume exists, and must be one that can attach it.
	if class.Zone != "" && pinnedZone == "" {
		nodeZones = []string{class.Zone}
	}
	var values []any
	for _, zone := range nodeZones {
		values = append(values, zone)
	}
	if len(values) > 0 {
		o.Object["allowedTopologies"] = []any{map[string]any{"matchLabelExpressions": []any{map[string]any{"key": zoneLabel, "values": values}}}}
	}
	return o
}
