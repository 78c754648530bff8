package provision

import (
	"context"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// removed is a check for the kinds that are gone once their deletion is answered.
func (s *shelf[T]) removed(pick picker) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		left, err := s.picked(ctx, pick)
		if err != nil || len(left) == 0 {
			return engine.Done("deleted"), err
		}
		l := s.label(left[0])
		return engine.Change("delete "+s.kind+" "+l.name, func(ctx context.Context) error { return s.delete(ctx, l.id) }), nil
	}
}

// serversRemoved also asks after knownID, if there is one, which Nova's list may leave out.
func (p *Project) serversRemoved(pick picker, knownID string) engine.Check {
	accepted := map[string]bool{}
	return func(ctx context.Context) (engine.Verdict, error) {
		p.servers.expire(pollAge)
		left, err := p.servers.picked(ctx, pick)
		if err == nil && len(left) == 0 && knownID != "" && !accepted[knownID] {
			left, err = p.unlisted(ctx, knownID)
		}
		if err != nil || len(left) == 0 {
			return engine.Done("deleted"), err
		}
		server := left[0]
		switch {
		case accepted[server.ID] || deleting(server):
			accepted[server.ID] = true
			return engine.Wait("Nova to delete the server (%s)", server.Status), nil
		case !pick(p.servers.label(server)):
			return engine.Verdict{}, disowned(server)
		}
		return engine.Destroy(p.servers.label(server).node, "delete server "+server.Name, func(ctx context.Context) error {
			err := p.servers.request(ctx, server.ID)
			accepted[server.ID] = err == nil
			return err
		}), nil
	}
}

func disowned(server servers.Server) error {
	return refuse("If its "+metaID+", "+metaCluster+" or "+metaNode+" metadata was changed, put that back. Otherwise delete it yourself.",
		"server %s (%s) is no longer marked as this node's, so kcl does not delete it", server.Name, server.ID)
}

func (p *Project) volumesRemoved(pick picker) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		p.volumes.expire(pollAge)
		left, err := p.volumes.picked(ctx, pick)
		if err != nil || len(left) == 0 {
			return engine.Done("deleted"), err
		}
		volume := left[0]
		switch {
		case volume.Status == "error_deleting":
			return engine.Verdict{}, failure.New(failure.Failed, "Cinder failed to delete volume %s", volume.ID).WithFix("Only the cloud's operator can reset it.")
		case volume.Status != "available" && !broken(volume):
			return engine.Wait("Cinder (%s)", volume.Status), nil
		}
		return engine.Destroy(p.volumes.label(volume).node, "delete volume "+volume.Name, func(ctx context.Context) error { return p.volumes.discard(ctx, volume.ID) }), nil
	}
}

func stuckVolumeFix(volume string) string {
	return "See `openstack volume show " + volume + "`. kcl removes no snapshot of it, and detaches it from no other server. Then run the same command again."
}
