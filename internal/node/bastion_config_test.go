package node

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

// sshUser is a home directory, an agent, and a server that lets the user "me" in. Like sshd, the server allows six attempts.
type sshUser struct {
	*testing.T
	env     map[string]string
	agent   agent.Agent
	private ed25519.PrivateKey
	key, ca ssh.Signer
	// needsCertificate makes the server accept only keys that the CA has signed.
	needsCertificate atomic.Bool
	forwarded        atomic.Int32
}

func newSSHUser(t *testing.T) *sshUser {
	u := &sshUser{T: t, env: map[string]string{"HOME": t.TempDir(), "USER": "local"}, agent: agent.NewKeyring()}
	u.private, u.key = newKey()
	_, u.ca = newKey()
	dir := must(os.MkdirTemp("", "agent"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	u.env["SSH_AUTH_SOCK"] = serve(t, "unix", filepath.Join(dir, "a"), func(conn net.Conn) { _ = agent.ServeAgent(u.agent, conn) }).String()
	must(0, os.Mkdir(filepath.Join(u.env["HOME"], ".ssh"), 0o700))
	return u
}

func (u *sshUser) write(name, text string) {
	file := must(os.OpenFile(filepath.Join(u.env["HOME"], ".ssh", name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	defer file.Close()
	must(file.WriteString(text))
}

func (u *sshUser) writePrivateKey(name string) {
	u.write(name, string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(u.private, "")))))
}

func line(key ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(key)) }

func (u *sshUser) certify(key ssh.PublicKey, kind uint32, principal string) *ssh.Certificate {
	certificate := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
	must(0, certificate.SignCert(rand.Reader, u.ca))
	return certificate
}

// fillAgent adds eight other keys before the user's own.
func (u *sshUser) fillAgent(certificate *ssh.Certificate) {
	for range 8 {
		other, _ := newKey()
		must(0, u.agent.Add(agent.AddedKey{PrivateKey: other}))
	}
	must(0, u.agent.Add(agent.AddedKey{PrivateKey: u.private}))
	if certificate != nil {
		must(0, u.agent.Add(agent.AddedKey{PrivateKey: u.private, Certificate: certificate}))
	}
}

// startServer returns the port of a server that forwards connections to this machine.
func (u *sshUser) startServer(hostKeys ...ssh.Signer) int {
	checker := &ssh.CertChecker{
		IsUserAuthority: func(key ssh.PublicKey) bool { return line(key) == line(u.ca.PublicKey()) },
		UserKeyFallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if u.needsCertificate.Load() || conn.User() != "me" || line(key) != line(u.key.PublicKey()) {
				return nil, errors.New("no")
			}
			return &ssh.Permissions{}, nil
		},
	}
	// This server refuses as many keys again without counting them, so it stops at the sixth, as OpenSSH does.
	config := &ssh.ServerConfig{PublicKeyCallback: checker.Authenticate, MaxAuthTries: 3}
	for _, key := range hostKeys {
		config.AddHostKey(key)
	}
	return serve(u.T, "tcp", "127.0.0.1:0", func(conn net.Conn) {
		defer conn.Close()
		if _, channels, requests, err := ssh.NewServerConn(conn, config); err == nil {
			go ssh.DiscardRequests(requests)
			for channel := range channels {
				go u.forward(channel)
			}
		}
	}).(*net.TCPAddr).Port
}

func (u *sshUser) forward(request ssh.NewChannel) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	must(0, ssh.Unmarshal(request.ExtraData(), &to))
	conn := must(net.Dial("tcp", fmt.Sprint("127.0.0.1:", to.Port)))
	defer conn.Close()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	u.forwarded.Add(1)
	go ssh.DiscardRequests(requests)
	go func() { _, _ = io.Copy(channel, conn) }()
	_, _ = io.Copy(conn, channel)
}

// startKnownServer lists the server in known_hosts under that host name.
func (u *sshUser) startKnownServer(name string) int {
	_, host := newKey()
	port := u.startServer(host)
	u.write("known_hosts", fmt.Sprintf("[%s]:%d %s", name, port, line(host.PublicKey())))
	return port
}

func (u *sshUser) connect(settings spec.Bastion) error {
	client := NewBastion(settings, func(name string) string { return u.env[name] }, slog.New(slog.DiscardHandler))
	defer client.Close()
	return client.Connect(u.Context())
}

