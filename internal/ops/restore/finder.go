package restore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/vault"
)

const (
	// latestSnapshot, in place of a snapshot's name, asks for the newest one that is usable.
	latestSnapshot = "latest"
	// uploadAllowance is how much later than its snapshot a copy may be dated in object storage, which knows only when it arrived.
	uploadAllowance = 15 * time.Minute
	readAttempts    = 3
)

// finder finds and reads the snapshot to restore.
type finder struct {
	key    vault.Identities
	dryRun bool
	// lookup is "latest" or the name of a worker's copy. Those are looked for under the lock, since the restore may first have to
	// create a route to the workers. It is empty for any other source.
	lookup string
	// postponed is set if the lookup must wait until the control plane has a server again.
	postponed bool
	// source is nil if no snapshot was named, and until the one that lookup names has been read.
	source *source
}

// beforeLock opens the cluster and returns its ID. It reads the snapshot, unless that needs a lookup.
func (f *finder) beforeLock(ctx context.Context, env session.Env, name string, opts Options) (clusterID string, _ error) {
	cluster, err := existing.Open(env, name)
	if failure.Is(err, failure.BadInput) {
		advised := failure.Describe(err)
		return "", advised.WithFix("%s If the cluster's state is lost, `kcl import FILE` takes it from a backup.", advised.Fix)
	}
	if err != nil {
		return "", err
	}
	defer cluster.Clients.Close()
	// A colleague may have upgraded the cluster, or replaced its nodes.
	cluster.PullState(ctx)
	record := cluster.Store.Cluster()
	if err := snapshots.RefuseSwarm(record); err != nil {
		return "", err
	}
	if opts.File == "" && opts.Snapshot == "" {
		if record.Restore.Token == "" || opts.Again {
			err = failure.New(failure.BadInput, "no snapshot was specified").WithFix("Pass --snapshot latest, --snapshot with a name from `kcl snapshots`, or a file that `kcl backup` wrote.")
		}
		return record.ID, err
	}
	place, _, _ := strings.Cut(opts.Snapshot, "/")
	holders := cluster.Clients.Named([]string{place})
	switch {
	case opts.Snapshot == latestSnapshot || slices.ContainsFunc(holders, maintenance.IsWorker):
		f.lookup = opts.Snapshot
	case opts.File != "":
		f.source, err = f.readArchive(ctx, cluster, opts.File, func(read func(io.Reader) error) error { return snapshots.ReadBackupFile(opts.File, read) })
	default:
		f.source, err = f.readNamed(ctx, cluster, opts.Snapshot)
	}
	return record.ID, err
}

// underLock reads the snapshot that lookup names. If the workers cannot be reached until the control plane has
// a server again, it leaves that to the run.
func (f *finder) underLock(ctx context.Context, c *controlPlane, p *plan.Plan) error {
	running := inventory.Where(c.members, func(n inventory.Node) bool { return !c.gone[n.Name] && n.IsContacted() })
	if len(running) == 0 {
		f.postponed = len(c.workers) > 0
	} else if err := c.task.Cluster.Clients.Gateway.Connect(ctx); err != nil {
		if f.postponed = len(running) < len(c.members); !f.postponed {
			return failure.New(failure.Refused, "the control plane does not answer, and every snapshot on a node is reached through it: %w", err).
				WithFix("See `kcl doctor`. If a control-plane server is beyond repair, run `openstack server delete %s`, and then the same command again.", running[0].Server)
		}
	}
	if f.postponed {
		return ctx.Err()
	}
	warnings, err := f.fetch(ctx, c.task.Cluster, running, c.workers)
	p.Warn(warnings...)
	return err
}

// fetch lists the snapshots on those nodes, on this machine and in object storage, and reads the one that lookup names.
func (f *finder) fetch(ctx context.Context, cluster *existing.Cluster, controlPlane, workers []inventory.Node) (warnings []string, err error) {
	list := snapshots.ListEverywhere(ctx, cluster, slices.Concat(controlPlane, workers))
	read := func(s snapshots.Snapshot) (found *source, err error) {
		// Abandoning a damaged copy closes its connection, which the next copy may be sharing.
		for range readAttempts {
			if found, err = f.readSnapshot(ctx, cluster, s); !failure.IsCausedBy(err, failure.Transient) {
				break
			}
		}
		return found, err
	}
	if f.lookup != latestSnapshot {
		named, err := list.Find(f.lookup)
		if err == nil {
			f.source, err = read(named)
		}
		return nil, err
	}
	f.source, warnings, err = newestUsable(list, inventory.Names(inventory.Where(workers, inventory.Node.HoldsSnapshotCopies)), read)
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
