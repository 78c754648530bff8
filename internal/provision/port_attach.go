package provision

import (
	"context"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/attachinterfaces"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// builtServer returns the node's server if it has been built, and so should hold the node's ports.
func (s *portStep) builtServer(ctx context.Context) (*servers.Server, error) {
	if s.node.Name == "" {
		return nil, nil
	}
	found, err := s.servers.picked(ctx, ofNode(s.Owner, s.node.Name))
	at := slices.IndexFunc(found, func(server servers.Server) bool {
		return !deleting(server) && slices.Contains([]string{"ACTIVE", "SHUTOFF", "REBOOT", "HARD_REBOOT"}, server.Status)
	})
	if at < 0 {
		return nil, err
	}
	return &found[at], err
}

// recreate replaces a port that was deleted. Another address will do only if no server is configured with the former one.
func (s *portStep) recreate(ctx context.Context, former state.Port) error {
	err := s.ports.record(s.create(ctx, former))
	if cloud.Status(err) == 0 || failure.Is(err, failure.Transient) {
		return err
	}
	s.servers.expire(0)
	switch server, listErr := s.builtServer(ctx); {
	case listErr != nil:
		return listErr
	case server != nil:
		return s.cannotReconnect(*server, err, fmt.Sprintf("If another port has %s, delete that port. On another project's network, only its owner can choose a port's address.", former.Address))
	}
	return s.ports.record(s.create(ctx, state.Port{}))
}

// checkAttachment attaches the port to the node's server, if that exists already. A new server gets it at boot.
func (s *portStep) checkAttachment(ctx context.Context, port ports.Port) (engine.Verdict, error) {
	server, err := s.builtServer(ctx)
	if err != nil || server == nil || port.DeviceID == server.ID {
		return engine.Done(""), err
	}
	// The two listings may be of different ages.
	fresh, err := s.unlisted(ctx, server.ID)
	if err != nil || len(fresh) == 0 || deleting(fresh[0]) {
		return engine.Done(""), err
	}
	now, err := ports.Get(ctx, s.session.Network, port.ID).Extract()
	switch err = s.ports.record(now, err); {
	case err != nil || now.DeviceID == server.ID:
		return engine.Done(""), err
	case now.DeviceID != "":
		return engine.Verdict{}, s.cannotReconnect(*server, fmt.Errorf("port %s of %s is attached to %s, and not to the node's server", port.ID, s.node.Name, now.DeviceID),
			fmt.Sprintf("Detach it with `openstack server remove port %s %s`.", now.DeviceID, port.ID))
	case fresh[0].TaskState != "":
		return engine.Wait("Nova to finish with server %s (%s)", server.Name, fresh[0].TaskState), nil
	}
	return engine.Change("attach port "+s.name+" to its server", func(ctx context.Context) error {
		// This is saved first, since the request may take effect and get no reply.
		if store := s.tracker.store.Load(); store != nil && s.number == 0 {
			if err := store.UpdateNode(s.node.Name, func(n *state.Node) { n.NewNIC = true }); err != nil {
				return err
			}
		}
		err := s.ports.record(nil, attachinterfaces.Create(ctx, s.session.Compute, server.ID, attachinterfaces.CreateOpts{PortID: port.ID}).Err)
		if cloud.Status(err) == 0 || failure.Is(err, failure.Transient) {
			return err
		}
		return s.cannotReconnect(*server, err, "If the server is locked, unlock it. If its hypervisor cannot add a NIC to a running server, stop the server.")
	}), nil
}

func (s *portStep) cannotReconnect(server servers.Server, cause error, advice string) error {
	giveUp := "run `kcl replace " + s.node.Name + "`"
	if s.node.ControlPlane {
		giveUp = "run `openstack server delete " + server.ID + "` and then `kcl repair`"
	}
	return failure.New(failure.Failed, "%w", cause).WithFix("%s Then run the same command again. To give up the node and its disk instead, %s.", advice, giveUp)
}
