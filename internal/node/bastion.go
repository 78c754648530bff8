package node

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/spec"
)

// These override the cluster file, which may name a colleague's login.
const (
	BastionUserVariable     = "KCL_BASTION_USER"
	BastionIdentityVariable = "KCL_BASTION_IDENTITY"
)

// bastion logs in to the user's own SSH server, with the user's own keys.
type bastion struct {
	spec.Bastion
	getenv func(string) string
}

// NewBastion makes no connection yet. Only its Connect, Dial and Close are of use.
func NewBastion(settings spec.Bastion, getenv func(string) string, log *slog.Logger) *Client {
	settings.User = cmp.Or(getenv(BastionUserVariable), settings.User)
	settings.IdentityFile = cmp.Or(getenv(BastionIdentityVariable), settings.IdentityFile)
	b := bastion{Bastion: settings, getenv: getenv}
	return New(Target{
		Name: "the bastion", Address: b.address, Log: log, login: b.login,
		advice: "Check access.bastion, and that `ssh " + b.User + "@" + b.Host + "` works from here.",
	})
}

func (b bastion) address() string { return net.JoinHostPort(b.Host, strconv.Itoa(cmp.Or(b.Port, 22))) }

func (b bastion) login(conn net.Conn) (*ssh.Client, string, error) {
	config := &ssh.ClientConfig{User: b.User}
	if err := b.checkHostKey(config); err != nil {
		return nil, "", err
	}
	signers, err := b.fileKeys()
	held, hangUp := agentKeys(b.getenv)
	defer hangUp()
	if signers = append(signers, held...); len(signers) == 0 {
		return nil, "", b.refusal("Set access.bastion.identityFile, or add your key to an agent with ssh-add.", "there is no key to log in with: %w", cmp.Or(err, fs.ErrNotExist))
	}
	config.Auth = []ssh.AuthMethod{ssh.PublicKeys(signers...)}
	client, channels, requests, sshErr := ssh.NewClientConn(conn, b.address(), config)
	if sshErr != nil && strings.Contains(sshErr.Error(), "unable to authenticate") {
		sshErr = b.refusal("Check access.bastion.user and access.bastion.identityFile.", "%w", errors.Join(fmt.Errorf("it takes none of your keys for %s", b.User), err))
	}
	if sshErr != nil {
		return nil, "", sshErr
	}
	return ssh.NewClient(client, channels, requests), "", nil
}

// fileKeys reads the named key or, with none named, those that ssh would.
func (b bastion) fileKeys() (signers []ssh.Signer, err error) {
	paths := defaultIdentityFiles()
	if b.IdentityFile != "" {
		paths = []string{b.IdentityFile}
	}
	for _, path := range paths {
		text, readErr := os.ReadFile(homedir.Expand(b.getenv, path))
		if readErr != nil {
			if b.IdentityFile != "" {
				err = readErr
			}
			continue
		}
		if signer, parseErr := ssh.ParsePrivateKey(text); parseErr == nil {
			signers = append(signers, signer)
		} else {
			err = fmt.Errorf("%s: %w", path, parseErr)
		}
	}
	return signers, err
}

// checkHostKey trusts the key in the cluster file or, without one, those in known_hosts.
func (b bastion) checkHostKey(config *ssh.ClientConfig) error {
	known, check, err := b.knownHostKeys()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return b.refusal("Fix that file, or put the bastion's public host key in access.bastion.hostKey.", "%w", err)
	}
	if len(known) == 0 {
		return b.refusal("Log in to it once with ssh, or put its public host key in access.bastion.hostKey.", "its host key is not known")
	}
	// A server offers the first kind of key that it has, which need not be a known one.
	for _, key := range known {
		if key.Type() == ssh.KeyAlgoRSA {
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, key.Type())
		}
	}
	config.HostKeyCallback = func(host string, remote net.Addr, key ssh.PublicKey) error {
		if check(host, remote, key) != nil {
			return b.refusal("If it was rebuilt, put its new key in access.bastion.hostKey or in known_hosts.", "its host key, %s, is not the known one", ssh.FingerprintSHA256(key))
		}
		return nil
	}
	return nil
}

func (b bastion) knownHostKeys() (keys []ssh.PublicKey, check ssh.HostKeyCallback, err error) {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(b.HostKey)); err == nil {
		return []ssh.PublicKey{key}, ssh.FixedHostKey(key), nil
	}
	if check, err = knownhosts.New(homedir.Expand(b.getenv, "~/.ssh/known_hosts")); err != nil {
		return nil, nil, err
	}
	// The library names a host's keys only when it refuses another.
	unknownKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if refused := new(knownhosts.KeyError); errors.As(check(b.address(), &net.TCPAddr{}, unknownKey), &refused) {
		for _, known := range refused.Want {
			keys = append(keys, known.Key)
		}
	}
	return keys, check, nil
}

// refusal is an error that trying again will not fix.
func (b bastion) refusal(fix, format string, args ...any) error {
	return failure.New(failure.Refused, "SSH to the bastion at %s: %w", b.address(), fmt.Errorf(format, args...)).WithFix("%s", fix)
}