func (u *sshUser) isRefused(settings spec.Bastion, texts ...string) {
	u.Helper()
	err := u.connect(settings)
	if !failure.Is(err, failure.Refused) {
		u.Fatalf("want a refusal, got %v", err)
	}
	for _, text := range texts {
		if message := err.Error() + " " + failure.Describe(err).Fix; !strings.Contains(message, text) {
			u.Errorf("want %q in %q", text, message)
		}
	}
}

func TestBastionIsOfferedTheRightKeyFirst(t *testing.T) {
	certificate := func(u *sshUser) *ssh.Certificate {
		u.needsCertificate.Store(true)
		return u.certify(u.key.PublicKey(), ssh.UserCert, "me")
	}
	for name, prepare := range map[string]func(*sshUser) (identityFile string){
		"a certificate next to the key": func(u *sshUser) string {
			u.writePrivateKey("work")
			u.write("work-cert.pub", line(certificate(u)))
			return "~/.ssh/work"
		},
		"a certificate next to a default key": func(u *sshUser) string {
			u.writePrivateKey("id_ed25519")
			u.write("id_ed25519-cert.pub", line(certificate(u)))
			return ""
		},
		"a CertificateFile": func(u *sshUser) string {
			u.writePrivateKey("work")
			u.write("signed", line(certificate(u)))
			u.write("config", "CertificateFile %d/.ssh/signed\n")
			return "~/.ssh/work"
		},
		"a certificate on disk for a key in a full agent": func(u *sshUser) string {
			u.fillAgent(nil)
			u.write("work-cert.pub", line(certificate(u)))
			return "~/.ssh/work-cert.pub"
		},
		"a certificate in a full agent": func(u *sshUser) string {
			u.fillAgent(certificate(u))
			u.write("work.pub", line(u.key.PublicKey()))
			return "~/.ssh/work"
		},
		"an agent that holds only the certificate": func(u *sshUser) string {
			must(0, u.agent.Add(agent.AddedKey{PrivateKey: u.private, Certificate: certificate(u)}))
			u.write("work.pub", line(u.key.PublicKey()))
			u.write("config", "IdentitiesOnly yes\n")
			return "~/.ssh/work"
		},
		"the public half of a key in a full agent": func(u *sshUser) string {
			u.fillAgent(nil)
			u.write("work.pub", line(u.key.PublicKey()))
			return "~/.ssh/work.pub"
		},
		"an IdentityAgent": func(u *sshUser) string {
			u.fillAgent(nil)
			u.write("work.pub", line(u.key.PublicKey()))
			u.write("config", fmt.Sprintf("Host *\n\tIdentityAgent %q\n\tIdentityFile ~/.ssh/work.pub\n", u.env["SSH_AUTH_SOCK"]))
			delete(u.env, "SSH_AUTH_SOCK")
			return ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newSSHUser(t)
			if err := u.connect(spec.Bastion{Host: "127.0.0.1", Port: u.startKnownServer("127.0.0.1"), User: "me", IdentityFile: prepare(u)}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestRefusedBastionLoginNamesTheUserAndTheKeys(t *testing.T) {
	u := newSSHUser(t)
	settings := spec.Bastion{Host: "127.0.0.1", Port: u.startKnownServer("127.0.0.1")}
	u.isRefused(settings, "there is no key to log in with as local")
	u.writePrivateKey("work")
	u.write("config", "IdentityFile ~/.ssh/absent\nIdentityFile ~/.ssh/work\n")
	u.isRefused(settings, "for the user local", "kcl offered ~/.ssh/work", "~/.ssh/absent: open ")

	u = newSSHUser(t)
	u.fillAgent(nil)
	u.isRefused(spec.Bastion{Host: "127.0.0.1", Port: u.startKnownServer("127.0.0.1"), User: "me"}, "the agent's SHA256:", "only the first few keys")
}

func TestBastionsHostCertificateIsTrustedThroughItsCA(t *testing.T) {
	for pattern, principal := range map[string]string{"*": "127.0.0.1", "[127.0.0.*]:PORT": "127.0.0.1", "127.0.0.1": "another"} {
		u := newSSHUser(t)
		u.writePrivateKey("id_ed25519")
		// The host's key is of another kind than the CA's.
		host := must(ssh.NewSignerFromKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
		_, plain := newKey()
		port := u.startServer(plain, host, must(ssh.NewCertSigner(u.certify(host.PublicKey(), ssh.HostCert, principal), host)))
		u.write("known_hosts", "@cert-authority "+strings.Replace(pattern, "PORT", fmt.Sprint(port), 1)+" "+line(u.ca.PublicKey()))
		settings := spec.Bastion{Host: "127.0.0.1", Port: port, User: "me"}
		if principal == "another" {
			u.isRefused(settings, "is not valid", "principal", ssh.FingerprintSHA256(host.PublicKey()))
		} else if err := u.connect(settings); err != nil {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestBastionIsFoundThroughAnAliasAndItsJumpHosts(t *testing.T) {
	u := newSSHUser(t)
	u.writePrivateKey("work key")
	// The last two names resolve nowhere, so only a jump host can reach them.
	u.write("config", "\ufeff"+strings.ReplaceAll(fmt.Sprintf(`Match exec "on-vpn"
	User wrong
Host cloud
	HostName inner.invalid
	Port %d
	ProxyJump gate,me@middle.invalid:%d
Host gate
	HostName 127.0.0.1
	Port %d
Host *
	User me
	IdentityFile "~/.ssh/work key"
`, u.startKnownServer("inner.invalid"), u.startKnownServer("middle.invalid"), u.startKnownServer("127.0.0.1")), "\n", "\r\n"))
	if err := u.connect(spec.Bastion{Host: "cloud"}); err != nil || u.forwarded.Load() != 2 {
		t.Errorf("after %d jumps: %v", u.forwarded.Load(), err)
	}
	u.isRefused(spec.Bastion{Host: "cloud", User: "you"}, "the bastion at inner.invalid:", "for the user you")
}

func TestAdviceAboutAJumpHostNamesNoKeyOfTheBastion(t *testing.T) {
	u := newSSHUser(t)
	_, host := newKey()
	u.write("config", fmt.Sprintf("Host cloud\nProxyJump 127.0.0.1:%d\n", u.startServer(host)))
	err := u.connect(spec.Bastion{Host: "cloud"})
	if fix := failure.Describe(err).Fix; !strings.Contains(fix, "known_hosts") || strings.Contains(fix, "access.bastion") {
		t.Errorf("got %v, with the advice %q", err, fix)
	}
}

func TestUnusableSSHConfigIsNamed(t *testing.T) {
	for config, want := range map[string]string{
		"Host *\nProxyJump gate\n":        "form a loop",
		"Host *\nProxyJump a/b\n":         "the ProxyJump for 127.0.0.1",
		"Host *\nProxyCommand nc %h %p\n": "does not run the ProxyCommand",
		"Include config\n":                "is included by itself",
		"Match\n":                         "could not read ~/.ssh/config",
	} {
		u := newSSHUser(t)
		u.write("config", config)
		u.isRefused(spec.Bastion{Host: "127.0.0.1", Port: u.startKnownServer("127.0.0.1")}, want)
	}
}

func TestIncludedSSHConfigFilesApplyOnlyWhereTheyAreIncluded(t *testing.T) {
	u := newSSHUser(t)
	u.writePrivateKey("id_ed25519")
	u.write("config", "Host another\n\tInclude wrong\nHost *\n\tinclude absent ~/.ssh/*.conf\n\tUser me\n")
	must(0, os.Mkdir(filepath.Join(u.env["HOME"], ".ssh", "old.conf"), 0o700))
	u.write("wrong", "Host cloud\n\tPort 1\n")
	u.write("a.conf", "Match exec \"on-vpn\"\n\tUser wrong\n")
	u.write("b.conf", "Host cloud\n\tInclude \"the cloud\"\n")
	u.write("the cloud", fmt.Sprintf("HostName 127.0.0.1\nPort %d\n", u.startKnownServer("127.0.0.1")))
	if err := u.connect(spec.Bastion{Host: "cloud"}); err != nil {
		t.Error(err)
	}
}

func TestANodeThatRefusesTheLoginNamesTheUserAndNotTheFirewall(t *testing.T) {
	u := newSSHUser(t)
	_, host := newKey()
	address := fmt.Sprint("127.0.0.1:", u.startServer(host))
	key := pki.SSHKey{Public: line(u.key.PublicKey()), Private: string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(u.private, ""))))}
	client := New(Target{
		Name: "node-0", User: "debian", Log: slog.New(slog.DiscardHandler), Key: func() pki.SSHKey { return key },
		Address: func() string { return address }, HostKeys: func() []string { return []string{strings.TrimSpace(line(host.PublicKey()))} },
	})
	defer client.Close()
	err := client.Connect(t.Context())
	if !errors.Is(err, ErrKeyRefused) || !strings.Contains(err.Error(), "for the user debian") || strings.Contains(failure.Describe(err).Fix, "allowedCIDRs") {
		t.Errorf("got %v, with the advice %q", err, failure.Describe(err).Fix)
	}
}
