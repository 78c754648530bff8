package provision

import (
	"crypto/rand"
	"strings"

	"example.com/kcl/internal/state"
)

// slot is a credential's place in the state: the one in use, or its successor.
type slot struct {
	store *state.Store
	next  bool
}

func (s slot) in(c *state.Cluster) *state.Credential {
	if s.next {
		return &c.Rotation.NextCredential
	}
	return &c.Credential
}

func (s slot) get() state.Credential { return *s.in(new(s.store.Cluster())) }

func (s slot) update(edit func(*state.Credential)) error {
	return s.store.Update(func(c *state.Cluster) { edit(s.in(c)) })
}

// saveSecret returns the credential's secret, which it saves first if it is new.
// Keystone shows a secret once, so one that it chose could be lost with a reply.
func (s slot) saveSecret() (string, error) {
	if secret := s.get().Secret; secret != "" {
		return secret, nil
	}
	// The ending meets password rules that ask for each class of character.
	secret := rand.Text() + rand.Text() + "_aZ9"
	return secret, s.update(func(c *state.Credential) { c.Secret = secret })
}

// credentialName differs for each edition, since Keystone lets no name repeat.
func (o Owner) credentialName(c state.Credential) string {
	return strings.TrimSuffix(o.UniqueName()+"-"+c.Edition, "-")
}

const editionInMark = ", edition "

func (b Builder) editionMark(c state.Credential) string {
	return strings.TrimSuffix(b.credentialMark(b.Owner)+editionInMark+c.Edition, editionInMark)
}

func editionOf(description string) string {
	_, edition, _ := strings.Cut(description, editionInMark)
	return edition
}

func withoutEdition(description string) string {
	mark, _, _ := strings.Cut(description, editionInMark)
	return mark
}
