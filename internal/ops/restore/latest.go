package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
)

const (
	// latestSnapshot, in place of a snapshot's name, asks for the newest one that is usable.
	latestSnapshot = "latest"
	// repeatWindow is how long after a restore of the latest snapshot the same command counts as its retry, and succeeds with no change.
	repeatWindow = time.Hour
	// uploadAllowance is how much later than its snapshot a copy may be dated in object storage, which knows only when it arrived.
	uploadAllowance = 15 * time.Minute
	readAttempts    = 3
)

// mayBeOnWorker reports whether finding the named snapshot may need a route to the workers, which a restore may have to create first.
func mayBeOnWorker(c *existing.Cluster, name string) bool {
	place, _, _ := strings.Cut(name, "/")
	return name == latestSnapshot || slices.ContainsFunc(c.Clients.Nodes, func(m inventory.Node) bool { return !m.ControlPlane && m.Name == place })
}

// isRepeat reports whether this command has already started etcd from a snapshot. Running it again must then finish
// that restore, although the restored cluster has taken newer snapshots since.
func (r *restoration) isRepeat() bool {
	last := r.record()
	started := last.Stage == state.Starting || last.Stage == state.Settling || last.Stage == state.Restored
	return started && r.lookup != "" && (r.lookup == last.Source || r.lookup == latestSnapshot && last.Latest)
}

// findSource reads the snapshot that lookup names. If the workers cannot be reached until the control plane has
// a server again, it leaves that to the run.
func (r *restoration) findSource(ctx context.Context) error {
	running := inventory.Where(r.members(), func(m inventory.Node) bool { return !r.gone[m.Name] && m.IsContacted() })
	if len(running) == 0 {
		r.postponed = len(r.runningWorkers()) > 0
	} else if err := r.Cluster.Clients.Gateway.Connect(ctx); err != nil {
		if r.postponed = len(running) < len(r.members()); !r.postponed {
			return failure.New(failure.Refused, "the control plane does not answer, and every snapshot on a node is reached through it: %w", err).
				WithFix("See `kcl doctor`. If a control-plane server is beyond repair, run `openstack server delete %s`, and then the same command again.", running[0].Server)
		}
	}
	if r.postponed {
		return ctx.Err()
	}
	warnings, err := r.fetchSource(ctx, running)
	r.Plan.Warn(warnings...)
	return err
}

func (r *restoration) runningWorkers() []inventory.Node {
	return inventory.Where(r.Cluster.Clients.Nodes, func(m inventory.Node) bool { return !m.ControlPlane && r.hasServer[m.Name] && m.IsContacted() })
}

// fetchSource asks those control-plane nodes, the workers, this machine and object storage, and reads the snapshot.
func (r *restoration) fetchSource(ctx context.Context, controlPlane []inventory.Node) (warnings []string, err error) {
	workers := r.runningWorkers()
	list := snapshots.ListEverywhere(ctx, r.Cluster, slices.Concat(controlPlane, workers))
	read := func(s snapshots.Snapshot) (found *source, err error) {
		// Giving up on a damaged copy ends its connection, which the next copy may be sharing.
		for range readAttempts {
			if found, err = readSnapshot(ctx, r.Cluster, s, r.key, r.DryRun); !failure.IsCausedBy(err, failure.Transient) {
				break
			}
		}
		return found, err
	}
	if r.lookup != latestSnapshot {
		named, err := list.Find(r.lookup)
		if err == nil {
			r.source, err = read(named)
		}
		return nil, err
	}
	r.source, warnings, err = newestUsable(list, inventory.Names(inventory.Where(workers, inventory.Node.HoldsSnapshotCopies)), read)
	return warnings, err
}

// newestUsable reads the newest snapshot that passes every check. It skips damaged copies, and says so. It refuses to settle
// for an older snapshot when a newer one is probably sound and only out of reach, since that would lose data for no reason.
func newestUsable(list snapshots.Listing, holders []string, read func(snapshots.Snapshot) (*source, error)) (*source, []string, error) {
	search := latestSearch{warnings: slices.Clone(list.Problems)}
	if !slices.ContainsFunc(holders, func(name string) bool { return list.Answered[name] }) {
		search.silentHolders = holders
	}
	for _, candidate := range list.Snapshots {
		if snapshot.IsReplacedData(candidate.Stored.Name) {
			continue
		}
		if refusal := search.refuse(candidate); refusal != nil {
			return nil, nil, refusal.WithFix("%s To restore the snapshot of %s instead, pass --snapshot %s.", refusal.Fix, snapshots.FormatTime(candidate.Taken), candidate.Name)
		}
		found, err := read(candidate)
		if !snapshot.IsUnusable(err) && !failure.IsCausedBy(err, failure.Transient) {
			return found, search.warnings, err
		}
		search.skip(candidate, err)
	}
	// Nothing is left, which is like a snapshot that is older than any other.
	if refusal := search.refuse(snapshots.Snapshot{Survives: true}); refusal != nil {
		return nil, nil, refusal
	}
	return nil, nil, failure.New(failure.Refused, "no usable snapshot was found on the nodes, on this machine or in object storage").WithEvidence(search.warnings).
		WithFix("Pass a file that `kcl backup` wrote. etcd's data was not changed.")
}

