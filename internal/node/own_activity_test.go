package node

import (
	"testing"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/pki"
)

func TestOnlyKclsOwnActivityIsHidden(t *testing.T) {
	key, err := pki.NewSSHKey()
	if err != nil {
		t.Fatal(err)
	}
	signer, err := key.Signer()
	if err != nil {
		t.Fatal(err)
	}
	const login = "Accepted publickey for debian from 192.0.2.7 port 50000 ssh2: ED25519 "
	isOwn := ownActivityOf(key)
	for _, c := range []struct {
		source, unit, message string
		priority              int
		hidden                bool
	}{
		{"sshd", "ssh.service", login + ssh.FingerprintSHA256(signer.PublicKey()), PriorityInfo, true},
		{"sshd", "ssh.service", "pam_unix(sshd:session): session closed for user debian", PriorityInfo, true},
		{"sshd", "ssh.service", "error: connect_to 10.0.0.5 port 22: failed.", 3, true},
		{"sudo", "session-4.scope", "debian : PWD=/home/debian ; USER=root ; COMMAND=/bin/sh -s", 5, true},
		{"systemd", "user@1000.service", "Started user@1000.service.", PriorityInfo, true},

		{"sshd", "ssh.service", login + "SHA256:somebody-else", PriorityInfo, false},
		{"sshd", "ssh.service", "Invalid user admin from 192.0.2.9 port 4000", PriorityInfo, false},
		{"sudo", "session-4.scope", "debian : TTY=pts/0 ; PWD=/home/debian ; USER=root ; COMMAND=/bin/su", 5, false},
		{"sudo", "session-4.scope", "guest : user NOT in sudoers ; PWD=/ ; USER=root ; COMMAND=/bin/su", 1, false},
		{"sudo", "session-4.scope", "pam_unix(sudo:auth): authentication failure; logname=guest tty=/dev/pts/0", 5, false},
		{"systemd", "kubelet.service", "Started kubelet.service.", PriorityInfo, false},
		{"systemd", "user@1000.service", "Failed to start user@1000.service.", 3, false},
	} {
		if hidden := isOwn(Entry{Source: c.source, Unit: c.unit, Message: c.message, Priority: c.priority}); hidden != c.hidden {
			t.Errorf("hidden is %v for %s: %s", hidden, c.source, c.message)
		}
	}
}
