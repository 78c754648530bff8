package rotate

import (
	"context"
	"os"
	"path/filepath"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/sshconfig"
	"example.com/kcl/internal/state"
)

// SSHKeys plans replacing the nodes' host keys and kcl's login key. At every
// moment the state's login key works on every node, also on one that is down.
func SSHKeys(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	// A restore may need this rotation in order to finish.
	target.AllowDuringRestore = true
	return maintenance.Begin(ctx, env, "rotate ssh", target, func(c *maintenance.Task) error {
		if isRetry(c, state.SshRound, opts) {
			tellRetry(c, state.SshRound)
			return nil
		}
		r, err := findNodes(ctx, c)
		if err != nil {
			return err
		}
		round, err := openRound(c, state.SshRound)
		if err != nil {
			return err
		}
		c.Plan.AddChanges(
			plan.Change{Sign: plan.Alters, Subject: "host keys", Text: "a new one on " + inventory.Summarize(r.up)},
			plan.Change{Sign: plan.Alters, Subject: "login key", Text: "a new one; the old one is removed once every node has accepted it"},
		)
		c.Plan.Warn("Exports and backups made before this hold the old keys. Whoever else has the cluster's state needs a new export, or `kcl recover`.")
		r.atOnce(r.up, "host-key", "Host key", func(m inventory.Node) engine.Check {
			return c.Cluster.Clients.SSH(m.Name).Keys.HasNewHostKey(c.Store, m.Distro.SSHUnit, round)
		})
		r.next(sshFilesStep(c, "known-hosts"))
		r.updateSnapshotLogin("snapshot-host-keys")
		return r.loginKey()
	})
}

func (r *nodeRotation) loginKey() error {
	old := r.Store.Cluster().Rotation.OldSSHKey
	if old == "" {
		old = r.Store.Cluster().SSHKey.Public
		if err := r.nextLoginKey(); err != nil {
			return err
		}
	}
	r.updateSnapshotLogin("snapshot-login")
	r.next(sshFilesStep(r.Task, "identity-file"))
	r.atOnce(r.up, "old-key", "Old login key", func(m inventory.Node) engine.Check { return r.Cluster.Clients.SSH(m.Name).Keys.RefusesLoginKey(old) })
	r.needEveryNode("they still accept the old login key")
	r.next(engine.Step{ID: "rotated", Title: "Rotation", Check: maintenance.RoundIsClosed(r.Task, state.SshRound)})
	return nil
}

// updateSnapshotLogin keeps the control plane able to copy snapshots to the workers, with the keys that the state has by then.
func (r *nodeRotation) updateSnapshotLogin(kind string) {
	r.atOnce(inventory.Where(r.up, inventory.Node.HandlesSnapshotCopies), kind, "Login for snapshot copies", func(m inventory.Node) engine.Check { return converge.CopiesAreSetUp(r.Cluster.Clients, m) })
}

// nextLoginKey saves a key, and adds the steps that make it the cluster's.
func (r *nodeRotation) nextLoginKey() (err error) {
	old, next := r.Store.Cluster().SSHKey, r.Store.Cluster().Rotation.NextSSHKey
	if next.Private == "" {
		if next, err = pki.NewSSHKey(); err != nil {
			return err
		}
	}
	r.atOnce(r.up, "new-key", "New login key", func(m inventory.Node) engine.Check {
		return r.Cluster.Clients.SSH(m.Name).Keys.AcceptsLoginKey(old.Public, next)
	})
	r.needEveryNode("so that they are not locked out, the old login key stays in use")
	r.absent = nil // The run does not come past that step with any.
	r.next(engine.Step{ID: "switch", Title: "kcl's login key", Check: func(context.Context) (engine.Verdict, error) {
		if r.Store.Cluster().SSHKey == next {
			return engine.Done(""), nil
		}
		return engine.Change("log in with the new key from now on", func(context.Context) error {
			return r.Store.Update(func(c *state.Cluster) {
				c.SSHKey, c.Rotation.NextSSHKey, c.Rotation.OldSSHKey = next, pki.SSHKey{}, old.Public
			})
		}), nil
	}})
	return r.Store.Update(func(c *state.Cluster) { c.Rotation.NextSSHKey = next })
}

// sshFilesStep keeps working an ssh_config that `kcl ssh --config` has printed.
func sshFilesStep(c *maintenance.Task, id string) engine.Step {
	return engine.Step{ID: id, Title: "OpenSSH's copy of the keys", Check: func(context.Context) (engine.Verdict, error) {
		key, keyErr := os.ReadFile(filepath.Join(c.Store.Dir(), "ssh", "id_ed25519"))
		hosts, _ := os.ReadFile(filepath.Join(c.Store.Dir(), "ssh", "known_hosts")) // One that cannot be read is written again.
		if os.IsNotExist(keyErr) || string(key) == c.Store.Cluster().SSHKey.Private && string(hosts) == sshconfig.KnownHosts(c.Cluster) {
			return engine.Done(""), nil
		}
		return engine.Change("update the files that `kcl ssh --config` names", func(context.Context) error {
			_, err := sshconfig.Write(c.Cluster)
			return err
		}), nil
	}}
}