// latestSearch remembers what the search for the latest snapshot could not reach.
type latestSearch struct {
	warnings []string
	// silentHolders names the holders, if none of them answered.
	silentHolders []string
	// locked is the newest copy in object storage that no key opened, and interrupted the newest one whose transfer failed.
	locked, interrupted *snapshots.Snapshot
}

func (s *latestSearch) skip(candidate snapshots.Snapshot, err error) {
	s.warnings = append(s.warnings, fmt.Sprintf("%s was skipped: %s.", candidate.Name, strings.Replace(err.Error(), candidate.Name, "it", 1)))
	switch {
	case failure.IsCausedBy(err, failure.Transient):
		s.interrupted = cmp.Or(s.interrupted, &candidate)
	case candidate.InObjectStorage() && failure.Is(err, failure.BadInput):
		s.locked = cmp.Or(s.locked, &candidate)
	}
}

// refuse says why the candidate is probably not the newest sound snapshot. It is nil if there is no reason to think so.
func (s *latestSearch) refuse(candidate snapshots.Snapshot) *failure.Error {
	switch {
	case s.interrupted != nil && candidate.Taken.Before(s.interrupted.Taken):
		return failure.New(failure.Transient, "the newest snapshot is %s, and its transfer failed", s.interrupted.Name).
			WithEvidence(s.warnings).WithFix("Run the same command again.")
	case candidate.InObjectStorage():
		return nil
	case len(s.silentHolders) > 0 && candidate.Survives:
		return failure.New(failure.Refused, "the newest copies are on %s, which did not answer", strings.Join(s.silentHolders, " and ")).
			WithEvidence(s.warnings).WithFix("Start or reboot a worker's server, and run the same command again.")
	case s.locked != nil && s.locked.Taken.Sub(candidate.Taken) > uploadAllowance:
		return failure.New(failure.BadInput, "the newest snapshot is %s, of %s, and kcl could not open it", s.locked.Name, snapshots.FormatTime(s.locked.Taken)).
			WithEvidence(s.warnings).WithFix("Pass --identity with the private key of one of its recipients.")
	}
	return nil
}

// fetchPostponed adds the step that finds and checks the snapshot, once the control plane has servers again.
func (r *restoration) fetchPostponed() {
	step := r.Steps.Step("fetch", "The snapshot", func(context.Context) (engine.Verdict, error) {
		if r.source != nil && r.record().Digest == r.source.Digest {
			return engine.Done(r.source.name + ", taken at " + snapshots.FormatTime(r.source.Taken)), nil
		}
		return engine.Change("fetch and check the snapshot", func(ctx context.Context) error {
			warnings, err := r.fetchSource(ctx, r.members())
			if err != nil {
				return err
			}
			if err := r.Store.Update(func(c *state.Cluster) { r.source.describeIn(&c.Restore) }); err != nil {
				return err
			}
			// The plan could not say these things.
			newer, problems := r.newerResources(ctx)
			r.Operation.Remarkf("The snapshot is %s, taken at %s.", r.source.name, snapshots.FormatTime(r.source.Taken))
			for _, warning := range slices.Concat(warnings, r.versionWarnings(), problems) {
				r.Operation.Remarkf("%s", warning)
			}
			for _, change := range newer {
				r.Operation.Remarkf("%s %s.", change.Subject, change.Text)
			}
			return nil
		}), nil
	})
	step.Timeout = snapshots.Timeout
}

// describePostponed says what the plan can know of a snapshot that has not been chosen yet.
func (r *restoration) describePostponed() {
	which := "the newest usable one"
	if r.lookup != latestSnapshot {
		which = r.lookup
	}
	r.Plan.AddFact("Snapshot", which+", which is fetched and checked once the control plane has a server again")
	r.Plan.Warn("Other nodes hold the snapshots, and kcl reaches them only through the control plane. So the snapshot's age, and the " +
		"resources that are newer than it, are reported during the run. If no usable snapshot is found, the run stops before it replaces any data.")
}
