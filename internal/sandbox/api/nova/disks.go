package nova

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/cinder"
	"example.com/kcl/internal/sandbox/api/rest"
)

// Volumes is what Nova needs of Cinder.
type Volumes interface {
	HasType(ref string) bool
	Create(caller rest.Caller, in cinder.Request) (id string, err error)
	Await(ctx context.Context, id string) error
	Describe(caller rest.Caller, id string) (status cinder.Status, image string, err error)
	Reserve(caller rest.Caller, id, serverID, device string) error
	Advance(serverID string, status cinder.Status)
	Present(serverID string) error
	Attach(caller rest.Caller, id, serverID, device string) error
	BeginDetach(caller rest.Caller, id string) (finish func(context.Context) error, err error)
	Discard(id string)
}

// maxDisks is how many letters there are for naming devices.
const maxDisks = 26

// mapping is an entry of block_device_mapping_v2.
type mapping struct {
	Source      string      `json:"source_type"`
	Destination string      `json:"destination_type"`
	UUID        string      `json:"uuid"`
	BootIndex   json.Number `json:"boot_index"`
	Size        json.Number `json:"volume_size"`
	Type        string      `json:"volume_type"`
	Transient   truth       `json:"delete_on_termination"`
}

// truth is a boolean, which Nova also takes as a string.
type truth bool

func (t *truth) UnmarshalJSON(data []byte) error {
	*t = truth(slices.Contains([]string{"true", "1", "on", "yes"}, strings.ToLower(strings.Trim(string(data), `"`))))
	return nil
}

// disk is a volume of a server.
type disk struct {
	// volumeID is empty until Nova has had the volume made, as order says.
	volumeID string
	order    *cinder.Request
	device   string
	// transient volumes are deleted with the server.
	transient bool
}

func invalidMapping(format string, args ...any) error {
	return rest.BadRequest("Block Device Mapping is Invalid: "+format, args...)
}

func tooManyDisks() error {
	return rest.Forbidden("The maximum allowed number of disk devices (%d) to attach to a single instance has been exceeded.", maxDisks)
}

// checkBootOrder wants the devices that can boot to count up from 0.
func checkBootOrder(mappings []mapping) error {
	if len(mappings) > maxDisks {
		return tooManyDisks()
	}
	var order []int
	for _, m := range mappings {
		if index, err := strconv.Atoi(m.BootIndex.String()); err == nil && index >= 0 {
			order = append(order, index)
		}
	}
	slices.Sort(order)
	valid := len(mappings) == 0 || len(order) > 0
	for i, index := range order {
		valid = valid && i == index
	}
	if !valid {
		return invalidMapping("Boot sequence for the instance and image/block device mapping combination is not valid.")
	}
	return nil
}

// diskService plans a server's block devices and manages their volumes in Cinder.
type diskService struct{ state *state }

// planDisks notes a new server's volumes. A root volume decides which image it boots.
func (s *diskService) planDisks(r *rest.Request, srv *server, mappings []mapping) error {
	if err := checkBootOrder(mappings); err != nil {
		return err
	}
	letter := 'b'
	for _, m := range mappings {
		if m.Destination == "local" && m.Source != "volume" {
			continue
		}
		d, image, err := s.planDisk(r, srv, m)
		if err != nil {
			return err
		}
		switch {
		case m.BootIndex != "0":
			d.device = fmt.Sprintf("/dev/vd%c", letter)
			letter++
		case image == "":
			return rest.BadRequest("Block Device %s is not bootable.", m.UUID)
		default:
			d.device, srv.imageName, srv.volumeBacked = cinder.RootDevice, image, true
		}
		srv.disks = append(srv.disks, d)
	}
	return nil
}

