// Package restore plans `kcl restore`, which replaces etcd's data with a snapshot, and creates the control-plane servers that are gone.
// The state records the stage that a restore has reached, so the same command resumes it.
package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/vault"
)

// Options name a snapshot. With neither File nor Snapshot, a restore that was interrupted resumes.
type Options struct {
	File string
	// Snapshot is a name that `kcl snapshots` lists, or "latest".
	Snapshot string
	Key      vault.Identities
	// Again restores the snapshot of the last restore once more.
	Again bool
	// Image and Flavor, if set, become the control plane's, for when the cloud no longer has the former ones.
	Image, Flavor string
}

// restoration plans a restore once the cluster is locked.
type restoration struct {
	task         *maintenance.Task
	controlPlane *controlPlane
	finder       *finder
}

// Plan plans a restore. The whole snapshot is checked before any data is replaced,
// and unless it may be on a worker, before the cluster is even locked.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	f := &finder{key: opts.Key, dryRun: target.DryRun}
	id, err := f.beforeLock(ctx, env, target.Cluster, opts)
	if err != nil {
		return nil, err
	}
	target.Cluster, target.AllowDuringRestore = id, true
	op, err := maintenance.Begin(ctx, env, plan.Restore, target, rollout.Options{}, func(t *maintenance.Task) error {
		rebuild := reconcile.Upgrades{Image: opts.Image, Flavor: opts.Flavor, Pool: spec.ControlPlanePool}
		if err := adoptFile(ctx, t, rebuild); err != nil {
			return err
		}
		c, err := surveyControlPlane(ctx, t, rebuild.Image+rebuild.Flavor != "")
		if err != nil {
			return err
		}
		return restoration{task: t, controlPlane: c, finder: f}.plan(ctx, opts.Again)
	})
	if err != nil {
		f.source.Close()
		return nil, err
	}
	op.OnClose(func() error { return f.source.Close() })
	return op, nil
}

// adoptFile takes local files as they are now: the data must come back even if one has been edited.
func adoptFile(ctx context.Context, t *maintenance.Task, rebuild reconcile.Upgrades) error {
	before := t.Store.Cluster()
	file, err := rebuild.File(t)
	if err := cmp.Or(err, rebuild.ResolveAgain(t)); err != nil {
		return err
	}
	if err := t.Adopt(ctx, preflight.Request{File: file, RereadsFiles: true}); err != nil {
		return err
	}
	reconcile.DescribeFileChanges(t, before)
	return nil
}

func (r restoration) record() state.Restore { return r.task.Store.Cluster().Restore }

func (r restoration) plan(ctx context.Context, again bool) error {
	isNew, err := r.chooseSource(ctx, again)
	if err == nil && isNew {
		err = r.begin(ctx)
	}
	if err == nil {
		err = r.describe(ctx)
	}
	if err == nil {
		r.addSteps()
	}
	return err
}

// chooseSource finds the snapshot if that is still to do, and reports whether this is a new restore.
func (r restoration) chooseSource(ctx context.Context, again bool) (isNew bool, err error) {
	c, f := r.controlPlane, r.finder
	h := history{last: r.record(), lookup: f.lookup, again: again, now: r.task.Operation.Env.Time(), members: len(c.members), gone: len(c.gone), damage: c.damageSinceRestore}
	if f.lookup == "" {
		return h.isNew(ctx, f.source)
	}
	if h.isRepeat() {
		if startsOver, err := h.startsOver(ctx, nil); err != nil || !startsOver {
			return false, err
		}
	}
	if err := f.underLock(ctx, c, r.task.Plan); err != nil || h.isRepeat() || f.postponed {
		return true, err
	}
	return h.isNew(ctx, f.source)
}

// begin records a new restore. The record stays in memory until the run begins.
func (r restoration) begin(ctx context.Context) error {
	t, f := r.task, r.finder
	now, record := t.Operation.Env.Time().UTC(), t.Store.Cluster()
	next := state.Restore{
		Token: resource.NewID(), Began: now, Source: f.lookup, Latest: f.lookup == latestSnapshot,
		Revision: snapshot.NextRevision(now, record.Restore.Revision), Stage: state.Preparing,
	}
	if !f.postponed {
		if _, hasQuorum := r.controlPlane.etcdClusterID(ctx); hasQuorum {
			t.Plan.Warn("etcd has a quorum now. A restore discards everything that was written since " + snapshots.FormatTime(f.source.Taken) + ". To replace a lost node, `kcl repair` is enough.")
		}
		t.Plan.Warn(f.source.versionWarnings(record.Spec)...)
		if len(f.source.keys.Names) > 0 && kubeadm.HasOwnEncryption(record.Spec) {
			t.Plan.Warn("The snapshot has Secrets that are encrypted with kcl's keys. Your own " + kubeadm.EncryptionFlag + " must have those keys too: they are in the state's cluster.json.")
		}
		f.source.recordIn(&next)
	}
	if record.Restore.HoldsUnits() {
		// The restore that this one supersedes has stopped the control plane already.
		next.Stage = state.Replacing
	}
	return cmp.Or(abandonJoining(t), t.Store.Update(func(c *state.Cluster) { c.Restore = next }))
}

