package wizard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/preflight"
)

const noKey = "none"

// askMissingSSHKey asks only a user who has SSH keys, none of which the cluster would get by default.
func (v *interview) askMissingSSHKey(ctx context.Context) error {
	keys := v.draft.offer.SSHKeys
	if len(v.draft.offer.Defaults.Access.SSHKeys) > 0 || len(keys) == 0 {
		return errSkip
	}
	// A public key without its private key may be someone else's, so Enter alone does not give it access.
	suggested := v.draft.sshKeyPath()
	if i := slices.IndexFunc(keys, func(k openssh.UserPublicKey) bool { return !k.NeedsAgent }); i >= 0 && v.draft.answers.Access.SSHKeys == nil {
		suggested = keys[i].Path
	}
	return v.chooseSSHKey(ctx, suggested)
}

func (v *interview) askSSHKey(ctx context.Context) error {
	return v.chooseSSHKey(ctx, v.draft.sshKeyPath())
}

func (v *interview) chooseSSHKey(ctx context.Context, suggested string) error {
	q := question{
		title: "Which SSH key?", columns: []string{"FILE", "TYPE", "COMMENT"}, defaultAnswer: suggested,
		help: "The key can log in to every node. `kcl recover` needs it if the cluster's state on this machine is lost.",
	}
	if len(v.draft.offer.SSHKeys) == 0 {
		q.help += " There is no key in ~/.ssh; `ssh-keygen` creates one."
	}
	for _, key := range v.draft.offer.SSHKeys {
		kind, rest, _ := strings.Cut(key.Line, " ")
		_, comment, _ := strings.Cut(rest, " ")
		c := action(key.Path, key.Path, kind, comment)
		if key.NeedsAgent {
			c.note = "needs ssh-agent"
		}
		q.choices = append(q.choices, v.refusedIfInvalid(c, v.draft.withSSHKey(key.Path)))
	}
	q.choices = append(q.choices, action(noKey, "No key of mine"))
	answer, err := v.user.ask(ctx, q)
	if err == nil {
		v.draft.answers = v.draft.withSSHKey(answer)
	}
	return err
}

// sshKeys returns the lines of access.sshKeys that the cluster would get.
func (d *draft) sshKeys() []string {
	if own := d.answers.Access.SSHKeys; own != nil {
		return *own
	}
	return d.offer.Defaults.Access.SSHKeys
}

// sshKeyPath returns the file of the user's key that the cluster would get, or noKey.
func (d *draft) sshKeyPath() string {
	for _, key := range d.offer.SSHKeys {
		if slices.ContainsFunc(d.sshKeys(), key.Matches) {
			return key.Path
		}
	}
	return noKey
}

func (d *draft) describeSSHKey() string {
	switch path, count := d.sshKeyPath(), len(d.sshKeys()); {
	case path != noKey:
		return path
	case count > 0:
		return fmt.Sprintf("%d from the site's defaults", count)
	}
	return "none, so `kcl recover` will not work"
}

// withSSHKey gives the cluster the key in that file in place of any other of the user's. It keeps the site's keys.
func (d *draft) withSSHKey(path string) preflight.Answers {
	a, keys := d.answers, []string{}
	for _, line := range d.offer.Defaults.Access.SSHKeys {
		if !slices.ContainsFunc(d.offer.SSHKeys, func(own openssh.UserPublicKey) bool { return own.Matches(line) }) {
			keys = append(keys, line)
		}
	}
	for _, own := range d.offer.SSHKeys {
		if own.Path == path {
			keys = append(keys, own.Line)
		}
	}
	a.Access.SSHKeys = &keys
	return a
}
