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
	"example.com/kcl/internal/provision/resource"
)

// ProtectionSubject is the subject of the destructive change that lifts the deletion protection.
const ProtectionSubject = "deletionProtection"

// Protection records in the cloud whether the cluster may be deleted. It tags a port, which exists from the start and outlives its server.
func (b Builder) Protection(on bool, port engine.Out[Port]) *engine.Step {
	step := b.Unprotect()
	thePort := engine.Input(step, port)
	if on {
		step.Check = func(ctx context.Context) (engine.Verdict, error) { return protect(ctx, b.Inventory, thePort().ID) }
	}
	return step
}

// Unprotect takes the protection off every port of the cluster.
func (b Builder) Unprotect() *engine.Step {
	step := b.networkStep("deletion-protection", "Deletion protection")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		protected, err := b.Inventory.ProtectedPorts(ctx)
		tagged := protected[b.Owner]
		if err != nil || len(tagged) == 0 {
			return engine.Done("off"), err
		}
		return engine.Destroy(ProtectionSubject, "turn off the deletion protection on port "+tagged[0].Name, func(ctx context.Context) error {
			err := attributestags.Delete(ctx, b.Inventory.Session.Network, "ports", tagged[0].ID, resource.ProtectionTag).Err
			if cloud.Status(err) == http.StatusNotFound {
				err = nil
			}
			return b.Inventory.Ports.Record(nil, err)
		}), nil
	}
	return step
}

func protect(ctx context.Context, inv *resource.Inventory, portID string) (engine.Verdict, error) {
	tagged, err := inv.Ports.Any(ctx, func(p ports.Port) bool { return p.ID == portID && resource.IsProtected(p) })
	if err != nil || tagged {
		return engine.Done("on"), err
	}
	aliases, err := inv.Extensions.All(ctx)
	if err == nil && !slices.Contains(aliases, resource.ExtensionTags) {
		err = failure.New(failure.Refused, "deletionProtection is recorded as a tag on a port, and this cloud's Neutron has no tags (%s)", resource.ExtensionTags).
			WithFix("Remove deletionProtection from the file, then run the same command again.")
	}
	return engine.Change("protect the cluster from deletion", func(ctx context.Context) error {
		return inv.Ports.Record(nil, attributestags.Add(ctx, inv.Session.Network, "ports", portID, resource.ProtectionTag).Err)
	}), err
}
