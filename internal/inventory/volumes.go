package inventory

import (
	"maps"
	"slices"

	"example.com/kcl/internal/spec"
)

// VolumeName is the name in Cinder of one of the node's data volumes.
func (n Node) VolumeName(volume string) string { return n.Server + "-" + volume }

// UserVolumes names the volumes that the node has, and that hold users' data.
func (n Node) UserVolumes() []string {
	recorded := n.Record().Resources.Volumes
	return slices.DeleteFunc(slices.Sorted(maps.Keys(recorded)), func(name string) bool { return recorded[name].System })
}

// FormerVolumes names those of the UserVolumes that are no longer in the cluster file.
func (n Node) FormerVolumes() []string {
	return slices.DeleteFunc(n.UserVolumes(), func(name string) bool {
		return slices.ContainsFunc(n.Volumes, func(v spec.Volume) bool { return v.Name == name })
	})
}
