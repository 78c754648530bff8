package maintenance

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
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

// ReconcileEncryption plans what is left to do for the Secrets to be stored as the file says.
func ReconcileEncryption(c *Task, wanted state.Cluster) {
	if encryption.IsDue(wanted) {
		c.Plan.AddChanges(encryption.Describe(wanted))
		AddEncryptionSteps(c)
	}
}

// encryptionStep is a step that is taken only if the state says that it is due.
type encryptionStep struct {
	id, title string
	due       func(state.Cluster) bool
	// A step either works on the control plane, or edits the state.
	work func(converge.Builder)
	edit func(*state.Cluster)
}

func encryptionSteps() []encryptionStep {
	activates := func(record state.Cluster) bool {
		return encryption.SwitchesKey(record) && encryption.IsWanted(record.Spec)
	}
	rewriteDue := func(record state.Cluster) bool { return record.Encryption.RewriteDue }
	purgeDue := func(record state.Cluster) bool { return record.Encryption.PurgeDue }
	return []encryptionStep{
		{id: "key", title: "Make a key", due: encryption.LacksKey, edit: (*state.Cluster).AddEncryptionKey},
		{id: "read", title: "Every API server can read with the key", due: activates, work: rollAPIServers},
		{id: "switch", title: "Change how new Secrets are stored", due: encryption.SwitchesKey, edit: encryption.ActivateKey},
		{id: "write", title: "Every API server stores Secrets that way", due: rewriteDue, work: rollAPIServers},
		{id: "rewrite", title: "Existing Secrets", due: rewriteDue, work: rewriteSecrets},
		{id: "rewritten", title: "Note that every Secret is rewritten", due: rewriteDue, edit: func(record *state.Cluster) { record.Encryption.RewriteDue = false }},
		{id: "purge", title: "Former values in etcd", due: purgeDue, work: purgeEtcd},
		{id: "purged", title: "Note that the former values are gone", due: purgeDue, edit: func(record *state.Cluster) {
			record.Encryption.PurgeDue = false
			record.Encryption.Purges++
		}},
	}
}

// AddEncryptionSteps must come after the steps that add, update or remove nodes.
func AddEncryptionSteps(c *Task) {
	c.Steps.Phase = phaseEncryption
	for _, step := range encryptionSteps() {
		if step.work != nil {
			c.Steps.Stage("encryption-"+step.id, step.title, func(context.Context) (*engine.Graph, error) { return encryptionWork(c, step) })
			continue
		}
		c.Steps.Step("encryption-"+step.id, step.title, func(context.Context) (engine.Verdict, error) {
			if !step.due(c.Store.Cluster()) {
				return engine.Done(""), nil
			}
			return engine.Change(strings.ToLower(step.title[:1])+step.title[1:], func(context.Context) error { return c.Store.Update(step.edit) }), nil
		})
	}
	if len(c.Store.Cluster().Encryption.Keys) == 0 {
		// The first key changes kubeadm's config, so kubeadm's other phases are due again on each control-plane node.
		c.StageOn(&c.Steps, "encryption-settle", "The control plane", c.IsUsableControlPlane, func(on converge.Builder) { on.AddAll() })
	}
	c.StageOn(&c.Steps, "encryption-snapshot", "A new snapshot", c.IsUsable, func(on converge.Builder) {
		snapshot := &converge.Checkpoint{Builder: on}
		snapshot.Copy().After(snapshot.Take())
	})
	c.Steps.Step("encryption-rotated", "Rotation", RoundIsClosed(c, state.EncryptionRound))
}

// encryptionWork needs the whole control plane, since an API server that is left out could not read the Secrets.
func encryptionWork(c *Task, step encryptionStep) (*engine.Graph, error) {
	if !step.due(c.Store.Cluster()) {
		return &engine.Graph{}, nil
	}
	on, err := c.Builder(inventory.Node.IsActiveControlPlane)
	if err != nil {
		return nil, err
	}
	for _, m := range on.Nodes {
		if !m.InService() || !c.IsUsable(m) {
			return nil, failure.New(failure.Refused, "%s is not in service, and a change to the encryption of Secrets needs every API server", m.Name).
				WithFix("Run `kcl repair`, and then the same command again. Every Secret stays readable meanwhile.")
		}
	}
	step.work(on)
	return on.Graph, nil
}