// planDisk also returns the name of the image that the volume holds, or will.
func (s *diskService) planDisk(r *rest.Request, srv *server, m mapping) (d *disk, image string, err error) {
	d = &disk{transient: bool(m.Transient)}
	switch {
	case s.state.config.Volumes == nil:
		return nil, "", invalidMapping("this cloud has no volume service.")
	case m.Type != "" && !atLeast(r, 67):
		return nil, "", rest.BadRequest("Invalid input for field/attribute 0. Additional properties are not allowed ('volume_type' was unexpected)")
	case m.Destination != "volume" || !slices.Contains([]string{"volume", "image", "blank"}, m.Source):
		return nil, "", invalidMapping("the sandbox cannot map '%s' to '%s'.", m.Source, m.Destination)
	case m.Source == "volume":
		if _, image, err = s.state.config.Volumes.Describe(r.Caller, m.UUID); err != nil {
			return nil, "", invalidMapping("failed to get volume %s.", m.UUID)
		}
		d.volumeID = m.UUID
		return d, image, nil
	case cmp.Or(m.Size, "0") == "0":
		return nil, "", rest.BadRequest("Images with destination_type 'volume' need to have a non-zero size specified")
	case !s.state.config.Volumes.HasType(m.Type):
		return nil, "", rest.BadRequest("Volume type %s could not be found.", m.Type)
	}
	d.order = &cinder.Request{Name: new(""), Description: new(""), Size: m.Size, Type: m.Type}
	if m.Source == "blank" {
		return d, "", nil
	}
	found, ok := s.state.config.Images.Lookup(r.Caller, m.UUID)
	if !ok {
		return nil, "", invalidMapping("failed to get image %s.", m.UUID)
	}
	d.order.ImageID = found.ID
	return d, found.BootName(), srv.checkImage(found)
}

// reserveVolumes claims the volumes that exist already.
func (s *diskService) reserveVolumes(srv *server) error {
	for _, d := range srv.disks {
		if d.order != nil {
			continue
		}
		if err := s.state.config.Volumes.Reserve(srv.owner(), d.volumeID, srv.id, d.device); err != nil {
			return err
		}
	}
	return nil
}

// makeVolumes has the other volumes made and claims them. It runs without the lock.
func (s *diskService) makeVolumes(ctx context.Context, srv *server) error {
	for _, d := range srv.disks {
		if d.order == nil {
			continue
		}
		id, err := s.state.config.Volumes.Create(srv.owner(), *d.order)
		if err != nil {
			return err
		}
		s.state.locked(func() { d.volumeID = id })
		if err := s.state.config.Volumes.Await(ctx, id); err != nil {
			return err
		}
		if status, _, _ := s.state.config.Volumes.Describe(srv.owner(), id); status == cinder.Failed {
			return failed("Volume %s did not finish being created. And its status is error.", id)
		}
		if err := s.state.config.Volumes.Reserve(srv.owner(), id, srv.id, d.device); err != nil {
			return err
		}
	}
	return nil
}

func (s *diskService) advanceVolumes(srv *server, status cinder.Status) {
	if s.state.config.Volumes != nil {
		s.state.config.Volumes.Advance(srv.id, status)
	}
}

// presentVolumes gives a new server its volumes' devices, before its first boot.
func (s *diskService) presentVolumes(srv *server) error {
	if s.state.config.Volumes == nil {
		return nil
	}
	return s.state.config.Volumes.Present(srv.id)
}

// discardVolumes deletes the transient volumes, once they are detached. Only the server's task may call it.
func (s *diskService) discardVolumes(ctx context.Context, srv *server) error {
	var disks []*disk
	s.state.locked(func() { disks = srv.disks })
	for _, d := range disks {
		if !d.transient || d.volumeID == "" {
			continue
		}
		if err := s.state.config.Volumes.Await(ctx, d.volumeID); err != nil {
			return err
		}
		s.state.config.Volumes.Discard(d.volumeID)
	}
	return nil
}

func (srv *server) volumesAttached(r *rest.Request) []rest.Object {
	attached := []rest.Object{}
	for _, d := range srv.disks {
		if d.volumeID == "" {
			continue
		}
		entry := rest.Object{"id": d.volumeID}
		if atLeast(r, 3) {
			entry["delete_on_termination"] = d.transient
		}
		attached = append(attached, entry)
	}
	return attached
}
