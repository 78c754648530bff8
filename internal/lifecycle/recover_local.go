package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// planKeepLocal gives up the cluster's own state for the one here.
func (d *deletion) planKeepLocal(ctx context.Context, local *state.Store, opts RecoverOptions) error {
	if local == nil {
		return failure.New(failure.BadInput, "there is no state of cluster %s here to keep", d.owner.Name).WithFix("Leave out --keep-local, or `kcl import` one first.")
	}
	if err := d.claim(ctx, d.site, d.owner, local.Cluster().Verified != "", opts.DryRun); err != nil {
		return err
	}
	have, err := local.Snapshot()
	if err != nil {
		return err
	}
	floor := d.custody.floor
	other, why := refresher{env: d.env, site: d.site, floor: floor}.fromNodes(ctx, have)
	if have.Lineage.Covers(floor) && have.Lineage.Covers(other.Version()) && !errors.Is(why, errUnread) {
		d.fact("State", fmt.Sprintf("version %d is here, and is the latest", have.Version().Serial))
		return nil
	}
	d.warn("Nodes and keys that only the other state knows are forgotten. Colleagues who have that state must run `kcl recover`.")
	if other.Version() != have.Version() {
		d.fact("Secrets", "the other state's encryption keys, if it has any, are kept")
	} else {
		d.warn("No node gave the other state. If it has a newer encryption key, the Secrets and snapshots written with that key become unreadable.")
	}
	next, err := d.warnOfOrphans(ctx, local.Cluster().Nodes())
	if err != nil {
		return err
	}
	change := Change{Sign: Alters, Subject: "state", Text: "give up the cluster's own state for the one here", Destructive: true, Requested: true}
	d.once("state", change, func(ctx context.Context) error {
		if err := cmp.Or(keepEncryptionKeys(local, other.Cluster().Encryption), skipNames(local, max(next, other.Cluster().Nodes().Next))); err != nil {
			return err
		}
		return d.outrank(ctx, local, have, other)
	})
	return nil
}

// warnOfOrphans names the servers that are not on the roster. It returns the first node number that nothing in the cloud has.
func (d *deletion) warnOfOrphans(ctx context.Context, roster *state.Roster) (next int, err error) {
	found, err := d.site.ListOwned(ctx, d.owner.Name, resource.Scope{})
	ofNode := regexp.MustCompile(`^` + d.owner.Name + `-(node-([0-9]+))$`)
	for _, r := range found[d.owner.ID] {
		parts := ofNode.FindStringSubmatch(r.Name)
		if parts == nil {
			continue
		}
		number, _ := strconv.Atoi(parts[2]) // The pattern has checked it.
		if next = max(next, number+1); r.Kind == resource.KindServer && roster.Find(parts[1]) == nil {
			d.warn(fmt.Sprintf("Server %s (%s) is not in the state here. kcl will not look after it, and a restore cuts it off. "+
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
	if err := cmp.Or(store.Persist(), enrol(store)); err != nil {
		return err
	}
	return store.UpdateRoster(func(r *state.Roster) { r.Next = next })
}

// outrank gives the local state a serial beyond any other's, and writes it to the nodes and the lock.
func (d *deletion) outrank(ctx context.Context, local *state.Store, have, other state.Snapshot) error {
	if other.Version() != have.Version() {
		dir, err := d.env.Home.ArchiveSnapshot(other)
		if err != nil {
			return err
		}
		d.remark("The state that was given up is in %s.", dir)
	}
	nodes, err := newFleet(local, d.env)
	if err != nil {
		return err
	}
	defer nodes.Close()
	highest := d.custody.floor.Serial
	if copies, _ := nodes.copies(ctx, askTimeout); len(copies) > 0 {
		highest = max(highest, copies[0].version.Serial)
	}
	sealed, err := local.SealAbove(highest)
	if err != nil {
		return err
	}
	if err := newCopier(d.env, local, sealed.Version().Serial, func(state.Version) {}).finish(ctx); err != nil {
		d.remark("No control-plane node took the state (%v). The next operation tries again.", err)
	}
	if l := d.custody.lease; l != nil {
		l.record(sealed.Version())
		return l.renew(ctx)
	}
	return nil
}