// describe adds the snapshot, and what the restore does to each node and cloud resource, to the plan.
func (r restoration) describe(ctx context.Context) error {
	p, restore := r.task.Plan, r.record()
	if r.finder.postponed {
		which := r.finder.lookup
		if which == latestSnapshot {
			which = "the newest usable one"
		}
		p.AddFact("Snapshot", which+", which is fetched and checked once the control plane has a server again")
		p.Warn("Other nodes hold the snapshots, and kcl reaches them only through the control plane. So the snapshot's age, and the " +
			"resources that are newer than it, are reported during the run. If no usable snapshot is found, the run stops before it replaces any data.")
		p.AddChanges(r.controlPlane.changes()...)
		return nil
	}
	p.AddFact("Snapshot", fmt.Sprintf("%s, taken at %s (%s ago)", restore.Source, snapshots.FormatTime(restore.Taken), snapshots.FormatAge(r.task.Operation.Env.Time().Sub(restore.Taken))))
	switch restore.Stage {
	case state.Restored:
		p.Warn("This snapshot was restored at " + snapshots.FormatTime(restore.Began) + ", and etcd's data is left unchanged. To restore once more, pass --again.")
		return nil
	case state.Starting, state.Settling:
		p.AddChanges(plan.Change{Sign: plan.Alters, Subject: "the restore of " + snapshots.FormatTime(restore.Began), Text: "is finished; etcd's data is left unchanged"})
	case state.Preparing, state.Replacing:
		p.AddChanges(r.controlPlane.changes()...)
	}
	newer, problems := r.newerResources(ctx)
	p.AddChanges(newer...)
	p.Warn(problems...)
	return ctx.Err()
}

// newerResources lists the cloud resources that the restored cluster will not know of.
func (r restoration) newerResources(ctx context.Context) (changes []plan.Change, problems []string) {
	record, project := r.task.Store.Cluster(), r.task.Project
	scope := resource.Scope{Data: project.MayListData(ctx) == nil, Balancers: project.LoadBalancers.Refusal(ctx) == nil}
	newer, err := project.CreatedSince(ctx, resource.OwnerOf(record), scope, record.Restore.Taken)
	if err != nil {
		// A service that is down must not block a restore.
		problems = []string{"Some resources that are newer than the snapshot could not be listed: " + err.Error()}
	}
	fates := map[string]string{
		resource.KindServer:       "stays, and registers again; its pods are terminated",
		resource.KindDataVolume:   "stays in Cinder, with no PersistentVolume",
		resource.KindLoadBalancer: "stays in Octavia, with no Service or Ingress",
	}
	hasRebuilt := r.finder.postponed || record.Restore.Stage != state.Preparing
	for _, made := range newer {
		if hasRebuilt && slices.ContainsFunc(r.controlPlane.members, func(n inventory.Node) bool { return n.Server == made.Name }) {
			continue // This restore has created it.
		}
		fate := fates[made.Kind]
		if made.Kind == resource.KindServer && isFormerServer(record, made.Name) {
			fate = "is not in the state, so it is disconnected from the cluster"
		}
		changes = append(changes, plan.Change{Sign: plan.Alters, Subject: made.String(), Text: fmt.Sprintf("is newer than the snapshot, and %s (ID %s)", fate, made.ID)})
	}
	return changes, problems
}

