package handover

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/discovery"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// Unlock plans breaking the claim that a run has on a cluster's lock. It needs no state.
func Unlock(ctx context.Context, env session.Env, dryRun bool) (*operation.Operation, error) {
	return discovery.Begin(ctx, env, "unlock", dryRun, func(d *discovery.Finder, id string) error {
		if err := discovery.FindOwner(ctx, d, id); err != nil {
			return err
		}
		d.Store = nil
		lock := clusterlock.New(d.Site.Inventory, d.Owner)
		found, err := lock.Read(ctx)
		if err != nil {
			return err
		}
		if claim, held := found.Rival(""); held {
			d.Plan.Warn(fmt.Sprintf("That run renewed the lock %s ago. If it is alive, it stops within about %s; wait that long before you begin.",
				clusterlock.TTL-found.Left(claim), statesync.RenewEvery))
			change := plan.Change{Sign: plan.Removes, Subject: "lock", Text: "break the claim of " + claim.String(), Destructive: true, Requested: true}
			d.Once("unlock", change, func(ctx context.Context) error {
				// Only the claim that the plan showed is broken, not that of a run that has begun since.
				if err := lock.Release(ctx, claim.Run, state.Version{}); !errors.Is(err, clusterlock.ErrLost) {
					return err
				}
				return refuseLocked(ctx, lock)
			})
		}
		d.Plan.Steps, err = engine.Plan(ctx, d.Graph)
		return err
	})
}

func refuseLocked(ctx context.Context, lock clusterlock.Lock) error {
	found, err := lock.Read(ctx)
	if claim, held := found.Rival(""); held {
		return failure.New(failure.Refused, "%s has taken the lock since the plan was made", claim).WithFix("Wait for that run to end.")
	}
	return err
}
