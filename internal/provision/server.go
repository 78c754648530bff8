package provision

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// DefaultServerTimeout is how long Nova may take to build or delete a virtual server.
const DefaultServerTimeout = 15 * time.Minute

// bareMetalTimeout allows for booting Ironic's agent, writing the disk and rebooting. A deletion gets as long,
// since Nova may finish a build before it starts to delete.
const bareMetalTimeout = 90 * time.Minute

// ServerTimeout is how long Nova may take to build or delete a server of the type.
func ServerTimeout(serverType string) time.Duration {
	if serverType == spec.ServerBareMetal {
		return bareMetalTimeout
	}
	return DefaultServerTimeout
}

// ServerGroup creates the group that spreads a pool over hosts, and returns its ID.
func (b Builder) ServerGroup(pool string) engine.Out[string] {
	name := resource.ServerGroupName(b.Owner.Name, pool)
	step := b.Graph.Add(engine.Step{ID: "server-group/" + pool, Title: "Server group " + name, Phase: PhaseServers})
	return engine.Output(step, func(ctx context.Context) (string, engine.Verdict, error) {
		group, verdict, err := b.Inventory.ServerGroups.EnsureOne(ctx, b.Owner, name, func(ctx context.Context) (*servergroups.ServerGroup, error) {
			opts := servergroups.CreateOpts{Name: b.Owner.ServerGroupTag(pool), Policies: []string{"soft-anti-affinity"}}
			return servergroups.Create(ctx, b.Inventory.Session.Compute, opts).Extract()
		})
		return group.ID, verdict, err
	})
}

// Server describes a node's server.
type Server struct {
	Node     spec.Node
	ImageID  string
	FlavorID string
	// Ports lists the NICs, the cluster's own first.
	Ports []engine.Out[Port]
	// Volume and Group are nil for a server that has no boot volume, or no server group.
	Volume, Group *engine.Out[string]
	// ConfigDrive requests a config drive. Otherwise the cloud decides.
	ConfigDrive bool
	// Behind names a node whose server must get a host first, because Nova cannot spread servers that it schedules at the same moment.
	Behind string
	// NextZone, if set, returns the zone to try after one that has no host for the node. An empty name leaves the zone to Nova.
	NextZone func(context.Context) (string, error)
	// NeverRequested is set if no earlier run has requested any server of the cluster.
	NeverRequested bool
	// KnownID is the ID of the server that the node had before, if any.
	KnownID func() string
	// Blank is true while the node has never been reached, and so holds no data.
	Blank func() bool
	// UserData is called just before a server is requested, and may refuse.
	UserData func() ([]byte, error)
}

// serverStep converges on one running server.
type serverStep struct {
	inv   *resource.Inventory
	owner resource.Owner
	Server
	replacements
	nics              []func() Port
	volumeID, groupID func() string
	// acceptedID is the last server that Nova accepted from this run.
	acceptedID string
	checked    bool
}

// Server creates a node's server, waits until it runs, and returns its ID.
func (b Builder) Server(server Server) engine.Out[string] {
	step := b.Graph.Add(engine.Step{
		ID: "server/" + server.Node.Name, Title: "Server", Phase: PhaseServers, Node: server.Node.Name, Timeout: ServerTimeout(server.Node.ServerType),
		Milestone: state.ServerRequested,
		Fix:       "See `openstack server show " + server.Node.Server + "`, then run the same command again.",
	})
	s := &serverStep{inv: b.Inventory, owner: b.Owner, Server: server, volumeID: optional(step, server.Volume), groupID: optional(step, server.Group)}
	if server.Node.BareMetal() {
		s.hint = "Bare metal needs a free machine, and a network that the machine is connected to (network.existing). A machine that was just released is not free until it is cleaned. "
	}
	for _, port := range server.Ports {
		s.nics = append(s.nics, engine.Input(step, port))
	}
	return engine.Output(step, s.check)
}

func optional(step *engine.Step, id *engine.Out[string]) func() string {
	if id == nil {
		return func() string { return "" }
	}
	return engine.Input(step, *id)
}

