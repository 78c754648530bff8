package lifecycle

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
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
	return file.Security.EncryptSecrets && !kubeadm.HasOwnEncryption(file)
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
	return len(record.Encryption.Keys) > 0 && !kubeadm.HasOwnEncryption(record.Spec)
}

// encryptionIsDue reports whether any of the steps is left.
func encryptionIsDue(record state.Cluster) bool {
	return !kubeadm.HasOwnEncryption(record.Spec) && (switchesKey(record) || record.Encryption.RewriteDue || record.Encryption.PurgeDue)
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
func (c *change) reconcileEncryption(wanted state.Cluster) {
	if encryptionIsDue(wanted) {
		c.tell(describeEncryption(wanted))
		c.addEncryptionSteps()
	}
}

// encryptionStep is a step that is taken only if the state says that it is due.
type encryptionStep struct {
	id, title string
	due       func(state.Cluster) bool
	// A step either works on the control plane, or edits the state.
	work func(creation)
	edit func(*state.Cluster)
}

func encryptionSteps() []encryptionStep {
	activates := func(record state.Cluster) bool { return switchesKey(record) && wantsEncryption(record.Spec) }
	rewriteDue := func(record state.Cluster) bool { return record.Encryption.RewriteDue }
	purgeDue := func(record state.Cluster) bool { return record.Encryption.PurgeDue }
	return []encryptionStep{
		{id: "key", title: "Make a key", due: lacksKey, edit: (*state.Cluster).AddEncryptionKey},
		{id: "read", title: "Every API server can read with the key", due: activates, work: creation.rollAPIServers},
		{id: "switch", title: "Change how new Secrets are stored", due: switchesKey, edit: activateKey},
		{id: "write", title: "Every API server stores Secrets that way", due: rewriteDue, work: creation.rollAPIServers},
		{id: "rewrite", title: "Existing Secrets", due: rewriteDue, work: creation.rewriteSecrets},
		{id: "rewritten", title: "Note that every Secret is rewritten", due: rewriteDue, edit: func(record *state.Cluster) { record.Encryption.RewriteDue = false }},
		{id: "purge", title: "Former values in etcd", due: purgeDue, work: creation.purgeEtcd},
		{id: "purged", title: "Note that the former values are gone", due: purgeDue, edit: func(record *state.Cluster) {
			record.Encryption.PurgeDue = false
			record.Encryption.Purges++
		}},
	}
}

// addEncryptionSteps must come after the steps that add, update or remove nodes.
func (c *change) addEncryptionSteps() {
	c.phase = phaseEncryption
	for _, step := range encryptionSteps() {
		if step.work != nil {
			c.stage("encryption-"+step.id, step.title, func(context.Context) (*engine.Graph, error) { return c.encryptionWork(step) })
			continue
		}
		c.step("encryption-"+step.id, step.title, func(context.Context) (engine.Verdict, error) {
			if !step.due(c.store.Cluster()) {
				return engine.Done(""), nil
			}
			return engine.Change(strings.ToLower(step.title[:1])+step.title[1:], func(context.Context) error { return c.store.Update(step.edit) }), nil
		})
	}
	if len(c.store.Cluster().Encryption.Keys) == 0 {
		// The first key changes kubeadm's config, so kubeadm's other phases are due again on each control-plane node.
		c.stageOn(&c.sequence, "encryption-settle", "The control plane", c.fitControlPlane, func(on creation) { on.whole() })
	}
	c.stageOn(&c.sequence, "encryption-snapshot", "A new snapshot", c.fit, func(on creation) {
		snapshot := &checkpoint{creation: on}
		snapshot.copy().After(snapshot.take())
	})
	c.step("encryption-rotated", "Rotation", c.roundIsClosed(encryptionRound))
}

// encryptionWork needs the whole control plane, since an API server that is left out could not read the Secrets.
func (c *change) encryptionWork(step encryptionStep) (*engine.Graph, error) {
	if !step.due(c.store.Cluster()) {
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
	step.work(on)
	return on.graph, nil
}

// rollAPIServers is done when every API server has been seen to run with the state's keys.
func (c creation) rollAPIServers() {
	var reached []*engine.Step
	for _, m := range c.machines {
		reached = append(reached, c.nodeStep(m, "api-server-files", "The API server's files", c.controlPlaneFiles(m).BackedUp()))
	}
	previous := c.rollingRestart(reached, reached...)
	// The rolling restart passes over the API server of a node on which a service is down.
	for _, m := range c.machines {
		check := engine.Sequence(kube.ManifestsWritten(c.kubeMachine(m)), c.controlPlaneFiles(m).LoadedByAPIServer())
		step := c.nodeStep(m, "api-server-keys", "The API server has the keys", check).After(previous...)
		step.Timeout, previous = componentsTimeout, []*engine.Step{step}
	}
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
		step := c.nodeStep(m, "etcd-purge", "Defragment etcd", engine.Sequence(engine.Once(c.withMember(m, (*etcd.Client).CanStop)), purge)).After(previous...)
		step.Timeout, previous = 2*etcd.MaintenanceTimeout, []*engine.Step{step}
		step.Fix = "See `kcl logs " + m.Name + " -u etcd`. Defragmenting needs free disk space for a second copy of the data. Then run the same command again."
	}
}
