package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/vault"
)

// Options name a snapshot. With neither File nor Snapshot, a restore that was interrupted goes on.
type Options struct {
	File string
	// Snapshot is a name that Snapshots gave, or "latest".
	Snapshot string
	Key      vault.Identities
	// Again restores the snapshot of the last restore once more.
	Again bool
	// Image and Flavor, if set, become the control plane's, for when the cloud no longer has what it was made of.
	Image, Flavor string
}

// restoration builds the graph of a restore.
type restoration struct {
	*maintenance.Task
	// source is nil if none was named, and until the one that lookup names has been read.
	source *source
	// lookup is "latest" or the name of a worker's copy, which are looked for under the lock. It is empty for any other source.
	lookup string
	key    vault.Identities
	// postponed is set if the lookup must wait until the control plane has a server again.
	postponed bool
	// gone holds the control-plane nodes that have no server, and hasServer every node that has one.
	gone, hasServer map[string]bool
	// mu guards what steps that run side by side learn of workers.
	mu sync.Mutex
}

// Plan plans putting a snapshot in the place of etcd's data. The snapshot is checked whole before any data is replaced,
// and unless it may be on a worker, before the cluster is even locked.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	r := &restoration{key: opts.Key}
	id, err := r.checkSource(ctx, env, target, opts)
	if err != nil {
		return nil, err
	}
	target.Cluster, target.AllowDuringRestore = id, true
	op, err := maintenance.Begin(ctx, env, plan.Restore, target, func(c *maintenance.Task) error {
		r.Task = c
		return r.plan(ctx, opts)
	})
	if err != nil {
		r.source.Close()
		return nil, err
	}
	op.Closers = append(op.Closers, operation.CloserFunc(func() error { return r.source.Close() }))
	return op, nil
}

func (r *restoration) checkSource(ctx context.Context, env session.Env, target operation.Target, opts Options) (clusterID string, _ error) {
	cluster, err := existing.Open(env, target.Cluster)
	if failure.Is(err, failure.BadInput) {
		advised := failure.Describe(err)
		return "", advised.WithFix("%s If the cluster's state is lost, `kcl import FILE` takes it from a backup.", advised.Fix)
	}
	if err != nil {
		return "", err
	}
	defer cluster.Clients.Close()
	// A colleague may have upgraded the cluster, or replaced its nodes.
	cluster.Refresh(ctx)
	record := cluster.Store.Cluster()
	if err := snapshots.RefuseSwarm(record); err != nil {
		return "", err
	}
	if opts.File == "" && opts.Snapshot == "" {
		if record.Restore.Token == "" || opts.Again {
			err = failure.New(failure.BadInput, "no snapshot is named").WithFix("Pass --snapshot latest, --snapshot with a name from `kcl snapshots`, or a file that `kcl backup` wrote.")
		}
		return record.ID, err
	}
	if mayBeOnWorker(cluster, opts.Snapshot) {
		r.lookup = opts.Snapshot
		return record.ID, nil
	}
	r.source, err = readSource(ctx, cluster, opts, target.DryRun)
	return record.ID, err
}

func (r *restoration) record() state.Restore { return r.Store.Cluster().Restore }

// members leaves out a node that was still joining, which a restore gives up.
func (r *restoration) members() []inventory.Node {
	return inventory.Where(r.Cluster.Clients.ControlPlane(), func(m inventory.Node) bool { return !m.IsJoining() })
}

func (r *restoration) plan(ctx context.Context, opts Options) error {
	rebuild := reconcile.Upgrades{Image: opts.Image, Flavor: opts.Flavor, Pool: spec.ControlPlanePool}
	if err := r.logIn(ctx, rebuild); err != nil {
		return err
	}
	if err := r.findGone(ctx, rebuild); err != nil {
		return err
	}
	switch fresh, err := r.choose(ctx, opts.Again); {
	case err != nil:
		return err
	case fresh:
		if err := r.begin(ctx); err != nil {
			return err
		}
	}
	if err := r.describe(ctx); err != nil {
		return err
	}
	r.addSteps()
	return nil
}