func (s *serverStep) check(ctx context.Context) (string, engine.Verdict, error) {
	// A newer listing cannot show a server that nobody has requested.
	if s.checked || !s.NeverRequested {
		s.inv.Servers.Expire(resource.PollAge)
	}
	s.checked = true
	found, err := s.inv.Servers.Select(ctx, resource.OfNode(s.owner, s.Node.Name))
	if err != nil {
		return "", engine.Verdict{}, err
	}
	if len(found) == 0 {
		verdict, err := s.missing(ctx)
		return "", verdict, err
	}
	if len(found) > 1 {
		verdict, err := s.removeDuplicate(found)
		return "", verdict, err
	}
	verdict, err := s.judge(found[0])
	return found[0].ID, verdict, err
}

// missing creates the server once an earlier one has released the ports and the volume, which Nova may do after
// it has stopped listing that server.
func (s *serverStep) missing(ctx context.Context) (engine.Verdict, error) {
	if err := s.inv.Compute.ConfirmGone(ctx, s.KnownID()); err != nil {
		return engine.Verdict{}, err
	}
	if s.acceptedID != "" {
		if found, err := s.inv.Compute.Get(ctx, s.acceptedID); err != nil || len(found) > 0 {
			return engine.Wait("Nova to list the server"), err
		}
	}
	if s.requested {
		s.inv.Volumes.Expire(resource.PollAge)
		s.inv.Ports.Expire(resource.PollAge)
	}
	if s.volumeID() != "" {
		held, err := s.inv.Volumes.Any(ctx, func(v volumes.Volume) bool { return v.ID == s.volumeID() && v.Status != "available" })
		if err != nil || held {
			s.inv.Volumes.Expire(resource.PollAge)
			return engine.Wait("the boot volume to be free"), err
		}
	}
	held, err := s.inv.Ports.Select(ctx, func(l resource.Label) bool {
		return l.InUse && slices.ContainsFunc(s.nics, func(own func() Port) bool { return own().ID == l.ID })
	})
	if err != nil || len(held) > 0 {
		s.inv.Ports.Expire(resource.PollAge)
		return engine.Wait("the node's port to be free"), err
	}
	if placed, err := s.aheadIsPlaced(ctx); err != nil || !placed {
		return engine.Wait("Nova to find a host for %s", s.Behind), err
	}
	return engine.Change("create server "+s.Node.Server, s.create), nil
}

func (s *serverStep) aheadIsPlaced(ctx context.Context) (bool, error) {
	if s.Behind == "" {
		return true, nil
	}
	ahead, err := s.inv.Servers.Select(ctx, resource.OfNode(s.owner, s.Behind))
	return slices.ContainsFunc(ahead, func(v servers.Server) bool { return v.HostID != "" || v.Status != "BUILD" }), err
}

func (s *serverStep) judge(server servers.Server) (engine.Verdict, error) {
	switch {
	case resource.IsDeleting(server):
		return engine.Wait("the old server to be deleted"), nil
	case server.Status == "ACTIVE":
		return engine.Done(server.ID), nil
	case server.Status == "ERROR" && s.Blank() && s.NextZone != nil && s.Node.Zone != "" && strings.Contains(faultOf(server), "No valid host"):
		return s.tryNextZone(server), nil
	case server.Status == "ERROR" && s.Blank():
		return s.replace("server "+server.Name, faultOf(server), s.remove(server.ID))
	case server.Status == "ERROR":
		return engine.Verdict{}, failure.New(failure.Failed, "server %s is in ERROR: %s", server.Name, faultOf(server)).
			WithFix("The server has run before, so kcl does not replace it. Try `openstack server reboot --hard %s`, or ask the cloud's operator.", server.ID)
	case resource.IsOff(server.Status) && server.TaskState == "":
		return engine.Change("start server "+server.Name, func(ctx context.Context) error { return s.inv.Compute.Start(ctx, server.ID, server.Status) }), nil
	case server.Status != "BUILD" && server.TaskState == "" && !strings.Contains(server.Status, "REBOOT"):
		return engine.Verdict{}, fmt.Errorf("server %s is %s, and kcl did not put it in that state", server.Name, server.Status)
	}
	return engine.Wait("Nova to run the server (%s)", strings.TrimSpace(server.Status+" "+server.TaskState)), nil
}

