package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	// copySetupTimeout is how long an operation tries to set a node up for copies before it continues without that node.
	copySetupTimeout = 45 * time.Second
	// checkpointMarker is a file on a control-plane node. It names the set of nodes for which a checkpoint was last taken and copied.
	checkpointMarker = bootstrap.DoneDir + "/snapshot-checkpoint"
)

// snapshotKeys derives the keys of the copies from the key of etcd's CA, which never changes and which no worker has.
// So every export and backup of the state opens every copy.
func snapshotKeys(record state.Cluster) (snapshot.Keys, error) {
	return snapshot.DeriveKeys(record.Keys[etcdCA].Key)
}

// snapshotHolders names the workers that hold copies: the oldest ones that are not being removed.
// A worker stays a holder for as long as it exists, also while it is down.
func snapshotHolders(record state.Cluster) (names []string) {
	if record.Spec.Swarm() || record.Spec.Backup.Disabled {
		return nil
	}
	for _, member := range record.Nodes().Members {
		if !member.ControlPlane() && member.Stage != state.Leaving && len(names) < snapshot.Holders {
			names = append(names, member.Name)
		}
	}
	return names
}

// mayHoldSnapshots reports whether a node is of the control plane, or has too few older workers ahead of it not to be a holder.
func mayHoldSnapshots(roster *state.Roster, name string) bool {
	older := 0
	for _, member := range roster.Members {
		if member.Name == name {
			return member.ControlPlane() || older < snapshot.Holders
		}
		if !member.ControlPlane() && member.Stage != state.Leaving {
			older++
		}
	}
	return false
}

func (m machine) holdsCopies() bool {
	return slices.Contains(snapshotHolders(m.store.Cluster()), m.Name)
}

// handlesCopies is true of the nodes that send copies, and of those that hold them.
func (m machine) handlesCopies() bool {
	return m.ControlPlane && !m.store.Cluster().Spec.Swarm() || m.holdsCopies()
}

// copiesConfig is the files with which a control-plane node sends copies, or with which a worker holds them.
// The login is derived from kcl's own SSH key, so that `kcl rotate ssh` replaces both.
func (m machine) copiesConfig() (bootstrap.Config, error) {
	record := m.store.Cluster()
	login, loginErr := snapshot.DeriveLogin(record.SSHKey.Private)
	if !m.ControlPlane {
		return snapshot.StoreConfig(login.Public, record.Spec.Backup.Kept()), loginErr
	}
	var recipients []snapshot.Recipient
	for _, name := range snapshotHolders(record) {
		if worker := m.store.Node(name); worker.HostKey.Public != "" {
			recipients = append(recipients, snapshot.Recipient{Name: name, Address: worker.Address, HostKey: worker.HostKey.Public})
		}
	}
	keys, keysErr := snapshotKeys(record)
	return snapshot.SenderConfig(keys, login, recipients), cmp.Or(loginErr, keysErr)
}

// copiesAreSetUp checks that a node can send copies, or hold them. It restarts nothing and downloads nothing.
func (f *fleet) copiesAreSetUp(m machine) engine.Check {
	synced := func(ctx context.Context) (engine.Verdict, error) {
		config, err := m.copiesConfig()
		if err != nil {
			return engine.Verdict{}, err
		}
		return f.ssh[m.Name].Files.Sync(ctx, config)
	}
	if m.ControlPlane {
		return synced
	}
	return engine.Sequence(synced, snapshot.StoreUserExists(f.ssh[m.Name]))
}

func skipped(err error) string { return "skipped: " + err.Error() }

// setUpCopies adds a step for each node that handles copies. Each waits for the steps in after that belong to such nodes,
// as the control plane needs the holders' host keys. A node that is down does not fail the operation.
func (c creation) setUpCopies(after []*engine.Step) (steps []*engine.Step) {
	nodes := only(c.machines, machine.handlesCopies)
	after = slices.DeleteFunc(slices.Clone(after), func(s *engine.Step) bool { return !slices.Contains(namesOf(nodes), s.Node) })
	for _, m := range nodes {
		step := c.nodeStep(m, "snapshot-login", "Login for snapshot copies", c.copiesAreSetUp(m)).After(after...)
		step.Phase, step.Timeout, step.Tolerate = kube.PhaseAddons, copySetupTimeout, skipped
		steps = append(steps, step)
	}
	return steps
}

// replicate copies the essential snapshots from the fleet's nodes to the holders among them, and returns a step's note.
// fresh says that a snapshot has just been taken, so that finding none, or getting no list from the control plane, is a failure.
func (f *fleet) replicate(ctx context.Context, fresh bool) (note string, err error) {
	keys, err := snapshotKeys(f.store.Cluster())
	if err != nil {
		return "", err
	}
	replication := snapshot.Replication{Local: f.localSnapshots(keys)}
	for _, m := range f.machines {
		switch {
		case m.holdsCopies():
			replication.Holders = append(replication.Holders, f.workerSnapshots(m, keys))
		case m.ControlPlane:
			replication.Sources = append(replication.Sources, snapshot.ControlPlane{SSH: f.ssh[m.Name]})
		case mayHoldSnapshots(f.store.Cluster().Nodes(), m.Name):
			replication.Sources = append(replication.Sources, f.workerSnapshots(m, keys))
		}
	}
	outcome, err := replication.Run(ctx)
	silent := slices.ContainsFunc(f.controlPlane(), func(m machine) bool { return !m.joining() && slices.Contains(outcome.Unreachable, m.Name) })
	if err == nil && fresh && (silent || len(outcome.Locations) == 0) {
		return "", failure.New(failure.Transient, "the snapshot that was just taken could not be copied").WithEvidence(outcome.Problems)
	}
	note = "there is no snapshot to copy"
	if len(outcome.Locations) > 0 {
		note = strings.Join(outcome.Locations, ", ")
	}
	return strings.Join(append([]string{note}, outcome.Problems...), "; "), err
}