// rollAPIServers is done when every API server has been seen to run with the state's keys.
func rollAPIServers(c converge.Builder) {
	var reached []*engine.Step
	for _, m := range c.Nodes {
		reached = append(reached, c.NodeStep(m, "api-server-files", "The API server's files", c.Clients.Orchestrator.StaticPods(m).BackedUp()))
	}
	previous := converge.RollingRestart(c, reached, reached...)
	// The rolling restart passes over the API server of a node on which a service is down.
	for _, m := range c.Nodes {
		check := engine.Sequence(c.Clients.Orchestrator.StaticPods(m).ManifestsWritten(), c.Clients.Orchestrator.StaticPods(m).LoadedByAPIServer())
		step := c.NodeStep(m, "api-server-keys", "The API server has the keys", check).After(previous...)
		step.Timeout, previous = converge.ComponentsTimeout, []*engine.Step{step}
	}
}

// rewriteSecrets is done when etcd itself shows every Secret stored with the active key.
func rewriteSecrets(c converge.Builder) {
	c.Graph.Add(engine.Step{
		ID: "secrets", Title: "Rewrite Secrets", Timeout: rewriteTimeout,
		Fix: "Every Secret stays readable. If an admission webhook or policy rejects the update, let it pass. Then run the same command again.",
		Check: c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			active := c.Store.Cluster().Encryption.Active
			stale, err := kube.StaleSecrets(ctx, client, c.Spec, active)
			if err != nil || len(stale) == 0 {
				return engine.Done(""), err
			}
			return engine.Change(fmt.Sprintf("rewrite Secrets (%d left, such as %s)", len(stale), stale[0]), func(ctx context.Context) error {
				if err := c.Store.Update(func(record *state.Cluster) { record.Encryption.PurgeDue = active != "" }); err != nil {
					return err
				}
				return c.Clients.Kubernetes.RewriteSecrets(ctx, stale)
			}), nil
		}),
	})
}

// purgeEtcd takes one member at a time, since a member serves nothing while it is defragmented.
func purgeEtcd(c converge.Builder) {
	var previous []*engine.Step
	for _, m := range c.Nodes {
		purge := engine.Do("compact and defragment its etcd member", func(ctx context.Context) error {
			// Asked of the member itself, the compaction returns only once this member has finished it.
			client, err := c.Clients.Etcd.ClientOf(m)
			if err != nil {
				return err
			}
			if err := client.CompactHistory(ctx); err != nil {
				return err
			}
			return client.DefragmentMember(ctx, m.EtcdMember())
		})
		step := c.NodeStep(m, "etcd-purge", "Defragment etcd", engine.Sequence(engine.Once(c.Clients.Etcd.CheckMember(m, (*etcd.Client).CanStop)), purge)).After(previous...)
		step.Timeout, previous = 2*etcd.MaintenanceTimeout, []*engine.Step{step}
		step.Fix = "See `kcl logs " + m.Name + " -u etcd`. Defragmenting needs free disk space for a second copy of the data. Then run the same command again."
	}
}

// RoundIsClosed is the last check of a rotation.
func RoundIsClosed(c *Task, of state.RoundOf) engine.Check {
	return func(context.Context) (engine.Verdict, error) {
		if of.In(c.Store).ID == "" {
			return engine.Done(""), nil
		}
		return engine.Change("record the rotation's end", func(context.Context) error {
			return c.Store.Update(func(s *state.Cluster) {
				if *of(&s.Rotation) = (state.Round{Ended: c.Env.Time().UTC().Truncate(time.Second)}); s.Rotation.SSH.ID == "" {
					s.Rotation.OldSSHKey = ""
				}
			})
		}), nil
	}
}
