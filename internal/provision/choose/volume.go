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
		return nil, fmt.Errorf("ask Cinder what it offers: %w", err)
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

func (c machineChooser) bootsFromVolumes() bool {
	return slices.ContainsFunc(c.file.Pools(), func(p spec.Pool) bool { return c.Pools[p.Name].VolumeSize > 0 })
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

// VolumeService says why the project cannot have volumes or, if it can, which zone they must name. The zone is
// empty if Cinder has every zone that a node may be in.
func VolumeService(ctx context.Context, session *cloud.Session, file *spec.Cluster, chosen Chosen) (zone, whyNot string, err error) {
	storage, err := readStorage(ctx, session)
	switch {
	case cloud.Status(err) == http.StatusForbidden:
		return "", "Cinder refuses this project", nil
	case err != nil:
		return "", "", err
	case storage == nil:
		return "", "this region has no volume service", nil
	case len(storage.Zones) == 0 || hasNodesZones(storage.Zones, file, chosen):
		return "", "", nil
	case slices.Contains(storage.Zones, defaultVolumeZone):
		return defaultVolumeZone, "", nil
	}
	return slices.Min(storage.Zones), "", nil
}

// defaultVolumeZone is Cinder's default zone, unless the cloud's operator has changed it.
const defaultVolumeZone = "nova"

func hasNodesZones(cinder []string, file *spec.Cluster, chosen Chosen) bool {
	for _, pool := range file.Pools() {
		zones := pool.Zones
		if len(zones) == 0 {
			zones = chosen.Zones
		}
		// If Nova's zones are unknown, it is always safe to name Cinder's only zone.
		unknown := len(zones) == 0 && len(cinder) == 1
		if pool.Count > 0 && (unknown || slices.ContainsFunc(zones, func(zone string) bool { return !slices.Contains(cinder, zone) })) {
			return false
		}
	}
	return true
}