// checkpoint takes a snapshot and copies it at the end of a create, and of each operation that changed the control plane
// or the holders, or restored etcd. A marker file records that, so a run with nothing to change asks no further question.
type checkpoint struct {
	creation
	taken bool
	note  string
}

// marker changes whenever a new checkpoint is due.
func (c *checkpoint) marker() bootstrap.File {
	record := c.store.Cluster()
	parts := []string{record.Restore.Token, record.Nodes().Published}
	for _, m := range only(c.machines, machine.handlesCopies) {
		parts = append(parts, m.host().ServerID)
	}
	if !slices.ContainsFunc(c.machines, machine.holdsCopies) {
		// The timer's snapshots reach no worker, so each change to the cluster renews the copy on the user's machine.
		parts = append(parts, spec.Digest(record.Spec))
	}
	if purges := record.Encryption.Purges; purges > 0 {
		// The last checkpoint has Secrets that are unencrypted, or encrypted with a former key.
		parts = append(parts, strconv.Itoa(purges))
	}
	return bootstrap.Text(checkpointMarker, spec.Digest(parts)+"\n")
}

func (c *checkpoint) isCurrent(ctx context.Context) (bool, error) {
	verdict, err := c.ssh[c.machines[0].Name].Files.Sync(ctx, bootstrap.Config{Files: []bootstrap.File{c.marker()}})
	return verdict.IsDone(), err
}

func (c *checkpoint) add(id, title string, phase engine.Phase, check engine.Check) *engine.Step {
	if c.spec.Backup.Disabled {
		check = func(context.Context) (engine.Verdict, error) {
			return engine.Done("none, as backup.disabled is set"), nil
		}
	}
	step := c.graph.Add(engine.Step{
		ID: id, Title: title, Phase: phase, Timeout: snapshotTimeout, Check: check,
		Fix: "See `kcl logs " + c.machines[0].Name + " -u kcl-snapshot-now`, then run the same command again.",
	})
	// A new cluster must have its first copy. A running one has older copies, and the next operation tries again.
	if c.store.Cluster().Verified != "" {
		step.Tolerate = skipped
	}
	return step
}

// take adds the step that takes the snapshot.
func (c *checkpoint) take() *engine.Step {
	return c.add("checkpoint", "Snapshot of etcd", kube.PhaseAddons, func(ctx context.Context) (engine.Verdict, error) {
		if c.taken {
			return engine.Done(""), nil
		}
		if current, err := c.isCurrent(ctx); err != nil || current {
			return engine.Done(""), err
		}
		return engine.Change("take a snapshot of etcd", func(ctx context.Context) error {
			return snapshot.TakeCheckpoint(ctx, c.ssh[c.machines[0].Name])
		}).Then(func() { c.taken = true }), nil
	})
}

// copy adds the step that copies it, which must come after take's.
func (c *checkpoint) copy() *engine.Step {
	return c.add("checkpoint-copies", "Copies of the snapshot", kube.PhaseVerify, func(context.Context) (engine.Verdict, error) {
		if !c.taken || c.note != "" {
			return engine.Done(c.note), nil
		}
		return engine.Change("copy the snapshot off the control plane", func(ctx context.Context) error {
			note, err := c.replicate(ctx, true)
			if err == nil {
				err = c.ssh[c.machines[0].Name].Files.Put(ctx, c.marker())
			}
			if err == nil {
				c.note = note
			}
			return err
		}), nil
	})
}

// preserveSnapshots adds a stage that copies the essential snapshots off the control plane, and off the named nodes,
// which have been marked as leaving and are about to be deleted. With no names, it is for a snapshot that was just taken.
func (c *change) preserveSnapshots(s *sequence, id string, leaving ...string) {
	if c.store.Cluster().Spec.Swarm() {
		return
	}
	involved := func(m machine) bool {
		return c.fit(m) && (m.steers() || !m.blank()) || slices.Contains(leaving, m.Name) && !m.blank() && !c.ailing[m.Name].unreachable
	}
	c.stageOn(s, id, "Copies of snapshots", involved, func(on creation) {
		roster := c.store.Cluster().Nodes()
		if len(leaving) > 0 && !slices.ContainsFunc(leaving, func(name string) bool { return mayHoldSnapshots(roster, name) }) {
			return
		}
		note := ""
		on.graph.Add(engine.Step{
			ID: "snapshot-copies", Title: "Copies of snapshots", Timeout: snapshotTimeout, Fix: "Run the same command again.",
			Check: func(context.Context) (engine.Verdict, error) {
				if note != "" {
					return engine.Done(note), nil
				}
				return engine.Change("copy snapshots to where they survive this operation", func(ctx context.Context) error {
					result, err := on.replicate(ctx, len(leaving) == 0)
					if err == nil {
						note = result
					}
					return err
				}), nil
			},
		}).After(on.setUpCopies(nil)...)
	})
}
