package openssh

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.com/kcl/internal/homedir"
)

// agentTimeout leaves a person time to approve a signature.
const agentTimeout = 45 * time.Second

// Identities says which keys to log in with.
type Identities struct {
	// Files name private keys, or the public halves of keys that the agent holds. Without any, ssh's default files are used.
	Files []string
	// Certificates are used in addition to those that lie next to the Files.
	Certificates []string
	// Only leaves out the agent's keys that are not among the Files.
	Only bool
	// Agent is the agent's socket, "none", or empty for $SSH_AUTH_SOCK.
	Agent string
}

// Keys holds the keys for one login, in the order in which to offer them.
// A server allows only a few attempts, so those that the user has named come first.
type Keys struct {
	Signers []ssh.Signer
	// Names describe the Signers.
	Names []string
	// Problems says why files could not be used.
	Problems []error

	agent net.Conn
}

// Close disconnects from the agent, after which its keys cannot sign.
func (k *Keys) Close() {
	if k.agent != nil {
		k.agent.Close()
	}
}

// Load reads the files and asks the agent. The caller must close the result.
func (id Identities) Load(getenv func(string) string) *Keys {
	keys := &Keys{}
	held := keys.askAgent(id.agentSocket(getenv))
	files := id.Files
	if len(files) == 0 {
		files = defaultIdentityFiles()
	}
	for _, path := range files {
		signer, err := findSigner(homedir.Expand(getenv, path), held)
		if err != nil {
			if len(id.Files) > 0 || !errors.Is(err, fs.ErrNotExist) {
				keys.Problems = append(keys.Problems, fmt.Errorf("%s: %w", path, err))
			}
			continue
		}
		keys.addCertificates(getenv, append([]string{privatePath(path) + "-cert.pub"}, id.Certificates...), signer)
		for _, other := range held {
			if certifies(other, signer.PublicKey()) {
				keys.add("the agent's certificate for "+path, other)
			}
		}
		keys.add(path, signer)
	}
	if !id.Only {
		for _, signer := range held {
			keys.addCertificates(getenv, id.Certificates, signer)
			keys.add("the agent's "+ssh.FingerprintSHA256(signer.PublicKey()), signer)
		}
	}
	return keys
}

func (id Identities) agentSocket(getenv func(string) string) string {
	switch name, isVariable := strings.CutPrefix(id.Agent, "$"); {
	case id.Agent == "none":
		return ""
	case isVariable, name == "", name == "SSH_AUTH_SOCK":
		return getenv(cmp.Or(name, "SSH_AUTH_SOCK"))
	}
	return homedir.Expand(getenv, id.Agent)
}

// askAgent treats an agent that does not answer as one without keys, as ssh does.
func (k *Keys) askAgent(socket string) []ssh.Signer {
	if socket == "" {
		return nil
	}
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return nil
	}
	k.agent = conn
	_ = conn.SetDeadline(time.Now().Add(agentTimeout))
	signers, _ := agent.NewClient(conn).Signers()
	return signers
}

func (k *Keys) add(name string, signer ssh.Signer) {
	if !slices.ContainsFunc(k.Signers, func(added ssh.Signer) bool { return sameKey(added.PublicKey(), signer.PublicKey()) }) {
		k.Signers, k.Names = append(k.Signers, signer), append(k.Names, name)
	}
}

// addCertificates adds those of the files that hold a certificate for the signer's key.
func (k *Keys) addCertificates(getenv func(string) string, paths []string, signer ssh.Signer) {
	for _, path := range paths {
		certificate := certificateOf(readPublicKey(homedir.Expand(getenv, path)))
		if certificate == nil {
			continue
		}
		if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
			if end := certificate.ValidBefore; end < uint64(time.Now().Unix()) {
				path += " (expired)"
			}
			k.add(path, certified)
		}
	}
}

// privatePath returns the private key's path for that of its public key or certificate.
func privatePath(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, "-cert.pub"), ".pub")
}

// findSigner returns the key that an identity file names. It comes from the agent if the private key on disk is missing or encrypted.
func findSigner(path string, held []ssh.Signer) (ssh.Signer, error) {
	text, err := os.ReadFile(privatePath(path))
	var signer ssh.Signer
	if err == nil {
		signer, err = ssh.ParsePrivateKey(text)
	}
	if err == nil {
		return signer, nil
	}
	public := cmp.Or(readPublicKey(path), readPublicKey(path+".pub"))
	if encrypted := new(ssh.PassphraseMissingError); errors.As(err, &encrypted) {
		public, err = cmp.Or(encrypted.PublicKey, public), fmt.Errorf("%w, and the agent does not hold it", err)
	} else if public != nil {
		err = errors.New("the agent does not hold its private key")
	}
	if certificate := certificateOf(public); certificate != nil {
		public = certificate.Key
	}
	if public == nil {
		return nil, err
	}
	i := slices.IndexFunc(held, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), public) })
	if i < 0 {
		// Tools for single sign-on add only the certificate to the agent.
		i = slices.IndexFunc(held, func(s ssh.Signer) bool { return certifies(s, public) })
	}
	if i < 0 {
		return nil, err
	}
	return held[i], nil
}

// certifies reports whether a signer's public key is a certificate for the key.
func certifies(signer ssh.Signer, key ssh.PublicKey) bool {
	certificate := certificateOf(signer.PublicKey())
	return certificate != nil && sameKey(certificate.Key, key)
}

// readPublicKey returns nil for a file that holds no public key.
func readPublicKey(path string) ssh.PublicKey {
	text, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

// certificateOf returns nil for a plain key. It parses the key again, because the agent's keys have a type of their own.
func certificateOf(key ssh.PublicKey) *ssh.Certificate {
	if key == nil {
		return nil
	}
	parsed, _ := ssh.ParsePublicKey(key.Marshal())
	certificate, _ := parsed.(*ssh.Certificate)
	return certificate
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// IsLoginRefused reports whether a handshake failed because the server accepted none of the keys. The library has no error type for that.
func IsLoginRefused(err error) bool {
	return err != nil && regexp.MustCompile(`(?i)unable to authenticate|too many authentication failures`).MatchString(err.Error())
}
