package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

const (
	// latestSnapshot, in place of a snapshot's name, asks for the newest one that is usable.
	latestSnapshot = "latest"
	// uploadAllowance is how much later than its snapshot a copy may be dated in object storage, which knows only when it arrived.
	uploadAllowance = 15 * time.Minute
)

// mayBeOnWorker reports whether finding the named snapshot may need a route to the workers, which a restore may have to create first.
func (c *Cluster) mayBeOnWorker(name string) bool {
	place, _, _ := strings.Cut(name, "/")
	return name == latestSnapshot || slices.ContainsFunc(c.machines, func(m machine) bool { return !m.ControlPlane && m.Name == place })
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
	running := only(r.members(), func(m machine) bool { return !r.gone[m.Name] && m.isContacted() })
	if len(running) == 0 {
		r.postponed = len(r.runningWorkers()) > 0
	} else if err := r.cluster.gateway.Connect(ctx); err != nil {
		if r.postponed = len(running) < len(r.members()); !r.postponed {
			return failure.New(failure.Refused, "the control plane does not answer, and every snapshot on a node is reached through it: %w", err).
				WithFix("See `kcl doctor`. If a control-plane server is beyond repair, run `openstack server delete %s`, and then the same command again.", running[0].Server)
		}
	}
	if r.postponed {
		return ctx.Err()
	}
	warnings, err := r.fetchSource(ctx, running)
	r.warn(warnings...)
	return err
}

// isContacted is true once a node has proved that it holds its own host key.
func (m machine) isContacted() bool {
	return !m.blank() && m.store.Node(m.Name).OneTimeKey.Public == ""
}

func (r *restoration) runningWorkers() []machine {
	return only(r.cluster.machines, func(m machine) bool { return !m.ControlPlane && r.hasServer[m.Name] && m.isContacted() })
}

// fetchSource asks those control-plane nodes, the workers, this machine and object storage, and reads the snapshot.
func (r *restoration) fetchSource(ctx context.Context, controlPlane []machine) (warnings []string, err error) {
	workers := r.runningWorkers()
	list := r.cluster.listEverywhere(ctx, slices.Concat(controlPlane, workers))
	read := func(s Snapshot) (*source, error) { return r.cluster.readSnapshot(ctx, s, r.key, r.dryRun) }
	if r.lookup != latestSnapshot {
		named, err := list.find(r.lookup)
		if err == nil {
			r.source, err = read(named)
		}
		return nil, err
	}
	r.source, warnings, err = newestUsable(list, namesOf(only(workers, machine.holdsCopies)), read)
	return warnings, err
}

// newestUsable reads the newest snapshot that passes every check. It skips damaged copies, and says so. It refuses to settle
// for an older snapshot when a newer one is probably sound and only out of reach, since that would lose data for no reason.
func newestUsable(list Snapshots, holders []string, read func(Snapshot) (*source, error)) (_ *source, warnings []string, _ error) {
	holdersAreSilent := len(holders) > 0 && !slices.ContainsFunc(holders, func(name string) bool { return list.answered[name] })
	warnings = slices.Clone(list.Problems)
	var locked *Snapshot
	for _, candidate := range list.Snapshots {
		orOlder := fmt.Sprintf("To restore the snapshot of %s instead, pass --snapshot %s.", when(candidate.Taken), candidate.Name)
		switch {
		case snapshot.IsReplacedData(candidate.stored.Name):
			continue
		case holdersAreSilent && candidate.Survives && !candidate.inObjectStorage():
			return nil, nil, silentHolders(holders, list.Problems, " "+orOlder)
		case locked != nil && !candidate.inObjectStorage() && locked.Taken.Sub(candidate.Taken) > uploadAllowance:
			return nil, nil, failure.New(failure.BadInput, "the newest snapshot is %s, of %s, and kcl could not open it", locked.Name, when(locked.Taken)).
				WithEvidence(warnings).WithFix("Pass --identity with the private key of one of its recipients. %s", orOlder)
		}
		found, err := read(candidate)
		if !snapshot.IsUnusable(err) {
			return found, warnings, err
		}
		if candidate.inObjectStorage() && failure.Is(err, failure.BadInput) && locked == nil {
			locked = &candidate
		}
		warnings = append(warnings, fmt.Sprintf("%s was skipped: %s.", candidate.Name, strings.Replace(err.Error(), candidate.Name, "it", 1)))
	}
	if holdersAreSilent {
		return nil, nil, silentHolders(holders, warnings, "")
	}
	return nil, nil, failure.New(failure.Refused, "no usable snapshot was found on the nodes, on this machine or in object storage").WithEvidence(warnings).
		WithFix("Pass a file that `kcl backup` wrote. A copy in object storage needs --identity. etcd's data was not changed.")
}

func silentHolders(holders, evidence []string, alternative string) error {
	return failure.New(failure.Refused, "the newest copies are on %s, which did not answer", strings.Join(holders, " and ")).
		WithEvidence(evidence).WithFix("Start or reboot a worker's server, and run the same command again.%s", alternative)
}

// fetchPostponed adds the step that finds and checks the snapshot, once the control plane has servers again.
func (r *restoration) fetchPostponed() {
	step := r.step("fetch", "The snapshot", func(context.Context) (engine.Verdict, error) {
		if r.source != nil && r.record().Digest == r.source.Digest {
			return engine.Done(r.source.name + ", taken at " + when(r.source.Taken)), nil
		}
		return engine.Change("fetch and check the snapshot", func(ctx context.Context) error {
			warnings, err := r.fetchSource(ctx, r.members())
			if err != nil {
				return err
			}
			if err := r.store.Update(func(c *state.Cluster) { r.source.describeIn(&c.Restore) }); err != nil {
				return err
			}
			// The plan could not say these things.
			newer, problems := r.newerResources(ctx)
			r.remark("The snapshot is %s, taken at %s.", r.source.name, when(r.source.Taken))
			for _, warning := range slices.Concat(warnings, r.versionWarnings(), problems) {
				r.remark("%s", warning)
			}
			for _, change := range newer {
				r.remark("%s %s.", change.Subject, change.Text)
			}
			return nil
		}), nil
	})
	step.Timeout = snapshotTimeout
}

// describePostponed says what the plan can know of a snapshot that has not been chosen yet.
func (r *restoration) describePostponed() {
	which := "the newest usable one"
	if r.lookup != latestSnapshot {
		which = r.lookup
	}
	r.fact("Snapshot", which+", which is fetched and checked once the control plane has a server again")
	r.warn("Other nodes hold the snapshots, and kcl reaches them only through the control plane. So the snapshot's age, and the " +
		"resources that are newer than it, are reported during the run. If no usable snapshot is found, the run stops before it replaces any data.")
}
