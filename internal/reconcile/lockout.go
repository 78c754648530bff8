package reconcile

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// accessTimeout allows for a cloud's firewall taking a moment to follow.
const accessTimeout = 20 * time.Second

// refuseLockOut refuses CIDRs that leave out this machine's address, as a node sees it. If a load balancer hides that
// address, or the bastion changes, it saves the former settings for testAccess.
func refuseLockOut(ctx context.Context, c *existing.Cluster, file *clusterfile.Resolved) error {
	record, wanted := c.Store.Cluster(), file.Access.AllowedCIDRs
	former := record.Spec.Access.AllowedCIDRs
	if wanted == nil || record.Choices.NoSecurityGroups || slices.Equal(former, wanted) && file.Access.Bastion == record.Spec.Access.Bastion {
		return nil
	}
	caller, err := c.Clients.Gateway.Caller(ctx)
	holds := func(p netip.Prefix) bool { return p.Contains(caller) }
	switch {
	case err != nil:
		// This machine is locked out already, and the file may be what lets it in.
		return ctx.Err()
	case file.Access.Bastion != record.Spec.Access.Bastion, len(c.Clients.Nodes[0].SSHProxies()) > 0 && slices.ContainsFunc(inventory.NodeCIDRs(record), holds):
		return c.Store.Update(func(r *state.Cluster) { r.PreviousAccess = cmp.Or(r.PreviousAccess, &record.Spec.Access) })
	case !slices.ContainsFunc(wanted, holds):
		return failure.New(failure.Refused, "%w", clusterfile.Problems{file.Problem("access.allowedCIDRs",
			"this would lock you out, because your connections reach the cluster from "+caller.String(), "Add "+netip.PrefixFrom(caller, caller.BitLen()).String()+", or apply the file from within those CIDRs.")})
	}
	return nil
}

// testAccess adds the steps that try a new connection, and restore the former access settings if it fails.
func testAccess(t *maintenance.Task) {
	former := t.Store.Cluster().PreviousAccess
	if former == nil {
		return
	}
	var lost error
	mustRevert := func(record state.Cluster) bool { return lost != nil && !reflect.DeepEqual(record.Spec.Access, *former) }
	t.Steps.On("way-in", "Access still works", t.Health.IsUsableControlPlane, func(b converge.Builder) {
		deadline := sync.OnceValue(func() time.Time { return time.Now().Add(accessTimeout) })
		tried := func(ctx context.Context) (engine.Verdict, error) {
			end := deadline()
			if lost = b.Clients.Gateway.Connect(ctx); lost != nil && time.Now().Before(end) {
				return engine.Wait("%v", lost), nil
			}
			return engine.Done(""), nil
		}
		reverted := maintenance.EditState(t.Store, "restore the former access settings", mustRevert, func(record *state.Cluster) {
			file := *record.Spec
			file.Access, record.Spec = *former, &file
		})
		b.Graph.Add(engine.Step{ID: "way-in", Title: "A new connection", Check: engine.Sequence(tried, reverted)})
	})
	t.Steps.On("way-back", "The network", t.Health.IsUsableControlPlane, func(b converge.Builder) {
		if lost != nil {
			b.Infra.Network()
		}
	})
	ended := maintenance.EditState(t.Store, "confirm the new access settings", func(record state.Cluster) bool { return record.PreviousAccess != nil }, func(record *state.Cluster) { record.PreviousAccess = nil })
	t.Steps.Step("locked-out", "The access settings are confirmed", engine.Sequence(ended, func(context.Context) (engine.Verdict, error) {
		if lost == nil {
			return engine.Done(""), nil
		}
		return engine.Verdict{}, failure.New(failure.Refused, "the new access settings locked this machine out, so the previous settings were restored: %v", lost).
			WithFix("Add the source address from which this machine reaches the cloud to access.allowedCIDRs, and apply the file again.")
	}))
}
