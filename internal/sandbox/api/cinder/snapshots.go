package cinder

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

type snapshot struct {
	id                string
	name, description *string
	volume            *volume
	// size is that of the volume when the snapshot was taken.
	size     int
	metadata map[string]string
	status   Status
	created  time.Time
}

func (s *state) findSnapshot(caller rest.Caller, id string) (*snapshot, error) {
	shot, ok := s.snapshots.Get(id)
	if !ok || !caller.Owns(shot.volume.projectID) {
		return nil, rest.NotFound("Snapshot %s could not be found.", id)
	}
	return shot, nil
}

// snapshotService serves volume snapshots.
type snapshotService struct{ state *state }

func (s *snapshotService) createSnapshot(r *rest.Request) (rest.Reply, error) {
	var in struct {
		VolumeID    string            `json:"volume_id"`
		Name        *string           `json:"name"`
		Description *string           `json:"description"`
		Metadata    map[string]string `json:"metadata"`
		Force       bool              `json:"force"`
	}
	if err := r.Decode("snapshot", &in); err != nil {
		return rest.Reply{}, err
	}
	if in.VolumeID == "" {
		return rest.Reply{}, rest.BadRequest("Invalid input for field/attribute snapshot. 'volume_id' is a required property")
	}
	v, err := s.state.find(r.Caller, in.VolumeID)
	if err := cmp.Or(checkLabel("name", in.Name), checkLabel("description", in.Description), checkMetadata(in.Metadata), err); err != nil {
		return rest.Reply{}, err
	}
	if v.status != Available && (v.status != InUse || !in.Force && !atLeast(r, 66)) {
		return rest.Reply{}, rest.BadRequest("Invalid volume: Volume %s status must be available, but current status is: %s.", v.id, v.status)
	}
	shot := &snapshot{
		id: uuid.NewString(), name: trimmed(in.Name), description: trimmed(in.Description),
		volume: v, size: v.size, metadata: map[string]string{}, status: Creating, created: time.Now(),
	}
	maps.Copy(shot.metadata, in.Metadata)
	if err := s.state.copyData(v.id, shot.id); err != nil {
		return rest.Reply{}, err
	}
	s.state.snapshots.Add(shot.id, shot)
	s.state.after(s.state.config.CreateTime, func() { shot.status = Available })
	return rest.Accepted(rest.Object{"snapshot": shot.view()})
}

func (s *snapshotService) showSnapshot(r *rest.Request) (rest.Reply, error) {
	shot, err := s.state.findSnapshot(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{"snapshot": shot.view()})
}

func (s *snapshotService) listSnapshots(r *rest.Request) (rest.Reply, error) {
	query := r.URL.Query()
	marker := query.Get("marker")
	if _, err := s.state.findSnapshot(r.Caller, marker); marker != "" && err != nil {
		return rest.Reply{}, err
	}
	matches := func(key, value string) bool { return !query.Has(key) || strings.EqualFold(query.Get(key), value) }
	found := s.state.snapshots.Where(func(shot *snapshot) bool {
		return shot.id == marker || shot.volume.projectID == r.Caller.ProjectID &&
			matches("name", orEmpty(shot.name)) && matches("status", string(shot.status)) && matches("volume_id", shot.volume.id)
	})
	slices.Reverse(found) // Newest first.
	page, err := rest.Paginate(query, s.state.config.PageSize, found, func(shot *snapshot) string { return shot.id })
	if err != nil {
		return rest.Reply{}, err
	}
	body := rest.Object{"snapshots": rest.Map(page.Items, (*snapshot).view)}
	if page.Next != nil {
		body["snapshots_links"] = []rest.Object{rest.Link("next", r.WithQuery(page.Next))}
	}
	return rest.OK(body)
}

// deleteSnapshot is as strict as a back end whose copies depend on their snapshot:
// it takes the request, and the snapshot then becomes available again.
func (s *snapshotService) deleteSnapshot(r *rest.Request) (rest.Reply, error) {
	shot, err := s.state.findSnapshot(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	if shot.status != Available {
		return rest.Reply{}, rest.BadRequest("Invalid snapshot: Snapshot status must be available or error and must not be part of a group.")
	}
	shot.status = Deleting
	s.state.after(s.state.config.DeleteTime, func() {
		if _, busy := s.state.volumes.First(func(v *volume) bool { return orEmpty(v.snapshotID) == shot.id }); busy {
			shot.status = Available
			return
		}
		s.state.erase(shot.id)
		s.state.snapshots.Delete(shot.id)
	})
	return rest.Accepted(nil)
}

func (s *state) hasSnapshots(v *volume) bool {
	_, found := s.snapshots.First(func(shot *snapshot) bool { return shot.volume == v })
	return found
}

func (shot *snapshot) view() rest.Object {
	return rest.Object{
		"id": shot.id, "name": shot.name, "description": shot.description, "metadata": shot.metadata, "status": shot.status,
		"volume_id": shot.volume.id, "size": shot.size, "created_at": timestamp(shot.created), "updated_at": nil,
	}
}
