package rotate

import (
	"context"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// SSHKeys plans replacing the nodes' host keys and kcl's login key. At every
// moment the state's login key works on every node, also on one that is down.
func SSHKeys(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	return begin(ctx, env, "rotate ssh", target, func(t *maintenance.Task) error {
		if isRetry(t, state.SSHRound, opts) {
			return nil
		}
		r, err := connectNodes(ctx, t)
		if err != nil {
			return err
		}
		round, err := openRound(t, state.SSHRound)
		if err != nil {
			return err
		}
		r.alters("host keys", "a new key on "+inventory.Summarize(r.up))
		r.alters("login key", "a new key; the old key is removed once every node has accepted it")
		t.Plan.Warn("Exports and backups made before this hold the old keys. Anyone else who has the cluster's state needs a new export, or `kcl recover`.")
		r.inParallel(r.up, "host-key", "Host key", func(n inventory.Node) engine.Check {
			return r.clients.SSH(n.Name).Keys.HasNewHostKey(t.Store, n.Distro.SSHUnit, round)
		})
		r.Steps.Then(sshFilesStep(t.Cluster, "known-hosts"))
		r.updateSnapshotLogin("snapshot-host-keys")
		old := t.Store.Cluster().Rotation.OldSSHKey
		if old == "" {
			old = t.Store.Cluster().SSHKey.Public
			if err := r.switchLoginKey(); err != nil {
				return err
			}
		}
		r.updateSnapshotLogin("snapshot-login")
		r.Steps.Then(sshFilesStep(t.Cluster, "identity-file"))
		r.inParallel(r.up, "old-key", "Old login key", func(n inventory.Node) engine.Check { return r.clients.SSH(n.Name).Keys.RefusesLoginKey(old) })
		r.requireEveryNode("they still accept the old login key")
		r.Steps.EndRotation("rotated", state.SSHRound)
		return nil
	})
}

// updateSnapshotLogin keeps the control plane able to copy snapshots to the workers, with the keys that the state has by then.
func (r *nodeRotation) updateSnapshotLogin(kind string) {
	r.inParallel(inventory.Where(r.up, inventory.Node.HandlesSnapshotCopies), kind, "Login for snapshot copies", func(n inventory.Node) engine.Check { return converge.CopiesAreSetUp(r.clients, n) })
}

// switchLoginKey saves a key, and adds the steps that make it the cluster's.
func (r *nodeRotation) switchLoginKey() (err error) {
	old, next := r.Store.Cluster().SSHKey, r.Store.Cluster().Rotation.NextSSHKey
	if next.Private == "" {
		if next, err = pki.NewSSHKey(); err != nil {
			return err
		}
	}
	r.inParallel(r.up, "new-key", "New login key", func(n inventory.Node) engine.Check {
		return r.clients.SSH(n.Name).Keys.AcceptsLoginKey(old.Public, next)
	})
	r.requireEveryNode("so that they are not locked out, the old login key stays in use")
	due := func(record state.Cluster) bool { return record.SSHKey != next }
	r.Steps.Step("switch", "kcl's login key", maintenance.EditState(r.Store, "log in with the new key from now on", due, func(record *state.Cluster) {
		record.SSHKey, record.Rotation.NextSSHKey, record.Rotation.OldSSHKey = next, pki.SSHKey{}, old.Public
	}))
	return r.Store.Update(func(record *state.Cluster) { record.Rotation.NextSSHKey = next })
}

// sshFilesStep updates the key files that an ssh_config from `kcl ssh --config` refers to, so that it keeps working.
func sshFilesStep(cluster *existing.Cluster, id string) engine.Step {
	return engine.Step{ID: id, Title: "OpenSSH's copy of the keys", Check: engine.DoIf(cluster.SSHFilesAreStale, "update the files that `kcl ssh --config` names", func(context.Context) error {
		_, err := cluster.WriteSSHConfig()
		return err
	})}
}
