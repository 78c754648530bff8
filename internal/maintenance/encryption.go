package maintenance

import (
	"cmp"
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
		{id: "key", title: "Create an encryption key", due: encryption.LacksKey, edit: (*state.Cluster).AddEncryptionKey},
		{id: "read", title: "Every API server can read with the key", due: activates, work: restartAPIServers},
		{id: "switch", title: "Change how new Secrets are stored", due: encryption.SwitchesKey, edit: encryption.ActivateKey},
		{id: "write", title: "Every API server stores Secrets in the new way", due: rewriteDue, work: restartAPIServers},
		{id: "rewrite", title: "Existing Secrets", due: rewriteDue, work: rewriteSecrets},
		{id: "rewritten", title: "Record that every Secret is rewritten", due: rewriteDue, edit: func(record *state.Cluster) { record.Encryption.RewriteDue = false }},
		{id: "purge", title: "Former values in etcd", due: purgeDue, work: purgeEtcd},
		{id: "purged", title: "Record that the former values are removed", due: purgeDue, edit: func(record *state.Cluster) {
			record.Encryption.PurgeDue = false
			record.Encryption.Purges++
		}},
	}
}

// Encrypt adds the steps that store the Secrets as the state says. It must come after the steps that add, update or remove nodes.
func (s *Steps) Encrypt() {
	s.Phase = phaseEncryption
	for _, step := range encryptionSteps() {
		if step.work != nil {
			s.Stage("encryption-"+step.id, step.title, func(context.Context) (*engine.Graph, error) { return step.graph(s.task) })
		} else {
			s.Step("encryption-"+step.id, step.title, EditState(s.task.Store, strings.ToLower(step.title[:1])+step.title[1:], step.due, step.edit))
		}
	}
	if len(s.task.Store.Cluster().Encryption.Keys) == 0 {
		// The first key changes kubeadm's config, so kubeadm's other phases are due again on each control-plane node.
		s.Converge("encryption-settle", "The control plane", s.task.Health.IsUsableControlPlane)
	}
	s.On("encryption-snapshot", "A new snapshot", s.task.Health.IsUsable, func(b converge.Builder) {
		snapshot := b.Checkpoint()
		snapshot.Copy().After(snapshot.Take())
	})
	s.EndRotation("encryption-rotated", state.EncryptionRound)
}

// graph needs the whole control plane, since an API server that is left out could not read the Secrets.
func (step encryptionStep) graph(t *Task) (*engine.Graph, error) {
	if !step.due(t.Store.Cluster()) {
		return &engine.Graph{}, nil
	}
	b, err := t.Builder(inventory.Node.IsActiveControlPlane)
	if err != nil {
		return nil, err
	}
	for _, n := range b.Nodes {
		if !n.InService() || !t.Health.IsUsable(n) {
			return nil, failure.New(failure.Refused, "%s is not in service, and a change to the encryption of Secrets needs every API server", n.Name).
				WithFix("Run `kcl repair`, and then the same command again. Every Secret stays readable meanwhile.")
		}
	}
	step.work(b)
	return b.Graph, nil
}

// restartAPIServers is done when every API server has been seen to run with the state's keys.
func restartAPIServers(b converge.Builder) {
	var backedUp []*engine.Step
	for _, n := range b.Nodes {
		backedUp = append(backedUp, b.NodeStep(n, "api-server-files", "The API server's files", b.Clients.Orchestrator.StaticPods(n).BackedUp()))
	}
	previous := b.RollingRestart(backedUp, backedUp...)
	// The rolling restart skips the API server of a node on which a service is down.
	for _, n := range b.Nodes {
		pods := b.Clients.Orchestrator.StaticPods(n)
		step := b.NodeStep(n, "api-server-keys", "The API server has the keys", engine.Sequence(pods.ManifestsWritten(), pods.LoadedByAPIServer())).After(previous...)
		step.Timeout, previous = converge.ComponentsTimeout, []*engine.Step{step}
	}
}

// rewriteSecrets is done when etcd itself shows every Secret stored with the active key.
func rewriteSecrets(b converge.Builder) {
	b.Graph.Add(engine.Step{
		ID: "secrets", Title: "Rewrite Secrets", Timeout: rewriteTimeout,
		Fix: "Every Secret stays readable. If an admission webhook or policy rejects the update, configure it to allow the update. Then run the same command again.",
		Check: b.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			active := b.Store.Cluster().Encryption.Active
			stale, err := kube.StaleSecrets(ctx, client, b.Spec, active)
			if err != nil || len(stale) == 0 {
				return engine.Done(""), err
			}
			return engine.Change(fmt.Sprintf("rewrite Secrets (%d left, such as %s)", len(stale), stale[0]), func(ctx context.Context) error {
				api, err := b.Clients.Kubernetes.Machine(b.Nodes[0]).API()
				if err := cmp.Or(err, b.Store.Update(func(record *state.Cluster) { record.Encryption.PurgeDue = active != "" })); err != nil {
					return err
				}
				return api.RewriteSecrets(ctx, stale)
			}), nil
		}),
	})
}

// purgeEtcd takes one member at a time, since a member serves nothing while it is defragmented.
func purgeEtcd(b converge.Builder) {
	var previous []*engine.Step
	for _, n := range b.Nodes {
		purge := engine.Do("compact and defragment its etcd member", func(ctx context.Context) error {
			// The request goes to this member, so it returns only once this member has finished the compaction.
			client, err := b.Clients.Etcd.ClientOf(n)
			if err != nil {
				return err
			}
			if err := client.CompactHistory(ctx); err != nil {
				return err
			}
			return client.DefragmentMember(ctx, n.EtcdMember())
		})
		step := b.NodeStep(n, "etcd-purge", "Defragment etcd", engine.Sequence(engine.Once(b.Clients.Etcd.CheckMember(n, (*etcd.Client).CanStop)), purge)).After(previous...)
		step.Timeout, previous = 2*etcd.MaintenanceTimeout, []*engine.Step{step}
		step.Fix = "See `kcl logs " + n.Name + " -u etcd`. Defragmenting needs free disk space for a second copy of the data. Then run the same command again."
	}
}

// EndRotation adds the last step of a rotation, which records that it has ended.
func (s *Steps) EndRotation(id string, round state.RoundOf) {
	inProgress := func(record state.Cluster) bool { return round(&record.Rotation).ID != "" }
	s.Step(id, "Rotation", EditState(s.task.Store, "record the rotation's end", inProgress, func(record *state.Cluster) {
		*round(&record.Rotation) = state.Round{Finished: s.task.Operation.Env.Time().UTC().Truncate(time.Second)}
		if record.Rotation.SSH.ID == "" {
			record.Rotation.OldSSHKey = ""
		}
	}))
}
