package cinder

import (
	"cmp"
	"encoding/json"
	"strconv"

	"example.com/kcl/internal/sandbox/api/rest"
)

// origin names what a new volume is a copy of, if anything.
type origin struct {
	SnapshotID *string `json:"snapshot_id"`
	SourceID   *string `json:"source_volid"`
}

// original returns the volume whose content is copied, as it was at the snapshot if one is named, or nil.
func (s *volumeService) original(caller rest.Caller, from origin) (*volume, error) {
	if id := orEmpty(from.SnapshotID); id != "" {
		shot, err := s.state.findSnapshot(caller, id)
		if err != nil {
			return nil, err
		}
		if shot.status != Available {
			return nil, rest.BadRequest("Invalid snapshot: Originating snapshot status must be one of 'available' values")
		}
		then := *shot.volume
		then.id, then.size = shot.id, shot.size
		return &then, nil
	}
	if orEmpty(from.SourceID) == "" {
		return nil, nil
	}
	v, err := s.state.find(caller, *from.SourceID)
	if err == nil && v.status != Available && v.status != InUse {
		err = rest.BadRequest("Invalid volume: Originating volume status must be one of 'available, in-use' values")
	}
	return v, err
}

// addCopy is add for a request that may name an origin. A clone that brings no metadata inherits its source's.
func (s *volumeService) addCopy(caller rest.Caller, in Request, from origin) (*volume, error) {
	source, err := s.original(caller, from)
	if err != nil {
		return nil, err
	}
	if source == nil {
		return s.add(caller, in)
	}
	if in.ImageID != "" || orEmpty(from.SnapshotID) != "" && orEmpty(from.SourceID) != "" {
		return nil, rest.BadRequest("Invalid input received: May specify only one of snapshot, imageRef or source volume")
	}
	in.Size = cmp.Or(in.Size, json.Number(strconv.Itoa(source.size)))
	if size, err := in.Size.Int64(); err == nil && size < int64(source.size) {
		return nil, rest.BadRequest("Invalid input received: Volume size '%d'GB cannot be smaller than its source's size %dGB.", size, source.size)
	}
	in.Type, in.Zone = cmp.Or(in.Type, source.typeName), cmp.Or(in.Zone, source.zone)
	if len(in.Metadata) == 0 && orEmpty(from.SourceID) != "" {
		in.Metadata = source.metadata
	}
	v, err := s.add(caller, in)
	if err != nil {
		return nil, err
	}
	v.snapshotID, v.sourceID, v.image = from.SnapshotID, from.SourceID, source.image
	return v, s.state.copyData(source.id, v.id)
}
