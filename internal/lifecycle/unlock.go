package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/state"
)

// Unlock plans breaking the claim that a run has on a cluster's lock. It needs no state.
func Unlock(ctx context.Context, env Env, dryRun bool) (*Operation, error) {
	return byMarks(ctx, env, "unlock", dryRun, func(d *deletion, id string) error {
		if err := d.findOwner(ctx, id); err != nil {
			return err
		}
		d.store = nil
		lock := clusterlock.New(d.site.Inventory, d.owner)
		found, err := lock.Read(ctx)
		if err != nil {
			return err
		}
		if claim, held := found.Rival(""); held {
			d.warn(fmt.Sprintf("That run renewed the lock %s ago. If it is alive, it stops within about %s; wait that long before you begin.",
				clusterlock.TTL-found.Left(claim), renewEvery))
			change := Change{Sign: Removes, Subject: "lock", Text: "break the claim of " + claim.String(), Destructive: true, Requested: true}
			d.once("unlock", change, func(ctx context.Context) error {
				// Only the claim that the plan showed is broken, not that of a run that has begun since.
				if err := lock.Release(ctx, claim.Run, state.Version{}); !errors.Is(err, clusterlock.ErrLost) {
					return err
				}
				return refuseLocked(ctx, lock)
			})
		}
		d.Plan.Steps, err = engine.Plan(ctx, d.graph)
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
