package node

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

//go:embed assets/login-key.sh
var loginKeyScript string

// hostKeyName is the host key's among a node's rounds.
const hostKeyName = "host-key"

// probe logs in afresh, beside the connection that other steps share, and returns the host's key.
func (k Keys) probe(ctx context.Context, key pki.SSHKey) (string, error) {
	target := k.node.Target
	target.Key = func() pki.SSHKey { return key }
	fresh := New(target)
	defer fresh.Close()
	err := fresh.Connect(ctx)
	return fresh.HostKey(), err
}

// HasNewHostKey gives the node a host key of the round. That is saved before the node
// has it, and the old one is accepted until a fresh connection has proved the new.
func (k Keys) HasNewHostKey(store *state.Store, sshUnit, round string) engine.Check {
	sent := false
	return func(ctx context.Context) (engine.Verdict, error) {
		record := store.Node(k.node.Name)
		next := record.NextHostKey
		if next.Public == "" && record.Rounds[hostKeyName] == round {
			return engine.Done(""), nil
		}
		if next.Public == "" {
			return engine.Change("generate a host key", func(context.Context) error {
				key, err := pki.NewSSHKey()
				if err != nil {
					return err
				}
				return store.UpdateNode(k.node.Name, func(n *state.Node) { n.NextHostKey = key })
			}), nil
		}
		switch presented, err := k.probe(ctx, k.node.Key()); {
		case err != nil:
			return engine.Verdict{}, err
		case presented == next.Public:
			return engine.Change("stop accepting the old host key", func(context.Context) error {
				return store.UpdateNode(k.node.Name, func(n *state.Node) {
					n.HostKey, n.NextHostKey = pki.SSHKey{Public: next.Public}, pki.SSHKey{}
					n.Rotated(hostKeyName, round)
				})
			}), nil
		case sent:
			return engine.Wait("sshd to present its new host key"), nil
		}
		return engine.Change("install the new host key", func(ctx context.Context) error {
			files := []bootstrap.File{bootstrap.Secret(hostKeyPath, next.Private), bootstrap.Text(hostKeyPath+".pub", next.Public+"\n")}
			err := k.node.host.Write(ctx, files, reloadSSHScript(sshUnit)+announceScript(k.node.User))
			sent = err == nil
			return err
		}), nil
	}
}

// keyText is the part of a public key that every authorized_keys line has as it is.
func keyText(public string) string {
	_, text, _ := strings.Cut(public, " ")
	return text
}

func (k Keys) editKeys(ctx context.Context, call ...string) (string, error) {
	return k.node.script(ctx, loginKeyScript+"{\n"+Quote(call...)+"\n}\n")
}

// filesWith counts the files that let a key in.
func (k Keys) filesWith(ctx context.Context, public string) (int, error) {
	out, err := k.editKeys(ctx, "holding", k.node.User, keyText(public))
	return strings.Count(out, "/.ssh/"), err
}

// AcceptsLoginKey puts the next key wherever the old one is, and proves it by a login with it alone.
func (k Keys) AcceptsLoginKey(old string, next pki.SSHKey) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		withOld, oldErr := k.filesWith(ctx, old)
		withNext, nextErr := k.filesWith(ctx, next.Public)
		switch err := errors.Join(oldErr, nextErr); {
		case err != nil:
			return engine.Verdict{}, err
		case withOld == 0:
			return engine.Verdict{}, failure.New(failure.Failed, "kcl's key is in none of the usual files on %s, so it cannot be replaced there", k.node.Name).
				WithFix("Move it back to ~%s/.ssh/authorized_keys, or run `kcl replace %s`.", k.node.User, k.node.Name)
		case withNext < withOld:
			return engine.Change("add the new login key", func(ctx context.Context) error {
				_, err := k.editKeys(ctx, "add_key", k.node.User, keyText(old), keyText(next.Public))
				return err
			}), nil
		}
		_, err := k.probe(ctx, next)
		return engine.Done(""), err
	}
}

// RefusesLoginKey takes a key off the node, right after a fresh login with the one that stays.
func (k Keys) RefusesLoginKey(old string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if count, err := k.filesWith(ctx, old); err != nil || count == 0 {
			return engine.Done(""), err
		}
		return engine.Change("remove the old login key", func(ctx context.Context) error {
			_, err := k.probe(ctx, k.node.Key())
			if err == nil {
				_, err = k.editKeys(ctx, "remove_key", k.node.User, keyText(old))
			}
			return err
		}), nil
	}
}
