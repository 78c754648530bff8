package statesync

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// ErrGone means that the cloud holds nothing of a cluster whose state is here.
var ErrGone = errors.New("is gone")

func GoneError(record state.Cluster) error {
	return failure.New(failure.Refused, "cluster %s %w: cloud %s holds nothing of it, so someone has deleted it", record.Name, ErrGone, record.Cloud).
		WithFix("Run `kcl delete %s --id %s` to remove its state from this machine.", record.Name, record.ID)
}

// CheckExists returns ErrGone for a cluster that had resources and has none now. It notes the answer for `kcl list`.
func CheckExists(ctx context.Context, site *session.Project, store *state.Store) error {
	record := store.Cluster()
	// The subnet is saved with the first port. A create that stopped before that may never have made anything.
	if record.SubnetID == "" {
		return nil
	}
	lock, err := clusterlock.New(site.Inventory, resource.OwnerOf(record)).Read(ctx)
	if err != nil {
		return err
	}
	gone := !lock.Exists()
	if gone {
		found, err := site.ListOwned(ctx, record.Name, resource.Scope{})
		if err != nil {
			return fmt.Errorf("look for the cluster's resources: %w", err)
		}
		gone = len(found[record.ID]) == 0
	}
	if store.NoteGone(gone); gone {
		return GoneError(record)
	}
	return nil
}
