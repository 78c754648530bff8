package nova

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/cinder"
	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
)

// creationService validates the request for a new server, claims its resources and starts its build.
type creationService struct {
	state     *state
	flavors   *flavorService
	quotas    *quotaService
	groups    *groupService
	scheduler *scheduler
	disks     *diskService
	tasks     *taskService
}

func (s *creationService) createServer(r *rest.Request) (rest.Reply, error) {
	in, err := s.decodeServer(r)
	if err != nil {
		return rest.Reply{}, err
	}
	srv, err := s.newServer(r, in)
	if err != nil {
		return rest.Reply{}, err
	}
	if err := s.quotas.checkQuota(srv.projectID, srv.flavor); err != nil {
		return rest.Reply{}, err
	}
	if srv.group, err = s.groups.hintedGroup(r); err != nil {
		return rest.Reply{}, err
	}
	s.scheduler.schedule(srv)
	if err := s.claim(r, srv, in); err != nil {
		s.disks.advanceVolumes(srv, cinder.Available)
		return rest.Reply{}, err
	}
	s.state.servers.Add(srv.id, srv)
	s.tasks.build(srv)
	return rest.Accepted(rest.Object{"server": rest.Object{
		"id": srv.id, "links": selfLinks(r, "/servers/"+srv.id), "adminPass": rand.Text()[:12], "OS-DCF:diskConfig": "MANUAL",
	}})
}

func (s *creationService) newServer(r *rest.Request, in serverInput) (*server, error) {
	f, ok := s.flavors.findFlavor(in.FlavorID)
	if !ok {
		return nil, rest.BadRequest("Flavor %s could not be found.", in.FlavorID)
	}
	userData, err := decodeUserData(in.UserData)
	if err != nil {
		return nil, err
	}
	id, now := uuid.NewString(), time.Now()
	srv := &server{
		id: id, name: in.Name, hostname: cmp.Or(in.Hostname, hostnameFor(in.Name), "Server-"+id), description: in.Description,
		projectID: r.Caller.ProjectID, userID: r.Caller.UserID, flavor: f, zone: in.Zone,
		userData: userData, configDrive: bool(in.ConfigDrive),
		metadata: map[string]string{}, tags: tagSet(in.Tags), state: stateBuilding, created: now, updated: now,
	}
	maps.Copy(srv.metadata, in.Metadata)
	return srv, s.chooseRoot(r, srv, in)
}

// chooseRoot settles what a server boots from: an image on the flavor's disk, or a volume.
func (s *creationService) chooseRoot(r *rest.Request, srv *server, in serverInput) error {
	if in.ImageID != "" {
		image, ok := s.state.config.Images.Lookup(r.Caller, in.ImageID)
		if !ok {
			return rest.BadRequest("Can not find requested image")
		}
		if err := srv.checkImage(image); err != nil {
			return err
		}
		srv.image, srv.imageName = image, image.BootName()
	}
	switch err := s.disks.planDisks(r, srv, in.Disks); {
	case err != nil || srv.volumeBacked:
		return err
	case in.ImageID == "":
		return rest.BadRequest("Missing imageRef attribute")
	case srv.flavor.disk == 0 && !r.Caller.Admin:
		return rest.Forbidden("Only volume-backed servers are allowed for flavors with zero disk.")
	}
	return cmp.Or(srv.checkRootDisk(srv.image.Size), srv.checkMinDisk())
}

// checkImage holds for an image on the flavor's disk, and for one on a volume that Nova makes.
func (srv *server) checkImage(image glance.Image) error {
	switch {
	case image.Status != glance.Active:
		return rest.BadRequest("Image %s is not active.", image.ID)
	case image.MinRAM > srv.flavor.ram:
		return rest.BadRequest("Flavor's memory is too small for requested image.")
	}
	return nil
}

func (srv *server) checkMinDisk() error {
	if disk := srv.flavor.disk; disk > 0 && srv.image.MinDisk > disk {
		return rest.BadRequest("Flavor's disk is smaller than the minimum size specified in image metadata. "+
			"Flavor disk is %d bytes, minimum size is %d bytes.", int64(disk)<<30, int64(srv.image.MinDisk)<<30)
	}
	return nil
}

// checkRootDisk refuses an image of more bytes than the flavor's disk. A disk of zero takes the image's size.
func (srv *server) checkRootDisk(bytes int64) error {
	if room := int64(srv.flavor.disk) << 30; !srv.volumeBacked && room > 0 && bytes > room {
		return rest.BadRequest("Flavor's disk is too small for requested image. Flavor disk is %d bytes, image is %d bytes.", room, bytes)
	}
	return nil
}

// claim takes a new server's volumes, and then its ports.
func (s *creationService) claim(r *rest.Request, srv *server, in serverInput) error {
	if err := s.disks.reserveVolumes(srv); err != nil {
		return err
	}
	return s.bind(r, srv, in)
}

func (s *creationService) bind(r *rest.Request, srv *server, in serverInput) error {
	nics, err := decodeNetworks(r, in.Networks)
	if err != nil {
		return err
	}
	binding := neutron.Binding{ServerID: srv.id, Zone: srv.zone, NICs: nics, BareMetal: srv.flavor.bareMetal}
	for _, group := range in.Groups {
		binding.Groups = append(binding.Groups, group.Name)
	}
	srv.portIDs, err = s.state.config.Network.Bind(r.Caller, binding)
	// A missing port or network is a mistake in the body, not in the URL.
	if refusal, ok := errors.AsType[*rest.Error](err); ok && refusal.Status == http.StatusNotFound {
		return rest.BadRequest("%s", refusal.Message)
	}
	return err
}

// decodeNetworks returns nil when Neutron is to choose.
func decodeNetworks(r *rest.Request, raw json.RawMessage) ([]neutron.NICRequest, error) {
	switch text := string(raw); {
	case raw == nil, text == `"auto"` && atLeast(r, 37):
		return nil, nil
	case text == `"none"` && atLeast(r, 37):
		return []neutron.NICRequest{}, nil
	}
	var nics []neutron.NICRequest
	if err := json.Unmarshal(raw, &nics); err != nil {
		return nil, invalidField("networks", string(raw), "is not valid under any of the given schemas")
	}
	if len(nics) == 0 {
		return nil, nil
	}
	return nics, nil
}
