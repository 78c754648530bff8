package lifecycle

import (
	"context"
	"os"
	"path/filepath"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// RotateSSH plans replacing the nodes' host keys and kcl's login key. At every
// moment the state's login key works on every node, also on one that is down.
func RotateSSH(ctx context.Context, env Env, target Target, opts RotateOptions) (*Operation, error) {
	return beginChange(ctx, env, "rotate ssh", target, func(c *change) error {
		if c.isRetry(sshRound, opts) {
			c.tellRetry(sshRound)
			return nil
		}
		r, err := c.findNodes(ctx)
		if err != nil {
			return err
		}
		round, err := c.openRound(sshRound)
		if err != nil {
			return err
		}
		c.tell(
			Change{Sign: Alters, Subject: "host keys", Text: "a new one on " + listNodes(r.up)},
			Change{Sign: Alters, Subject: "login key", Text: "a new one; the old one is removed once every node has accepted it"},
		)
		c.warn("Exports and backups made before this hold the old keys. Whoever else has the cluster's state needs a new export, or `kcl recover`.")
		r.atOnce(r.up, "host-key", "Host key", func(m machine) engine.Check {
			return c.cluster.ssh[m.Name].Keys.HasNewHostKey(c.store, m.os.SSHUnit, round)
		})
		r.next(c.sshFilesStep("known-hosts"))
		r.updateSnapshotLogin("snapshot-host-keys")
		return r.loginKey()
	})
}

func (r *nodeRotation) loginKey() error {
	old := r.store.Cluster().Rotation.OldSSHKey
	if old == "" {
		old = r.store.Cluster().SSHKey.Public
		if err := r.nextLoginKey(); err != nil {
			return err
		}
	}
	r.updateSnapshotLogin("snapshot-login")
	r.next(r.sshFilesStep("identity-file"))
	r.atOnce(r.up, "old-key", "Old login key", func(m machine) engine.Check { return r.cluster.ssh[m.Name].Keys.RefusesLoginKey(old) })
	r.needEveryNode("they still accept the old login key")
	r.next(engine.Step{ID: "rotated", Title: "Rotation", Check: r.roundIsClosed(sshRound)})
	return nil
}

// updateSnapshotLogin keeps the control plane able to copy snapshots to the workers, with the keys that the state has by then.
func (r *nodeRotation) updateSnapshotLogin(kind string) {
	r.atOnce(only(r.up, machine.handlesCopies), kind, "Login for snapshot copies", r.cluster.copiesAreSetUp)
}

// nextLoginKey saves a key, and adds the steps that make it the cluster's.
func (r *nodeRotation) nextLoginKey() (err error) {
	old, next := r.store.Cluster().SSHKey, r.store.Cluster().Rotation.NextSSHKey
	if next.Private == "" {
		if next, err = pki.NewSSHKey(); err != nil {
			return err
		}
	}
	r.atOnce(r.up, "new-key", "New login key", func(m machine) engine.Check { return r.cluster.ssh[m.Name].Keys.AcceptsLoginKey(old.Public, next) })
	r.needEveryNode("so that they are not locked out, the old login key stays in use")
	r.absent = nil // The run does not come past that step with any.
	r.next(engine.Step{ID: "switch", Title: "kcl's login key", Check: func(context.Context) (engine.Verdict, error) {
		if r.store.Cluster().SSHKey == next {
			return engine.Done(""), nil
		}
		return engine.Change("log in with the new key from now on", func(context.Context) error {
			return r.store.Update(func(c *state.Cluster) {
				c.SSHKey, c.Rotation.NextSSHKey, c.Rotation.OldSSHKey = next, pki.SSHKey{}, old.Public
			})
		}), nil
	}})
	return r.store.Update(func(c *state.Cluster) { c.Rotation.NextSSHKey = next })
}

// sshFilesStep keeps working an ssh_config that `kcl ssh --config` has printed.
func (c *change) sshFilesStep(id string) engine.Step {
	return engine.Step{ID: id, Title: "OpenSSH's copy of the keys", Check: func(context.Context) (engine.Verdict, error) {
		key, keyErr := os.ReadFile(filepath.Join(c.store.Dir(), "ssh", "id_ed25519"))
		hosts, _ := os.ReadFile(filepath.Join(c.store.Dir(), "ssh", "known_hosts")) // One that cannot be read is written again.
		if os.IsNotExist(keyErr) || string(key) == c.store.Cluster().SSHKey.Private && string(hosts) == c.cluster.knownHosts() {
			return engine.Done(""), nil
		}
		return engine.Change("update the files that `kcl ssh --config` names", func(context.Context) error {
			_, err := c.cluster.SSHConfig()
			return err
		}), nil
	}}
}
