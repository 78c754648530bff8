package node

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key"

// Contact waits for SSH, then replaces the one-time host key, which anyone who
// can read the user-data knows. Nothing else may be sent until it is done.
func (c *Client) Contact(store *state.Store, sshUnit string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		record := store.Node(c.Name)
		firstContact := record.OneTimeKey.Public != ""
		_, presented, err := c.connect(ctx)
		switch {
		// Until a server has booted, its address may still lead to an older one.
		case failure.Is(err, failure.Transient), firstContact && errors.Is(err, ErrHostKey):
			return engine.Wait("%v", err), nil
		case err != nil:
			return engine.Verdict{}, err
		case !firstContact:
			return engine.Done(""), nil
		case presented == record.HostKey.Public:
			return engine.Change("stop accepting the one-time host key", func(context.Context) error {
				return store.UpdateNode(c.Name, func(n *state.Node) { n.OneTimeKey, n.HostKey.Private = pki.SSHKey{}, "" })
			}), nil
		}
		return engine.Change("replace the one-time host key", func(ctx context.Context) error {
			return c.replaceHostKey(ctx, store, sshUnit)
		}), nil
	}
}

// replaceHostKey saves the new key before the node has it, so that no crash
// leaves a node with a key that kcl does not know.
func (c *Client) replaceHostKey(ctx context.Context, store *state.Store, sshUnit string) (err error) {
	key := store.Node(c.Name).HostKey
	if key.Private == "" {
		if key, err = pki.NewSSHKey(); err != nil {
			return err
		}
		if err := store.UpdateNode(c.Name, func(n *state.Node) { n.HostKey = key }); err != nil {
			return err
		}
	}
	// Only a fresh connection can prove the new key.
	defer c.Close()
	files := []bootstrap.File{bootstrap.Secret(hostKeyPath, key.Private), bootstrap.Text(hostKeyPath+".pub", key.Public+"\n")}
	return c.send(ctx, files, reloadSSHScript(sshUnit)+announceScript(c.User))
}

// reloadSSHScript makes sshd read its keys again. One that got its port from ssh.socket cannot bind it after a reload, so it is
// restarted instead. Open sessions survive both.
func reloadSSHScript(sshUnit string) string {
	return fmt.Sprintf("if systemctl is-active --quiet ssh.socket || ! systemctl try-reload-or-restart %[1]s; then systemctl try-restart %[1]s; fi\n", Quote(sshUnit))
}
