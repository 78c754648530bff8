package cinder

import (
	"strconv"
	"time"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/rest"
)

// Status is a volume's.
type Status string

// The statuses of a volume, in the order of its life.
const (
	Creating    Status = "creating"
	Downloading Status = "downloading"
	Failed      Status = "error"
	Available   Status = "available"
	Reserved    Status = "reserved"
	Attaching   Status = "attaching"
	InUse       Status = "in-use"
	Detaching   Status = "detaching"
	Deleting    Status = "deleting"
)

type volume struct {
	id                string
	name, description *string
	projectID, userID string
	zone, typeName    string
	// size is in GB.
	size     int
	metadata map[string]string
	// image is the zero value until one has been written to the volume.
	image glance.Image
	// snapshotID and sourceID are nil unless the volume is a copy.
	snapshotID, sourceID *string

	status Status
	// attachment is nil unless a server has reserved the volume.
	attachment       *attachment
	created, updated time.Time
	// settled is closed once the volume has become available, or has failed to.
	settled chan struct{}
}

func (v *volume) become(status Status) { v.status, v.updated = status, time.Now() }

func (v *volume) bootable() bool { return v.image.ID != "" }

// find returns a volume that the caller may see. Other projects' volumes do not seem to exist.
func (s *state) find(caller rest.Caller, id string) (*volume, error) {
	v, ok := s.volumes.Get(id)
	if !ok || !caller.Owns(v.projectID) {
		return nil, rest.NotFound("Volume %s could not be found.", id)
	}
	return v, nil
}

// volumeService serves volumes. The state's mutex guards fails.
type volumeService struct {
	state  *state
	types  *typeService
	quotas *quotaService
	fails  func(name string) bool
}

func (s *volumeService) showVolume(r *rest.Request) (rest.Reply, error) {
	v, err := s.state.find(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{"volume": view(r, v)})
}

func (s *volumeService) deleteVolume(r *rest.Request) (rest.Reply, error) {
	v, err := s.state.find(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	if force, _ := strconv.ParseBool(r.URL.Query().Get("force")); force && atLeast(r, 23) && !r.Caller.Admin {
		return rest.Reply{}, rest.Forbidden("Policy doesn't allow volume:force_delete to be performed.")
	}
	if !s.remove(v) {
		return rest.Reply{}, rest.BadRequest("Invalid volume: Volume status must be available or error or error_restoring or " +
			"error_extending or error_managing and must not be migrating, attached, belong to a group, have snapshots, " +
			"awaiting a transfer, or be disassociated from snapshots after volume transfer.")
	}
	return rest.Accepted(nil)
}

// remove begins to delete a volume, if its status allows that and it has no snapshot.
func (s *volumeService) remove(v *volume) bool {
	if v.status != Available && v.status != Failed || s.state.hasSnapshots(v) {
		return false
	}
	v.become(Deleting)
	s.state.after(s.state.config.DeleteTime, func() {
		s.state.erase(v.id)
		s.state.volumes.Delete(v.id)
	})
	return true
}

// timestamp has no zone, unlike those of the other services.
func timestamp(at time.Time) string { return at.UTC().Format("2006-01-02T15:04:05.000000") }

func summary(r *rest.Request, v *volume) rest.Object {
	return rest.Object{"id": v.id, "name": v.name, "links": selfLinks(r, "/volumes/"+v.id)}
}

func view(r *rest.Request, v *volume) rest.Object {
	view := rest.Object{
		"id": v.id, "name": v.name, "links": selfLinks(r, "/volumes/"+v.id),
		"description": v.description, "metadata": v.metadata, "size": v.size, "status": v.status,
		"user_id": v.userID, "os-vol-tenant-attr:tenant_id": v.projectID,
		"availability_zone": v.zone, "volume_type": v.typeName, "bootable": strconv.FormatBool(v.bootable()),
		"created_at": timestamp(v.created), "updated_at": timestamp(v.updated), "attachments": v.attachments(),
		"encrypted": false, "multiattach": false,
		"snapshot_id": v.snapshotID, "source_volid": v.sourceID, "consistencygroup_id": nil, "replication_status": nil,
	}
	if v.bootable() {
		view["volume_image_metadata"] = rest.Object{"image_id": v.image.ID, "image_name": v.image.Name}
	}
	return view
}
