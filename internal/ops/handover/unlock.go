package handover

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// Unlock plans breaking the claim that a run has on the cluster lock. It needs no state.
func Unlock(ctx context.Context, env session.Env, dryRun bool) (*operation.Operation, error) {
	return operation.Find(ctx, env, "unlock", dryRun, func(f *operation.Finder) error {
		if err := f.IdentifyExisting(ctx); err != nil {
			return err
		}
		return planUnlock(ctx, f.Op, f.Project.ClusterLock(f.Owner))
	})
}

func planUnlock(ctx context.Context, op *operation.Operation, lock clusterlock.Lock) error {
	found, err := lock.Read(ctx)
	claim, held := found.Rival("")
	if err != nil || !held {
		return err
	}
	op.Plan.Warn(fmt.Sprintf("That run renewed the lock %s ago. If it is still running, it stops within about %s; wait that long before you begin.",
		clusterlock.TTL-found.Left(claim), statesync.RenewEvery))
	change := plan.Change{Sign: plan.Removes, Subject: "lock", Text: "release the lock held by " + claim.String(), Destructive: true, Requested: true}
	op.Once("unlock", change, func(ctx context.Context) error {
		// Only the claim that the plan showed is broken, not that of a run that has started since.
		if err := lock.Release(ctx, claim.Run, state.Version{}); !errors.Is(err, clusterlock.ErrLost) {
			return err
		}
		found, err := lock.Read(ctx)
		if newer, held := found.Rival(""); held {
			return failure.New(failure.Refused, "%s has taken the lock since the plan was made", newer).WithFix("Wait for that run to end.")
		}
		return err
	})
	return nil
}
