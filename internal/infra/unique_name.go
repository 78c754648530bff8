package infra

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// nameWait is how long a create waits for another one to give up the name.
const nameWait = 2 * time.Minute

// ErrNameTaken is the error of a create that has lost its name to another.
var ErrNameTaken = errors.New("another cluster has the same name")

// ClaimName returns the step that keeps two first creates of one name from both creating servers. A new cluster has
// no lock yet, so its first port is its claim: each create creates that port and then lists all ports, and so at least one
// of two sees the other. A create continues only when it sees no other cluster of its name. Of two that see each other, the one with the
// lower ID waits for the other to withdraw.
func (b Builder) ClaimName(network NetworkSteps) []*engine.Step {
	if record := b.store.Cluster(); b.Diagnosing || record.IsCreated() || record.Reached(state.ServerRequested) {
		return nil
	}
	var waitingSince time.Time
	owner := b.Cloud.Owner
	step := b.Cloud.Graph.Add(engine.Step{ID: "unique-name", Title: "No other cluster has the name", Phase: provision.PhaseNetwork, Timeout: 2 * nameWait})
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		others, err := b.Cloud.Inventory.Namesakes(ctx, owner)
		if err != nil || len(others) == 0 {
			return engine.Done(""), err
		}
		if waitingSince.IsZero() {
			waitingSince = time.Now()
		}
		winner := slices.IndexFunc(others, func(n resource.Namesake) bool { return n.HasServers || n.ID < owner.ID })
		if winner < 0 && time.Since(waitingSince) < nameWait {
			return engine.Wait("another create of %s (ID %s) to withdraw", owner.Name, others[0].ID), nil
		}
		return engine.Verdict{}, failure.New(failure.Refused, "%w in this project: %s (ID %s)", ErrNameTaken, owner.Name, others[max(winner, 0)].ID).
			WithFix("Remove your own unfinished cluster with `kcl delete %s --id %s`, and choose another name.", owner.Name, owner.ID)
	}
	return []*engine.Step{step.After(network.ports[0][0].Step)}
}
