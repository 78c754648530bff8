package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key"

// Keys replaces a node's SSH host key, and the key with which kcl logs in.
type Keys struct{ node *Client }

// Contact waits for SSH, then replaces the one-time host key, which anyone who
// can read the user-data knows. Nothing else may be sent until it is done.
func (k Keys) Contact(store *state.Store, sshUnit string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		record := store.Node(k.node.Name)
		firstContact := record.OneTimeKey.Public != ""
		err := k.node.Connect(ctx)
		switch {
		case errors.Is(err, ErrKeyRefused):
			return engine.Wait("%v", err).WithFix(failure.Describe(err).Fix), nil
		// Until a server has booted, its address may still lead to an older one.
		case failure.Is(err, failure.Transient), firstContact && errors.Is(err, ErrHostKey):
			return engine.Wait("%v", err).AtLeastEvery(time.Second), nil
		case err != nil:
			return engine.Verdict{}, err
		case !firstContact:
			return engine.Done(""), nil
		case k.node.HostKey() == record.HostKey.Public:
			return engine.Change("stop accepting the one-time host key", func(context.Context) error {
				return store.UpdateNode(k.node.Name, func(n *state.Node) { n.OneTimeKey, n.HostKey.Private = pki.SSHKey{}, "" })
			}), nil
		}
		return engine.Change("replace the one-time host key", func(ctx context.Context) error {
			return k.replaceHostKey(ctx, store, sshUnit)
		}), nil
	}
}

// replaceHostKey saves the new key before the node has it, so that no crash
// leaves a node with a key that kcl does not know.
func (k Keys) replaceHostKey(ctx context.Context, store *state.Store, sshUnit string) (err error) {
	key := store.Node(k.node.Name).HostKey
	if key.Private == "" {
		if key, err = pki.NewSSHKey(); err != nil {
			return err
		}
		if err := store.UpdateNode(k.node.Name, func(n *state.Node) { n.HostKey = key }); err != nil {
			return err
		}
	}
	// Only a fresh connection can prove the new key.
	defer k.node.Close()
	files := []bootstrap.File{bootstrap.Secret(hostKeyPath, key.Private), bootstrap.Text(hostKeyPath+".pub", key.Public+"\n")}
	return k.node.host.Write(ctx, files, reloadSSHScript(sshUnit)+announceScript(k.node.User))
}

// reloadSSHScript makes sshd read its keys again. One that got its port from ssh.socket cannot bind it after a reload, so it is
// restarted instead. Open sessions survive both.
func reloadSSHScript(sshUnit string) string {
	return fmt.Sprintf("if systemctl is-active --quiet ssh.socket || ! systemctl try-reload-or-restart %[1]s; then systemctl try-restart %[1]s; fi\n", Quote(sshUnit))
}
