package node

import (
	"testing"

	"example.com/kcl/internal/pki"
)

func TestOnlyTheLastWholeAnnouncementCounts(t *testing.T) {
	old, _ := pki.NewSSHKey()
	current, _ := pki.NewSSHKey()
	line := func(key pki.SSHKey) string { return "kcl-host-key: core " + key.Public + "\r\n" }
	console := line(old) + "login: \r\n" + line(current) + "[ 12.3] a program: " + line(old) + old.Public + "\n" + line(old)[:50]
	if user, key, found := Announced(console); !found || user != "core" || key != current.Public {
		t.Errorf("got %s %s", user, key)
	}
	if _, key, found := Announced("-----BEGIN SSH HOST KEY KEYS-----\n" + old.Public + "\n"); found {
		t.Errorf("cloud-init's line vouches for the one-time key %s", key)
	}
}
