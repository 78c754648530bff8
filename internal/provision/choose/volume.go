package choose

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumetypes"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Storage is what Cinder has to choose from.
type Storage struct {
	Zones []string      `json:"zones"`
	Types []state.Named `json:"types"`
}

// readStorage returns nil for a region that has no Cinder.
func readStorage(ctx context.Context, session *cloud.Session) (*Storage, error) {
	if session.Volume == nil {
		return nil, nil
	}
	var (
		zones []availabilityzones.AvailabilityZone
		types []volumetypes.VolumeType
	)
	err := resource.Concurrently(ctx,
		func(ctx context.Context) (err error) {
			zones, err = resource.ListUnpaged(ctx, availabilityzones.List(session.Volume), availabilityzones.ExtractAvailabilityZones)
			return err
		},
		resource.ListInto(&types, volumetypes.List(session.Volume, nil), volumetypes.ExtractVolumeTypes),
	)
	if err != nil {
		return nil, fmt.Errorf("query Cinder's capabilities: %w", err)
	}
	storage := &Storage{}
	for _, zone := range zones {
		if zone.ZoneState.Available {
			storage.Zones = append(storage.Zones, zone.ZoneName)
		}
	}
	for _, t := range types {
		storage.Types = append(storage.Types, state.Named{ID: t.ID, Name: t.Name})
	}
	return storage, nil
}

func (c machineChooser) usesVolumes() bool {
	return slices.ContainsFunc(c.file.Pools(), func(p spec.Pool) bool { return c.Pools[p.Name].VolumeSize > 0 || len(p.Volumes) > 0 })
}

func (c machineChooser) dataVolumes(storage *Storage) {
	for _, pool := range c.file.Pools() {
		for _, v := range pool.Volumes {
			field := c.file.FieldOf(pool.Name, "volumes")
			if storage == nil {
				c.report(field, failure.Refuse("Remove it.", "this region has no volume service"))
				break
			}
			c.VolumeZones = storage.Zones
			if _, err := resource.FindNamed("volume type", v.Type, storage.Types, func(n state.Named) state.Named { return n }); v.Type != "" && err != nil {
				c.report(field, err)
			}
		}
	}
}

func (c machineChooser) volumes(storage *Storage) {
	for _, pool := range c.file.Pools() {
		field := func(key string) string { return c.file.FieldOf(pool.Name, key) }
		switch {
		case c.Pools[pool.Name].VolumeSize == 0:
		case storage == nil && (pool.BootVolume.Size > 0 || pool.BootVolume.Type != ""):
			c.report(field("bootVolume"), failure.Refuse("Remove it, and use a flavor that has a disk.", "this region has no volume service"))
		case storage == nil:
			c.report(field("flavor"), failure.Refuse("Use a flavor that has a disk.", "flavor %q has no disk, and this region has no volume service", pool.Flavor))
		default:
			c.VolumeZones = storage.Zones
			if zone := pool.BootVolume.Zone; zone != "" && !slices.Contains(storage.Zones, zone) && c.lacksServers(pool) {
				c.report(field("bootVolume.zone"), failure.Refuse(spec.Suggest(zone, storage.Zones), "Cinder has no available zone %q", zone))
			}
			c.volumeType(pool, storage.Types)
		}
	}
}

func (c machineChooser) volumeType(pool spec.Pool, types []state.Named) {
	var err error
	chosen, wanted := c.Pools[pool.Name], pool.BootVolume.Type
	if wanted == "" {
		chosen.VolumeType = state.Named{}
	} else if wanted != chosen.VolumeType.Name && wanted != chosen.VolumeType.ID {
		chosen.VolumeType, err = resource.FindNamed("volume type", wanted, types, func(n state.Named) state.Named { return n })
	}
	if err != nil {
		c.report(c.file.FieldOf(pool.Name, "bootVolume.type"), err)
	}
	c.Pools[pool.Name] = chosen
}

// VolumeZone is the zone of a node's boot volume: the one in the file, or else the node's own if Cinder has a
// zone of that name. An empty zone means Cinder's default.
func VolumeZone(n spec.Node, choices state.Choices) string {
	if n.BootVolume.Zone == "" && slices.Contains(choices.VolumeZones, n.Zone) {
		return n.Zone
	}
	return n.BootVolume.Zone
}

