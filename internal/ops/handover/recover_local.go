package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"example.com/kcl/internal/discovery"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// planKeepLocal gives up the cluster's own state for the one here.
func planKeepLocal(ctx context.Context, d *discovery.Finder, local *state.Store, opts RecoverOptions) error {
	if local == nil {
		return failure.New(failure.BadInput, "there is no state of cluster %s here to keep", d.Owner.Name).WithFix("Leave out --keep-local, or `kcl import` one first.")
	}
	if err := d.LockCluster(ctx, d.Site, d.Owner, local.Cluster().IsCreated(), opts.DryRun); err != nil {
		return err
	}
	have, err := local.Snapshot()
	if err != nil {
		return err
	}
	floor := d.Hold.MinVersion
	other, why := statesync.Refresher{Env: d.Env, Site: d.Site, Floor: floor}.FromNodes(ctx, have)
	if have.Lineage.Covers(floor) && have.Lineage.Covers(other.Version()) && !errors.Is(why, statesync.ErrUnread) {
		d.Plan.AddFact("State", fmt.Sprintf("version %d is here, and is the latest", have.Version().Serial))
		return nil
	}
	d.Plan.Warn("Nodes and keys that only the other state knows are forgotten. Colleagues who have that state must run `kcl recover`.")
	if other.Version() != have.Version() {
		d.Plan.AddFact("Secrets", "the other state's encryption keys, if it has any, are kept")
	} else {
		d.Plan.Warn("No node gave the other state. If it has a newer encryption key, the Secrets and snapshots written with that key become unreadable.")
	}
	next, err := warnOfOrphans(ctx, d, local.Cluster().Nodes())
	if err != nil {
		return err
	}
	change := plan.Change{Sign: plan.Alters, Subject: "state", Text: "give up the cluster's own state for the one here", Destructive: true, Requested: true}
	d.Once("state", change, func(ctx context.Context) error {
		if err := cmp.Or(encryption.KeepKeys(local, other.Cluster().Encryption), skipNames(local, max(next, other.Cluster().Nodes().Next))); err != nil {
			return err
		}
		return outrank(ctx, d, local, have, other)
	})
	return nil
}

// warnOfOrphans names the servers that are not on the roster. It returns the first node number that nothing in the cloud has.
func warnOfOrphans(ctx context.Context, d *discovery.Finder, roster *state.Roster) (next int, err error) {
	found, err := d.Site.ListOwned(ctx, d.Owner.Name, resource.Scope{})
	ofNode := regexp.MustCompile(`^` + d.Owner.Name + `-(node-([0-9]+))$`)
	for _, r := range found[d.Owner.ID] {
		parts := ofNode.FindStringSubmatch(r.Name)
		if parts == nil {
			continue
		}
		number, _ := strconv.Atoi(parts[2]) // The pattern has checked it.
		if next = max(next, number+1); r.Kind == resource.KindServer && roster.Find(parts[1]) == nil {
			d.Plan.Warn(fmt.Sprintf("Server %s (%s) is not in the state here. kcl will not look after it, and a restore cuts it off. "+
				"Move its workloads and delete it; `kcl delete` also removes it.", r.Name, r.ID))
		}
	}
	return next, err
}

// skipNames keeps a new node from taking the name, and with it the server, of one that the state has forgotten.
func skipNames(store *state.Store, next int) error {
	if next <= store.Cluster().Nodes().Next {
		return nil
	}
	if err := store.Persist(); err != nil {
		return err
	}
	return store.UpdateRoster(func(r *state.Roster) { r.Next = next })
}

// outrank gives the local state a serial beyond any other's, and writes it to the nodes and the lock.
func outrank(ctx context.Context, d *discovery.Finder, local *state.Store, have, other state.Snapshot) error {
	if other.Version() != have.Version() {
		dir, err := d.Env.Home.ArchiveSnapshot(other)
		if err != nil {
			return err
		}
		d.Remarkf("The state that was given up is in %s.", dir)
	}
	nodes, err := d.Env.Clients(local)
	if err != nil {
		return err
	}
	defer nodes.Close()
	highest := d.Hold.MinVersion.Serial
	if copies, _ := statesync.ListCopies(ctx, nodes, statesync.AskTimeout); len(copies) > 0 {
		highest = max(highest, copies[0].Version.Serial)
	}
	sealed, err := local.SealAbove(highest)
	if err != nil {
		return err
	}
	if err := statesync.NewCopier(d.Env, local, sealed.Version().Serial, func(state.Version) {}).Finish(ctx); err != nil {
		d.Remarkf("No control-plane node took the state (%v). The next operation tries again.", err)
	}
	if l := d.Hold.Lock; l != nil {
		l.Record(sealed.Version())
		return l.Renew(ctx)
	}
	return nil
}