// addSteps leaves out what an earlier run has been through. Above all, nothing replaces data once etcd may have started.
func (r *restoration) addSteps() {
	switch r.record().Stage {
	case state.Preparing, state.Replacing:
		r.Steps.Stage("servers", "The control plane's servers", r.servers)
		if r.postponed {
			r.fetchPostponed()
		}
		r.Steps.Stage("prepare", "Members made from the snapshot", r.prepare)
		r.reachWorkers()
		r.advance(state.Replacing, "Nothing has been stopped so far")
		r.Steps.Stage("replace", "etcd's data", r.replace)
		r.advance(state.Starting, "Every member has the snapshot")
		r.start()
	case state.Starting:
		r.Steps.Stage("servers", "The control plane's servers", r.servers)
		r.reachWorkers()
		r.start()
	case state.Settling, state.Restored:
		r.reachWorkers()
	}
	r.Steps.Stage("workers-run", "The workers' programs", r.workersRun)
	r.Settle()
	r.Steps.Phase = operation.PhaseSettle
	r.republish()
	r.advance(state.Restored, "The restore is over")
	// This comes last, so that a webhook that rejects the rewrite of a Secret cannot hold up the restore itself.
	if record := r.Store.Cluster(); encryption.IsDue(record) || encryption.HasKeysInUse(record) && r.record().Stage != state.Restored {
		if slices.ContainsFunc(r.Cluster.Clients.ControlPlane(), func(m inventory.Node) bool { return !m.InService() }) {
			r.Plan.Warn("Another operation on the control plane is unfinished. Secrets stay as the snapshot has them, and readable, until that one has been run again.")
			return
		}
		maintenance.AddEncryptionSteps(r.Task)
	}
}

// republish is for a snapshot from before an upgrade, which brings back that time's kube-proxy, CoreDNS and kubeadm settings.
func (r *restoration) republish() {
	published := r.Store.Cluster().Nodes().Published
	// An upgrade that is still under way does this at its end.
	upgrading := slices.ContainsFunc(r.Cluster.Clients.ControlPlane(), func(m inventory.Node) bool { return m.Member.Software != published })
	if r.record().Stage == state.Restored || r.record().Settings == published || upgrading {
		return
	}
	r.StageOn(&r.Steps, "publish", "Cluster-wide settings", inventory.Node.IsActiveControlPlane, func(c converge.Builder) {
		// The settings of a snapshot that is fetched during the run are known only now.
		if r.record().Settings == published {
			return
		}
		step := c.NodeStep(c.Clients.Nodes[0], "publish", "Cluster-wide settings", c.Clients.Orchestrator.SettingsPublished())
		step.Timeout, step.Fix = converge.DownloadTimeout, "The data is restored. If a node is down, run `kcl repair`; then run the same command again."
	})
}

func (r *restoration) start() {
	r.Steps.Stage("start", "etcd, flannel and the API", r.restart)
	r.advance(state.Settling, "The API works")
}

func (r *restoration) advance(to state.RestoreStage, title string) {
	r.Steps.Step("stage/"+string(to), title, func(context.Context) (engine.Verdict, error) {
		if r.record().Stage == to {
			return engine.Done(""), nil
		}
		return engine.Change("note that the restore is at the stage "+string(to), func(context.Context) error {
			return r.Store.Update(func(c *state.Cluster) {
				if c.Restore.Stage = to; to == state.Starting {
					// The cluster must be verified again.
					c.Verified = ""
					// The snapshot may be from before a rotation, or from before encryption was turned on or off.
					c.Encryption.RewriteDue = encryption.HasKeysInUse(*c)
				}
			})
		}), nil
	})
}

// choose finds the snapshot if that is still to do, and reports whether this is a new restore.
func (r *restoration) choose(ctx context.Context, again bool) (fresh bool, err error) {
	if r.lookup == "" {
		return r.isFresh(ctx, again)
	}
	repeat := r.isRepeat()
	if repeat {
		if fresh, err := r.startsOver(ctx, again); err != nil || !fresh {
			return false, err
		}
	}
	if err := r.findSource(ctx); err != nil || repeat || r.postponed {
		return true, err
	}
	return r.isFresh(ctx, again)
}

// isFresh tells a new restore from the last one, which the same command only finishes.
func (r *restoration) isFresh(ctx context.Context, again bool) (bool, error) {
	last := r.record()
	allGone := len(r.gone) == len(r.members())
	switch {
	case r.source.overwrote(last) && !again && !allGone:
		return false, failure.New(failure.Refused, "%s has been overwritten since it was restored, and now holds a snapshot of %s", last.Source, snapshots.FormatTime(r.source.Taken)).
			WithFix("`kcl restore` alone finishes that restore. To go back to this snapshot, pass --again.")
	// One that had stopped nothing may have been given up, and the members may have changed since.
	case r.source != nil && (r.source.Digest != last.Digest || last.Stage == state.Preparing):
		return true, nil
	case r.source == nil && (last.Stage == state.Preparing || last.Stage == state.Replacing && len(r.gone) > 0):
		return false, failure.New(failure.BadInput, "not every node has the snapshot yet, and none is named").WithFix("Name it again. It was %s.", last.Source)
	case last.Stage == state.Replacing:
		return false, nil
	}
	return r.startsOver(ctx, again)
}