// CheckStorageClasses returns a problem for each volume type or zone of addons.storageClasses that Cinder lacks.
func CheckStorageClasses(ctx context.Context, session *cloud.Session, file *clusterfile.Resolved, chosen Chosen) (clusterfile.Problems, error) {
	storage, err := readStorage(ctx, session)
	if err != nil || storage == nil {
		return nil, err
	}
	d := &draft{file: file}
	for i, class := range file.Addons.StorageClasses {
		field := fmt.Sprintf("addons.storageClasses[%d].", i)
		if _, err := resource.FindNamed("volume type", class.Type, storage.Types, func(n state.Named) state.Named { return n }); class.Type != "" && err != nil {
			d.report(field+"type", err)
		}
		switch {
		case class.Zone != "" && !slices.Contains(storage.Zones, class.Zone):
			d.report(field+"zone", failure.Refuse(spec.Suggest(class.Zone, storage.Zones), "Cinder has no available zone %q", class.Zone))
		case class.Zone == "", volumeZones(storage.Zones, chosen.Zones, file.Pools()).Pinned != "":
		case len(chosen.Zones) > 0 && !slices.Contains(chosen.Zones, class.Zone):
			d.report(field+"zone", failure.Refuse("Use a zone that Nova has too, or none.", "no node can be in zone %q, so none could attach such a volume", class.Zone))
		case class.Name == file.Addons.DefaultStorageClass() && !mayRunPodsIn(file.Cluster, class.Zone):
			d.report(field+"zone", failure.Refuse("Give a pool that zone, or make another class the default.", "no pod runs in zone %q, so the default class would serve none", class.Zone))
		}
	}
	return d.Findings, nil
}

// WorkloadPools returns the pools that run the user's pods: the workers, or the control plane if there are none.
func WorkloadPools(c *spec.Cluster) []spec.Pool {
	pools := slices.DeleteFunc(c.Pools(), func(p spec.Pool) bool { return p.MaxSize() == 0 })
	if len(pools) > 1 {
		return pools[1:]
	}
	return pools
}

// mayRunPodsIn reports whether a node that runs the user's pods may be in one of the zones.
func mayRunPodsIn(c *spec.Cluster, zones ...string) bool {
	return slices.ContainsFunc(WorkloadPools(c), func(p spec.Pool) bool {
		return len(p.Zones) == 0 || slices.ContainsFunc(zones, func(zone string) bool { return slices.Contains(p.Zones, zone) })
	})
}

// VolumeZones says where the volumes of Cinder CSI are created.
type VolumeZones struct {
	// Pinned is the zone of all volumes. If it is empty, each is in the zone of its pod's node.
	Pinned string
	// Lacking lists the zones that nodes may be in, and in which their pods get no volume.
	Lacking []string
	// Usable lists the zones in which they do. It is set only together with Lacking.
	Usable []string
}

// VolumeService says why the project cannot have volumes or, if it can, which zones they are in.
func VolumeService(ctx context.Context, session *cloud.Session, file *spec.Cluster, chosen Chosen) (zones VolumeZones, whyNot string, err error) {
	storage, err := readStorage(ctx, session)
	switch {
	case cloud.Status(err) == http.StatusForbidden:
		return zones, "Cinder refuses this project", nil
	case err != nil:
		return zones, "", err
	case storage == nil:
		return zones, "this region has no volume service", nil
	}
	zones = volumeZones(storage.Zones, chosen.Zones, file.Pools())
	if len(zones.Usable) > 0 && !mayRunPodsIn(file, zones.Usable...) {
		return zones, "Cinder has none of the zones in which pods run", nil
	}
	return zones, "", nil
}

// defaultVolumeZone is Cinder's default zone, unless the cloud's operator has changed it.
const defaultVolumeZone = "nova"

// volumeZones pins volumes only where Cinder's zones do not correspond to Nova's. Where they do, Nova usually attaches no volume across zones.
func volumeZones(cinder, nova []string, pools []spec.Pool) (zones VolumeZones) {
	inCinder := func(zone string) bool { return slices.Contains(cinder, zone) }
	known, unknown := slices.Clone(nova), false
	for _, pool := range pools {
		possible := pool.Zones
		if len(possible) == 0 {
			possible = nova
		}
		if pool.MaxSize() > 0 {
			known, unknown = append(known, possible...), unknown || len(possible) == 0
			zones.Lacking = append(zones.Lacking, slices.DeleteFunc(slices.Clone(possible), inCinder)...)
		}
	}
	slices.Sort(zones.Lacking)
	zones.Lacking = slices.Compact(zones.Lacking)
	switch {
	case len(cinder) == 0:
		return VolumeZones{}
	case len(cinder) == 1 && (unknown || len(zones.Lacking) > 0):
		return VolumeZones{Pinned: cinder[0]}
	case len(zones.Lacking) == 0:
		return zones
	case slices.ContainsFunc(known, inCinder):
		zones.Usable = slices.Sorted(slices.Values(cinder))
		return zones
	case inCinder(defaultVolumeZone):
		return VolumeZones{Pinned: defaultVolumeZone}
	}
	return VolumeZones{Pinned: slices.Min(cinder)}
}
