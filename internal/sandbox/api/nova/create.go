package nova

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
)

func (s *Service) createServer(r *rest.Request) (rest.Reply, error) {
	in, err := decodeServer(r)
	if err != nil {
		return rest.Reply{}, err
	}
	srv, err := s.newServer(r.Caller, in)
	if err != nil {
		return rest.Reply{}, err
	}
	if err := s.checkQuota(srv.projectID, srv.flavor); err != nil {
		return rest.Reply{}, err
	}
	if err := s.bind(r, srv, in); err != nil {
		return rest.Reply{}, err
	}
	s.servers.Add(srv.id, srv)
	s.build(srv)
	return rest.Accepted(rest.Object{"server": rest.Object{
		"id": srv.id, "links": selfLinks(r, "/servers/"+srv.id), "adminPass": rand.Text()[:12], "OS-DCF:diskConfig": "MANUAL",
	}})
}

func (s *Service) newServer(caller rest.Caller, in serverInput) (*server, error) {
	f, ok := findFlavor(in.FlavorID)
	if !ok {
		return nil, rest.BadRequest("Flavor %s could not be found.", in.FlavorID)
	}
	imageName, ok := s.config.Images.ImageName(in.ImageID)
	if !ok {
		return nil, rest.BadRequest("Can not find requested image")
	}
	userData, err := decodeUserData(in.UserData)
	if err != nil {
		return nil, err
	}
	id, now := uuid.NewString(), time.Now()
	srv := &server{
		id: id, name: in.Name, hostname: cmp.Or(in.Hostname, hostnameFor(in.Name), "Server-"+id), description: in.Description,
		projectID: caller.ProjectID, userID: caller.UserID, imageID: in.ImageID, imageName: imageName, flavor: f,
		userData: userData, configDrive: strings.EqualFold(strings.Trim(string(in.ConfigDrive), `"`), "true"),
		metadata: map[string]string{}, tags: tagSet(in.Tags), state: stateBuilding, created: now, updated: now,
	}
	maps.Copy(srv.metadata, in.Metadata)
	return srv, nil
}

func (s *Service) bind(r *rest.Request, srv *server, in serverInput) error {
	nics, err := decodeNetworks(r, in.Networks)
	if err != nil {
		return err
	}
	binding := neutron.Binding{ServerID: srv.id, Zone: zone, NICs: nics}
	for _, group := range in.Groups {
		binding.Groups = append(binding.Groups, group.Name)
	}
	srv.portIDs, err = s.config.Network.Bind(r.Caller, binding)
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
