package node

import (
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/pki"
)

var (
	// sessionUnit matches the units that systemd starts and stops around each login.
	sessionUnit = regexp.MustCompile(`^(user@\d+\.service|user-runtime-dir@\d+\.service|user-\d+\.slice|run-user-\d+\.mount|session-\w+\.scope)$`)
	// sessionMessage matches what sshd, PAM and logind say of a session that goes well, and of a tunnel to a port that is not open yet.
	sessionMessage = regexp.MustCompile(`^(pam_\w+\(\S+:session\): |pam_env\(|New session |Removed session |Session \w+ logged out|` +
		`Received disconnect from \S+ port \d+:11: disconnected by user|Disconnected from user |error: connect_to )`)
	// sudoWithoutTerminal matches a command that sudo has allowed, and the further lines of a long one. With a terminal, TTY comes before PWD.
	sudoWithoutTerminal = regexp.MustCompile(`^ *\S+ : (PWD=|\(command continued\) )`)
)

// ownActivityOf returns a test for the lines that kcl's own logins and polling cause. A session's bookkeeping and sudo
// without a terminal do not say whose they are, so all of those count. What tells of somebody else never does: a login with another key, a failed login, and sudo on a terminal.
func ownActivityOf(key pki.SSHKey) func(Entry) bool {
	// Without a valid key there is no connection, and so no line to test.
	fingerprint := "no key"
	if signer, err := key.Signer(); err == nil {
		fingerprint = ssh.FingerprintSHA256(signer.PublicKey())
	}
	return func(e Entry) bool {
		switch e.Source {
		case "sshd", "sshd-session", "systemd-logind":
			return sessionMessage.MatchString(e.Message) || strings.HasPrefix(e.Message, "Accepted publickey ") && strings.HasSuffix(e.Message, fingerprint)
		case "sudo":
			return sessionMessage.MatchString(e.Message) || e.Priority > PriorityWarning && sudoWithoutTerminal.MatchString(e.Message)
		case "systemd", "(systemd)", "(sd-pam)":
			return sessionUnit.MatchString(e.Unit) && e.Priority > PriorityWarning
		case "etcd":
			// A health check opens a connection to etcd from each worker, and closes it at once.
			return strings.Contains(e.Message, `"msg":"rejected connection`) && strings.Contains(e.Message, `"error":"EOF"`)
		}
		return false
	}
}
