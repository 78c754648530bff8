package operation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/history"
	"example.com/kcl/internal/statesync"
)

// entersHistory is false for a run that has nothing to change, or no cluster to change.
func (o *Operation) entersHistory() bool {
	return o.Store != nil && o.shared.writesState && !o.Plan.Settled()
}

// runRecorded runs the graph, and records the run in the history on this machine. A history that cannot be written stops no run.
func (o *Operation) runRecorded(ctx context.Context, opts engine.Options) error {
	if !o.entersHistory() {
		return engine.Run(ctx, o.Graph, opts)
	}
	entry := history.Entry{Started: time.Now().UTC(), Who: statesync.Operator(o.Env, o.shared.project), Operation: o.Plan.Operation, Subjects: o.subjects()}
	_ = o.Store.Files().AddHistory(entry)
	err := engine.Run(ctx, o.Graph, opts)
	if entry.Ended, entry.Outcome = time.Now().UTC(), history.Done; err != nil {
		entry.Outcome = string(failure.CodeOf(err))
	}
	_ = o.Store.Files().AddHistory(entry)
	return err
}

// subjects names the first few things that the plan changes.
func (o *Operation) subjects() string {
	const shown = 5
	var all []string
	for _, change := range o.Plan.Changes {
		if subject := change.Sign + change.Subject; !slices.Contains(all, subject) {
			all = append(all, subject)
		}
	}
	if len(all) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:shown], ", "), len(all)-shown)
	}
	return strings.Join(all, ", ")
}
