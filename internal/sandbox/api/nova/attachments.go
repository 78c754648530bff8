package nova

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/sandbox/api/cinder"
	"example.com/kcl/internal/sandbox/api/rest"
)

// attachmentService lists, attaches and detaches the volumes of a server that exists.
type attachmentService struct {
	state *state
	tasks *taskService
}

func attachmentView(srv *server, d *disk) rest.Object {
	return rest.Object{"id": d.volumeID, "volumeId": d.volumeID, "serverId": srv.id, "device": d.device}
}

func (srv *server) findDisk(volumeID string) (*disk, error) {
	i := slices.IndexFunc(srv.disks, func(d *disk) bool { return d.volumeID == volumeID })
	if i < 0 {
		return nil, rest.NotFound("Instance %s is not attached to volume %s", srv.id, volumeID)
	}
	return srv.disks[i], nil
}

func (srv *server) freeDevice() (string, error) {
	for letter := 'b'; letter <= 'z'; letter++ {
		device := fmt.Sprintf("/dev/vd%c", letter)
		if !slices.ContainsFunc(srv.disks, func(d *disk) bool { return d.device == device }) {
			return device, nil
		}
	}
	return "", tooManyDisks()
}

func listAttachments(_ *rest.Request, srv *server) (rest.Reply, error) {
	made := slices.DeleteFunc(slices.Clone(srv.disks), func(d *disk) bool { return d.volumeID == "" })
	return rest.OK(rest.Object{"volumeAttachments": rest.Map(made, func(d *disk) rest.Object { return attachmentView(srv, d) })})
}

func showAttachment(r *rest.Request, srv *server) (rest.Reply, error) {
	d, err := srv.findDisk(r.PathValue("volume"))
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{"volumeAttachment": attachmentView(srv, d)})
}

// attachVolume ignores a device that the request names, as Nova's libvirt driver does.
func (s *attachmentService) attachVolume(r *rest.Request, srv *server) (rest.Reply, error) {
	var in struct {
		VolumeID string `json:"volumeId"`
	}
	if err := r.Decode("volumeAttachment", &in); err != nil {
		return rest.Reply{}, err
	}
	if err := srv.permits(r, "attach_volume", stateActive, stateStopped); err != nil {
		return rest.Reply{}, err
	}
	if s.state.config.Volumes == nil {
		return rest.Reply{}, rest.NotFound("Volume %s could not be found.", in.VolumeID)
	}
	if srv.flavor.bareMetal {
		return rest.Reply{}, rest.BadRequest("The sandbox attaches no volumes to bare metal.")
	}
	device, err := srv.freeDevice()
	if err != nil {
		return rest.Reply{}, err
	}
	if err := s.state.config.Volumes.Attach(r.Caller, in.VolumeID, srv.id, device); err != nil {
		return rest.Reply{}, err
	}
	d := &disk{volumeID: in.VolumeID, device: device}
	srv.disks = append(srv.disks, d)
	return rest.OK(rest.Object{"volumeAttachment": attachmentView(srv, d)})
}

// detachVolume answers at once. As on a real hypervisor, a volume that the server does not release stays attached.
func (s *attachmentService) detachVolume(r *rest.Request, srv *server) (rest.Reply, error) {
	d, err := srv.findDisk(r.PathValue("volume"))
	if err != nil {
		return rest.Reply{}, err
	}
	if d.device == cinder.RootDevice {
		return rest.Reply{}, rest.BadRequest("Cannot detach a root device volume")
	}
	if err := srv.permits(r, "detach_volume", stateActive, stateStopped); err != nil {
		return rest.Reply{}, err
	}
	finish, err := s.state.config.Volumes.BeginDetach(r.Caller, d.volumeID)
	if err != nil {
		return rest.Reply{}, err
	}
	ctx := context.WithoutCancel(r.Context())
	s.tasks.running.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, driverTimeout)
		defer cancel()
		if err := finish(ctx); err != nil {
			s.state.config.Log.Error("volume stays attached", "server", srv.id, "volume", d.volumeID, "error", err)
			return
		}
		s.state.locked(func() {
			srv.disks = slices.DeleteFunc(slices.Clone(srv.disks), func(other *disk) bool { return other == d })
		})
	})
	return rest.Accepted(nil)
}
