package preflight

import (
	"fmt"
	"slices"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// refuseVolumeChanges refuses the changes that a volume which exists cannot follow.
func (f *findings) refuseVolumeChanges(store *state.Store) {
	const rename = "Restore the previous value. For an empty volume in place of this one, give it another name."
	pools, reported := f.file.Pools(), map[string]bool{}
	for _, n := range inventory.Nodes(store) {
		i := slices.IndexFunc(pools, func(p spec.Pool) bool { return p.Name == n.Pool })
		if i < 0 {
			continue
		}
		for _, v := range pools[i].Volumes {
			has, exists := n.Record().Resources.Volumes[v.Name]
			otherType := slices.ContainsFunc(n.Volumes, func(old spec.Volume) bool { return old.Name == v.Name && old.Type != v.Type })
			var cause string
			switch {
			case !exists, has.System && v.IsSystem() && n.Build.SystemVolumes != pools[i].SystemLayout():
				// The node is replaced, and its successor gets a new volume.
			case has.Size > v.Size:
				cause = fmt.Sprintf("has %d GB, and cannot shrink", has.Size)
			case has.System != v.IsSystem():
				cause = "cannot change between holding user data and holding a component's data"
			case has.Raw != (v.Mount == ""):
				cause = "cannot change between raw and mounted, since nothing shows whether a raw disk holds data"
			case otherType:
				cause = "exists with another type"
			}
			if key := n.Pool + "/" + v.Name; cause != "" && !reported[key] {
				reported[key] = true
				f.refuse(f.file.FieldOf(n.Pool, "volumes"), "volume "+v.Name+" of "+n.Name+" "+cause, rename)
			}
		}
	}
}
