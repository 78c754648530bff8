package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
)

const (
	// namesakePatience is how long a create waits for another one to give up the name.
	namesakePatience = 2 * time.Minute
	withdrawTimeout  = 10 * time.Minute
)

var errNameTaken = errors.New("another cluster has the same name")

// claimName returns the step that keeps two first creates of one name from both making servers. A new cluster has
// no lock yet, so its first port is its bid: each create makes that port and then lists all ports, and so at least one
// of two sees the other. A create continues only when it sees no namesake. Of two that see each other, the one with the
// lower ID waits for the other to withdraw.
func (c creation) claimName(network networkSteps) []*engine.Step {
	if record := c.store.Cluster(); c.examines || record.Verified != "" || record.Used["server"] {
		return nil
	}
	var waitingSince time.Time
	owner := c.cloud.Owner
	step := c.graph.Add(engine.Step{ID: "unique-name", Title: "No other cluster has the name", Phase: provision.PhaseNetwork, Timeout: 2 * namesakePatience})
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		others, err := c.cloud.Inventory.Namesakes(ctx, owner)
		if err != nil || len(others) == 0 {
			return engine.Done(""), err
		}
		if waitingSince.IsZero() {
			waitingSince = time.Now()
		}
		winner := slices.IndexFunc(others, func(n resource.Namesake) bool { return n.HasServers || n.ID < owner.ID })
		if winner < 0 && time.Since(waitingSince) < namesakePatience {
			return engine.Wait("another create of %s (ID %s) to withdraw", owner.Name, others[0].ID), nil
		}
		return engine.Verdict{}, failure.New(failure.Refused, "%w in this project: %s (ID %s)", errNameTaken, owner.Name, others[max(winner, 0)].ID).
			WithFix("Remove your own unfinished cluster with `kcl delete %s --id %s`, and choose another name.", owner.Name, owner.ID)
	}
	return []*engine.Step{step.After(network.ports[0][0].Step)}
}

// withdraw removes what a first create made before it lost the name to another, and returns the run's error.
func (o *Operation) withdraw(ctx context.Context, lost error, patience int) error {
	ctx, cancel := context.WithTimeout(ctx, withdrawTimeout)
	defer cancel()
	record := o.store.Cluster()
	d := &deletion{
		Operation: &Operation{Plan: Plan{Operation: opDelete, Cluster: record.Name}, graph: &engine.Graph{}, env: o.env, store: o.store},
		site:      o.custody.site, owner: ownerOf(record), local: o.store,
	}
	d.site.Invalidate()
	found, err := d.survey(ctx, record.ID)
	if err == nil {
		d.Plan.Removes = found[record.ID]
		err = d.planTeardown(ctx)
	}
	if err == nil {
		err = engine.Run(ctx, d.graph, engine.Options{TimeoutFactor: patience})
	}
	if err == nil {
		err = d.confirmGone(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w; what this create made could not be removed: %w", lost, err)
	}
	return failure.New(failure.Refused, "%w; this create removed what it had made", lost).WithFix("Choose another name. %s", howToGetState(record.Name))
}
