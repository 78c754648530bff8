package provision

import (
	"context"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	// protectionTag, on any of a cluster's ports, stops delete. Clusters that exist depend on its wording.
	protectionTag = "kcl-deletion-protection"
	extensionTags = "standard-attr-tag"
)

// ProtectionSubject is the subject of the destructive change that lifts the deletion protection.
const ProtectionSubject = "deletionProtection"

func protects(p ports.Port) bool { return slices.Contains(p.Tags, protectionTag) }

// protectedPorts returns the ports that have the protection tag, by the cluster that they protect. A port whose
// owner tag was edited away still protects the cluster of its server, its security groups or its network.
func (p *Project) protectedPorts(ctx context.Context) (map[Owner][]ports.Port, error) {
	tagged, err := p.ports.find(ctx, protects)
	found := map[Owner][]ports.Port{}
	for _, port := range tagged {
		owner := p.ports.label(port).owner
		if owner.ID == "" {
			related, err := marked(ctx, []anyShelf{p.servers, p.groups, p.networks})
			if err != nil {
				return nil, err
			}
			ids := append([]string{port.DeviceID, port.NetworkID}, port.SecurityGroups...)
			if at := slices.IndexFunc(related, func(r markedResource) bool { return slices.Contains(ids, r.ID) }); at >= 0 {
				owner = related[at].owner
			}
		}
		found[owner] = append(found[owner], port)
	}
	return found, err
}

// Protected returns the IDs of the clusters of that name that must not be deleted.
func (p *Project) Protected(ctx context.Context, name string) (ids []string, err error) {
	protected, err := p.protectedPorts(ctx)
	for owner := range protected {
		if owner.Name == name {
			ids = append(ids, owner.ID)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// Protection records in the cloud whether the cluster may be deleted. It uses
// a port, which is there from the start and outlives its server.
func (b Builder) Protection(on bool, port engine.Out[Port]) *engine.Step {
	step := b.Unprotect()
	thePort := engine.Input(step, port)
	if on {
		step.Check = func(ctx context.Context) (engine.Verdict, error) { return b.protect(ctx, thePort().ID) }
	}
	return step
}

func (b Builder) protect(ctx context.Context, portID string) (engine.Verdict, error) {
	tagged, err := b.ports.find(ctx, func(p ports.Port) bool { return p.ID == portID && protects(p) })
	if err != nil || len(tagged) > 0 {
		return engine.Done("on"), err
	}
	aliases, err := b.extensions.all(ctx)
	if err == nil && !slices.Contains(aliases, extensionTags) {
		err = failure.New(failure.Refused, "deletionProtection is recorded as a tag on a port, and this cloud's Neutron has no tags (%s)", extensionTags).
			WithFix("Remove deletionProtection from the file, then run the same command again.")
	}
	return engine.Change("protect the cluster from deletion", func(ctx context.Context) error {
		return b.ports.record(nil, attributestags.Add(ctx, b.session.Network, "ports", portID, protectionTag).Err)
	}), err
}

// Unprotect takes the protection off every port of the cluster.
func (b Builder) Unprotect() *engine.Step {
	step := b.networkStep("deletion-protection", "Deletion protection")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		protected, err := b.protectedPorts(ctx)
		tagged := protected[b.Owner]
		if err != nil || len(tagged) == 0 {
			return engine.Done("off"), err
		}
		return engine.Destroy(ProtectionSubject, "lift the deletion protection on port "+tagged[0].Name, func(ctx context.Context) error {
			err := attributestags.Delete(ctx, b.session.Network, "ports", tagged[0].ID, protectionTag).Err
			if cloud.Status(err) == http.StatusNotFound {
				err = nil
			}
			return b.ports.record(nil, err)
		}), nil
	}
	return step
}
