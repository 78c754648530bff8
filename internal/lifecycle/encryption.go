package lifecycle

import (
	"context"
	"fmt"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// The encryption of Secrets is turned on, turned off and given a new key by the same steps:
//
//  1. The key is saved, and each API server is restarted so that it can read with it.
//  2. Only then does the key become the active one, and each API server is restarted again.
//  3. Every Secret that is stored in another way is rewritten.
//  4. etcd is compacted and defragmented, so that no later snapshot holds the former values.
//
// The state says which of these are left, and no key ever leaves it.

const (
	phaseEncryption engine.Phase = "encryption"
	rewriteTimeout               = 30 * time.Minute
)

// wantsEncryption reports whether the file asks for encryption with kcl's keys.
func wantsEncryption(file *spec.Cluster) bool {
	return file.Security.EncryptSecrets && !kube.HasOwnEncryption(file)
}

// wantedKey names the key that should be active. It is empty if none should be, and also until the first has been made.
func wantedKey(record state.Cluster) string {
	if !wantsEncryption(record.Spec) {
		return ""
	}
	return record.Encryption.Newest()
}

func lacksKey(record state.Cluster) bool {
	return wantsEncryption(record.Spec) && len(record.Encryption.Keys) == 0
}

// switchesKey is true until the state has the active key that the file asks for.
func switchesKey(record state.Cluster) bool {
	return lacksKey(record) || record.Encryption.Active != wantedKey(record)
}

// hasKeysInUse reports whether the API servers have kcl's keys, for writing or only for reading.
func hasKeysInUse(record state.Cluster) bool {
	return len(record.Encryption.Keys) > 0 && !kube.HasOwnEncryption(record.Spec)
}

// encryptionIsDue reports whether any of the steps is left.
func encryptionIsDue(record state.Cluster) bool {
	return !kube.HasOwnEncryption(record.Spec) && (switchesKey(record) || record.Encryption.RewriteDue || record.Encryption.PurgeDue)
}

// startEncrypted sets up the encryption of a cluster that has no Secret yet.
func startEncrypted(record *state.Cluster) {
	if lacksKey(*record) {
		record.AddEncryptionKey()
	}
	record.Encryption.Active = wantedKey(*record)
}

func activateKey(record *state.Cluster) {
	e := &record.Encryption
	e.Active, e.RewriteDue = wantedKey(*record), true
	e.PurgeDue = e.Active != ""
}

// describeEncryption says what is left to do.
func describeEncryption(record state.Cluster) Change {
	text := "encrypt each with the newest key, then compact and defragment etcd"
	if !wantsEncryption(record.Spec) {
		text = "store each unencrypted; the keys are kept, for restoring older snapshots"
	}
	change := Change{Sign: Alters, Subject: "Secrets", Text: text}
	if switchesKey(record) {
		restarts := "twice"
		if !wantsEncryption(record.Spec) {
			restarts = "once"
		}
		change.Details = []string{"The API servers restart " + restarts + ", one at a time. With only one, the API is unavailable meanwhile, and pods keep running."}
	}
	return change
}

// reconcileEncryption plans what is left to do for the Secrets to be stored as the file says.
func (c *change) reconcileEncryption() {
	if record := c.store.Cluster(); encryptionIsDue(record) {
		c.tell(describeEncryption(record))
		c.addEncryptionSteps()
	}
}

// addEncryptionSteps must come after the steps that add, update or remove nodes. Each does nothing unless the state says that it is due.
func (c *change) addEncryptionSteps() {
	c.phase = phaseEncryption
	c.step("encryption-key", "Encryption key", c.recordIf(lacksKey, "make an encryption key", (*state.Cluster).AddEncryptionKey))
	c.rollAPIServers("encryption-read", "Every API server can read with the key", func(record state.Cluster) bool {
		return switchesKey(record) && wantsEncryption(record.Spec)
	})
	c.step("encryption-switch", "Active key", c.recordIf(switchesKey, "change how new Secrets are stored", activateKey))
	rewriteDue := func(record state.Cluster) bool { return record.Encryption.RewriteDue }
	c.rollAPIServers("encryption-write", "Every API server writes in the new way", rewriteDue)
	c.encryptionStage("encryption-rewrite", "Existing Secrets", rewriteDue, creation.rewriteSecrets)
	c.step("encryption-rewritten", "Existing Secrets", c.recordIf(rewriteDue, "note that every Secret has been rewritten",
		func(record *state.Cluster) { record.Encryption.RewriteDue = false }))
	purgeDue := func(record state.Cluster) bool { return record.Encryption.PurgeDue }
	c.encryptionStage("encryption-purge", "Former values in etcd", purgeDue, creation.purgeEtcd)
	c.step("encryption-purged", "Former values in etcd", c.recordIf(purgeDue, "note that etcd holds no former value", func(record *state.Cluster) {
		record.Encryption.PurgeDue = false
		record.Encryption.Purges++
	}))
	c.stageOn(&c.sequence, "encryption-snapshot", "A new snapshot", c.fit, func(on creation) {
		snapshot := &checkpoint{creation: on}
		snapshot.copy().After(snapshot.take())
	})
	c.step("encryption-rotated", "Rotation", c.roundIsClosed(encryptionRound))
}

// recordIf is a check that edits the state for as long as due is true of it.
func (c *change) recordIf(due func(state.Cluster) bool, summary string, edit func(*state.Cluster)) engine.Check {
	return func(context.Context) (engine.Verdict, error) {
		if !due(c.store.Cluster()) {
			return engine.Done(""), nil
		}
		return engine.Change(summary, func(context.Context) error { return c.store.Update(edit) }), nil
	}
}

// encryptionStage adds a stage that needs the whole control plane, since an API server that is left out could not read the Secrets.
func (c *change) encryptionStage(id, title string, due func(state.Cluster) bool, build func(creation)) {
	c.stage(id, title, func(context.Context) (*engine.Graph, error) {
		if !due(c.store.Cluster()) {
			return &engine.Graph{}, nil
		}
		on, err := c.creation(machine.steers)
		if err != nil {
			return nil, err
		}
		for _, m := range on.machines {
			if !m.inService() || !c.fit(m) {
				return nil, failure.New(failure.Refused, "%s is not in service, and a change to the encryption of Secrets needs every API server", m.Name).
					WithFix("Run `kcl repair`, and then the same command again. Every Secret stays readable meanwhile.")
			}
		}
		build(on)
		return on.graph, nil
	})
}

// rollAPIServers adds a stage after which every API server has been seen to run with the state's keys.
func (c *change) rollAPIServers(id, title string, due func(state.Cluster) bool) {
	c.encryptionStage(id, title, due, func(on creation) {
		var reached []*engine.Step
		for _, m := range on.machines {
			reached = append(reached, on.nodeStep(m, "api-server-files", "The API server's files", on.controlPlaneFiles(m).Remembered()))
		}
		previous := on.rollingRestart(reached, reached...)
		// The rolling restart passes over the API server of a node on which a service is down.
		for _, m := range on.machines {
			check := engine.Sequence(kube.Manifests(on.kubeMachine(m)), on.controlPlaneFiles(m).InForceInAPIServer())
			step := on.nodeStep(m, "api-server-keys", "The API server has the keys", check).After(previous...)
			step.Timeout, previous = componentsTimeout, []*engine.Step{step}
		}
	})
}

// rewriteSecrets is done when etcd itself shows every Secret stored with the active key.
func (c creation) rewriteSecrets() {
	c.graph.Add(engine.Step{
		ID: "secrets", Title: "Rewrite Secrets", Timeout: rewriteTimeout,
		Fix: "Every Secret stays readable. If an admission webhook or policy rejects the update, let it pass. Then run the same command again.",
		Check: c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			active := c.store.Cluster().Encryption.Active
			stale, err := kube.StaleSecrets(ctx, client, c.spec, active)
			if err != nil || len(stale) == 0 {
				return engine.Done(""), err
			}
			return engine.Change(fmt.Sprintf("rewrite Secrets (%d left, such as %s)", len(stale), stale[0]), func(ctx context.Context) error {
				api, err := c.api()
				if err != nil {
					return err
				}
				if err := c.store.Update(func(record *state.Cluster) { record.Encryption.PurgeDue = active != "" }); err != nil {
					return err
				}
				return api.RewriteSecrets(ctx, stale)
			}), nil
		}),
	})
}

// purgeEtcd takes one member at a time, since a member serves nothing while it is defragmented.
func (c creation) purgeEtcd() {
	var previous []*engine.Step
	for _, m := range c.machines {
		purge := engine.Do("compact and defragment its etcd member", func(ctx context.Context) error {
			// Asked of the member itself, the compaction returns only once this member has finished it.
			client, err := c.etcdOf(m)
			if err != nil {
				return err
			}
			if err := client.CompactHistory(ctx); err != nil {
				return err
			}
			return client.DefragmentMember(ctx, m.etcdMember())
		})
		step := c.nodeStep(m, "etcd-purge", "Defragment etcd", engine.Sequence(engine.Once(c.withMember(m, (*etcd.Client).CanSpare)), purge)).After(previous...)
		step.Timeout, previous = 2*etcd.MaintenanceTimeout, []*engine.Step{step}
		step.Fix = "See `kcl logs " + m.Name + " -u etcd`. Defragmenting needs free disk space for a second copy of the data. Then run the same command again."
	}
}