// startsOver reports whether the last restore, which has already started etcd, is to be done again from its beginning.
func (r *restoration) startsOver(ctx context.Context, again bool) (bool, error) {
	last, allGone, damage := r.record(), len(r.gone) == len(r.members()), r.damageSince(ctx)
	switch {
	case (r.source != nil || r.lookup != "") && (allGone || again && (damage != "" || last.Stage == state.Restored)):
		return true, nil
	case damage != "":
		return false, failure.New(failure.Refused, "%s was restored at %s, and %s", last.Source, snapshots.FormatTime(last.Began), damage).
			WithFix("While etcd has a quorum, `kcl repair` loses nothing. To restore once more, pass --again with the snapshot's name or with --snapshot latest.")
	case r.lookup == latestSnapshot && last.Stage == state.Restored && r.Env.Time().Sub(last.Began) > repeatWindow:
		return false, failure.New(failure.Refused, "the latest snapshot was restored before, at %s; nothing was changed", snapshots.FormatTime(last.Began)).
			WithFix("To take the cluster back to the snapshot that is the latest now, pass --again.")
	}
	return false, ctx.Err()
}

// damageSince says what has happened to etcd since it was started from the snapshot, if anything has.
func (r *restoration) damageSince(ctx context.Context) string {
	for _, m := range r.members() {
		if r.gone[m.Name] {
			return "the server of " + m.Name + " has gone since"
		}
	}
	if r.record().Stage != state.Starting {
		if !r.hasQuorum(ctx) {
			return "etcd does not answer now"
		}
		if client, err := r.Cluster.Clients.Etcd.Client(); err == nil {
			if id, err := client.ClusterID(ctx); err == nil && id != r.Store.Cluster().EtcdClusterID {
				return "etcd's data has been replaced since"
			}
		}
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, snapshots.ListTimeout)
	defer cancel()
	for _, m := range r.members() {
		if _, err := r.partOf(r.Cluster.Clients, m).HasRestoredData(ctx); failure.Is(err, failure.Refused) {
			return m.Name + " has lost its data since"
		}
	}
	return ""
}

func (r *restoration) hasQuorum(ctx context.Context) bool {
	if len(r.gone) > len(r.members())/2 {
		return false
	}
	client, err := r.Cluster.Clients.Etcd.Client()
	if err == nil {
		_, err = client.ClusterID(ctx)
	}
	return err == nil
}

// begin notes a new restore, in memory until the run begins.
func (r *restoration) begin(ctx context.Context) error {
	now, last := r.Env.Time().UTC(), r.record()
	next := state.Restore{
		Token: resource.NewID(), Began: now, Source: r.lookup, Latest: r.lookup == latestSnapshot,
		Revision: snapshot.NextRevision(now, last.Revision), Stage: state.Preparing,
	}
	if !r.postponed {
		if r.hasQuorum(ctx) {
			r.Plan.Warn("etcd has a quorum now. A restore takes back all that was written since " + snapshots.FormatTime(r.source.Taken) + ". To replace a lost node, `kcl repair` is enough.")
		}
		r.Plan.Warn(r.versionWarnings()...)
		if len(r.source.keys.Names) > 0 && kubeadm.HasOwnEncryption(r.Store.Cluster().Spec) {
			r.Plan.Warn("The snapshot has Secrets that kcl's keys have encrypted. Your own " + kubeadm.EncryptionFlag + " must have those keys too: they are in the state's cluster.json.")
		}
		r.source.describeIn(&next)
	}
	if last.HoldsUnits() {
		// The one that this supersedes has stopped them.
		next.Stage = state.Replacing
	}
	return cmp.Or(r.giveUpJoining(), r.Store.Update(func(c *state.Cluster) { c.Restore = next }))
}

func (r *restoration) versionWarnings() []string {
	if r.source.Kubernetes == "" || r.source.Kubernetes == r.Store.Cluster().Spec.Version {
		return nil
	}
	return []string{fmt.Sprintf("The snapshot is of Kubernetes %s. The nodes keep their programs: a restore does not undo an upgrade.", r.source.Kubernetes)}
}
