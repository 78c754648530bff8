package provision

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

// lockOf picks a cluster's lock and the bids for it.
func lockOf(owner Owner) picker {
	return func(l label) bool { return l.owner == owner && l.role == lockName(owner.Name) }
}

// lockPorts returns the lock and its bids, given a fresh listing of the disabled ports that have the owner tag as
// their description. It asks further only if the lock is not among them, as someone may have edited or enabled it.
func (p *Project) lockPorts(ctx context.Context, owner Owner, listed []ports.Port) ([]ports.Port, error) {
	isLock := lockOf(owner)
	found := slices.DeleteFunc(listed, func(port ports.Port) bool { return !isLock(p.ports.label(port)) })
	if slices.ContainsFunc(found, func(port ports.Port) bool { return !isBid(port) }) {
		return found, nil
	}
	candidates, err := p.ports.picked(ctx, isLock)
	if err == nil && len(candidates) == 0 && p.tracker.mayLackLockID() {
		if err = p.Identify(ctx); err == nil {
			candidates, err = p.ports.picked(ctx, isLock)
		}
	}
	for _, candidate := range candidates {
		if candidate.Description == owner.mark() && !candidate.AdminStateUp {
			continue // The fresh listing has it, unless it is gone.
		}
		switch port, err := ports.Get(ctx, p.session.Network, candidate.ID).Extract(); {
		case err == nil:
			found = append(found, *port)
		case cloud.Status(err) != http.StatusNotFound:
			return nil, fmt.Errorf("read the cluster's lock: %w", cloud.Explain(err))
		}
	}
	return found, err
}

// mayLackLockID reports whether the cluster has a lock that only Identify could find.
func (t *tracker) mayLackLockID() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	store := t.store.Load()
	return store != nil && t.inferred == nil && store.Cluster().Verified != ""
}

// saveLockID records the lock's port. A create makes that port after the nodes have got their last copy of the state.
// So that a second create changes nothing, the ID waits for the first operation, which saves the node inventory anyway.
func (b Builder) saveLockID(ctx context.Context) (engine.Verdict, error) {
	store := b.tracker.store.Load()
	if store == nil || store.Cluster().Roster == nil {
		return engine.Done(""), nil
	}
	found, err := b.ports.picked(ctx, lockOf(b.Owner))
	if found = slices.DeleteFunc(found, isBid); err == nil && len(found) == 1 {
		err = b.tracker.save(purpose{kind: KindPort, role: lockName(b.Owner.Name)}, found[0].ID)
	}
	return engine.Done(""), err
}