// tryNextZone replaces a server that found no host. Nova lists every zone to everyone, also those that are for other flavors or projects.
func (s *serverStep) tryNextZone(server servers.Server) engine.Verdict {
	var next string
	summary := fmt.Sprintf("replace server %s, for which zone %s has no host, with one in another zone", server.Name, s.Node.Zone)
	return engine.Change(summary, func(ctx context.Context) (err error) {
		if err = s.inv.Servers.Discard(ctx, server.ID); err == nil {
			next, err = s.NextZone(ctx)
		}
		return err
	}).Then(func() { s.Node.Zone = next })
}

func faultOf(server servers.Server) string {
	return cmp.Or(strings.TrimSpace(server.Fault.Message), "Nova gives no reason")
}

// removeDuplicate deletes a server that a repeated request left. Only one of the duplicates can hold the port,
// and the other ends in ERROR with no address.
func (s *serverStep) removeDuplicate(duplicates []servers.Server) (engine.Verdict, error) {
	for _, server := range duplicates {
		switch {
		case resource.IsDeleting(server), server.Status == "BUILD":
			return engine.Wait("Nova to finish with a duplicate server"), nil
		case server.Status == "ERROR" && len(server.Addresses) == 0:
			return engine.Change("remove the duplicate server "+server.ID, s.remove(server.ID)), nil
		}
	}
	return engine.Verdict{}, failure.New(failure.Failed, "servers %s and %s both have the owner tag of %s", duplicates[0].ID, duplicates[1].ID, s.Node.Name).
		WithFix("Delete the one that is not in the cluster, or remove its %s metadata.", resource.MetadataID)
}

func (s *serverStep) remove(id string) func(context.Context) error {
	return func(ctx context.Context) error { return s.inv.Servers.Discard(ctx, id) }
}

func (s *serverStep) create(ctx context.Context) error {
	userData, err := s.UserData()
	if err != nil {
		return err
	}
	var nics []servers.Network
	for _, port := range s.nics {
		nics = append(nics, servers.Network{Port: port().ID})
	}
	opts := servers.CreateOpts{
		Name: s.Node.Server, ImageRef: s.ImageID, FlavorRef: s.FlavorID, AvailabilityZone: s.Node.Zone,
		Networks: nics, Metadata: resource.AddedTo(s.Node.Metadata, s.owner.Metadata(s.Node.Name)),
		// The data is encoded here, because gophercloud would guess whether it already is.
		UserData: base64.StdEncoding.AppendEncode(nil, userData),
	}
	if id := s.volumeID(); id != "" {
		// The volume outlives the server, so that it is not deleted with a server that fails to build.
		opts.ImageRef, opts.BlockDevice = "", []servers.BlockDevice{{UUID: id, SourceType: servers.SourceVolume, DestinationType: servers.DestinationVolume}}
	}
	// Bare metal often cannot reach the metadata service.
	if s.ConfigDrive || s.Node.BareMetal() {
		opts.ConfigDrive = new(true)
	}
	if s.Node.BareMetal() {
		opts.Metadata[resource.MetadataServerType] = spec.ServerBareMetal
	}
	if s.inv.Session.TagsServers() {
		opts.Tags = append([]string{resource.MetadataID + "=" + s.owner.ID}, s.Node.Tags...)
	}
	s.requested = true
	server, err := servers.Create(ctx, s.inv.Session.Compute, opts, servers.SchedulerHintOpts{Group: s.groupID()}).Extract()
	if err == nil {
		s.acceptedID = server.ID
		// The reply holds little more than the ID.
		server.Name, server.Metadata, server.Status = opts.Name, opts.Metadata, "BUILD"
	}
	return s.inv.Servers.Record(server, err)
}