// addSteps leaves out the stages that an earlier run has completed. Above all, nothing replaces data once etcd may have started.
func (r restoration) addSteps() {
	t, s, stage := r.task, r.task.Steps, r.record().Stage
	replaces := stage == state.Preparing || stage == state.Replacing
	starts := replaces || stage == state.Starting
	workers := &optionalNodes{task: t}
	running := func(n inventory.Node) bool { return n.IsActiveControlPlane() || t.Health.IsUsable(n) && !n.IsJoining() }
	if starts {
		s.On("servers", "The control plane's servers", inventory.Node.IsActiveControlPlane, r.controlPlane.addServers)
	}
	if replaces {
		if r.finder.postponed {
			s.Step("fetch", "The snapshot", r.fetched).Timeout = snapshots.Timeout
		}
		s.On("prepare", "etcd members restored from the snapshot", inventory.Node.IsActiveControlPlane, func(b converge.Builder) { prepareMembers(b, r.finder.source) })
	}
	s.Step("workers", "Workers", workers.probe).Timeout = converge.DownloadTimeout
	if replaces {
		r.advance(state.Replacing, "Nothing has been stopped so far")
		s.On("replace", "etcd's data", t.Health.IsReachable, func(b converge.Builder) { replaceData(b, workers) })
		r.advance(state.Starting, "Every member has the snapshot")
	}
	if starts {
		s.On("start", "etcd, flannel and the API", running, func(b converge.Builder) { startCluster(b, workers) })
		r.advance(state.Settling, "The API works")
	}
	s.On("workers-run", "The workers' services", running, workers.checkServices)
	s.Settle()
	s.Phase = operation.PhaseSettle
	r.republish()
	r.advance(state.Restored, "The restore is complete")
	// This comes last, so that a webhook that rejects the rewrite of a Secret cannot block the restore itself.
	if record := t.Store.Cluster(); encryption.IsDue(record) || encryption.HasKeysInUse(record) && stage != state.Restored {
		if slices.ContainsFunc(t.Cluster.Clients.ControlPlane(), func(n inventory.Node) bool { return n.Member.Stage != "" }) {
			t.Plan.Warn("Another operation on the control plane is unfinished. Secrets stay as the snapshot has them, and readable, until that one has been run again.")
			return
		}
		s.Encrypt()
	}
}

// fetched is the check that finds and reads a postponed snapshot, once the control plane has servers again.
func (r restoration) fetched(context.Context) (engine.Verdict, error) {
	t, f := r.task, r.finder
	if f.source != nil && r.record().Digest == f.source.Digest {
		return engine.Done(f.source.String()), nil
	}
	return engine.Change("fetch and check the snapshot", func(ctx context.Context) error {
		warnings, err := f.fetch(ctx, t.Cluster, r.controlPlane.members, r.controlPlane.workers)
		if err != nil {
			return err
		}
		if err := t.Store.Update(func(c *state.Cluster) { f.source.recordIn(&c.Restore) }); err != nil {
			return err
		}
		// The plan could not say these things.
		newer, problems := r.newerResources(ctx)
		t.Operation.Remarkf("The snapshot is %s.", f.source)
		for _, warning := range slices.Concat(warnings, f.source.versionWarnings(t.Store.Cluster().Spec), problems) {
			t.Operation.Remarkf("%s", warning)
		}
		for _, change := range newer {
			t.Operation.Remarkf("%s %s.", change.Subject, change.Text)
		}
		return nil
	}), nil
}

// republish is for a snapshot from before an upgrade, which brings back the former settings of kube-proxy, CoreDNS and kubeadm.
func (r restoration) republish() {
	published := r.task.Store.Cluster().Nodes().Published
	// An upgrade that is still in progress does this at its end.
	upgrading := slices.ContainsFunc(r.task.Cluster.Clients.ControlPlane(), func(n inventory.Node) bool { return n.Member.Software != published })
	if restore := r.record(); restore.Stage == state.Restored || restore.Settings == published || upgrading {
		return
	}
	r.task.Steps.On("publish", "Cluster-wide settings", inventory.Node.IsActiveControlPlane, func(b converge.Builder) {
		// The settings of a snapshot that is fetched during the run are known only now.
		if r.record().Settings != published {
			maintenance.PublishStep(b, "The data is restored. If a node is down, run `kcl repair`; then run the same command again.")
		}
	})
}

// advance adds the step that records the restore's next stage.
func (r restoration) advance(to state.RestoreStage, title string) {
	due := func(c state.Cluster) bool { return c.Restore.Stage != to }
	r.task.Steps.Step("stage/"+string(to), title, maintenance.EditState(r.task.Store, "record that the restore is at the stage "+string(to), due, func(c *state.Cluster) {
		if c.Restore.Stage = to; to == state.Starting {
			// The cluster must be verified again.
			c.VerifiedServers = ""
			// The snapshot may be from before a rotation, or from before encryption was turned on or off.
			c.Encryption.RewriteDue = encryption.HasKeysInUse(*c)
		}
	}))
}
