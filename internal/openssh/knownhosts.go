package openssh

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"example.com/kcl/internal/homedir"
)

// HostKeys says which host keys are trusted for one host.
type HostKeys struct {
	// Algorithms are the kinds of key to ask for, because a server offers its first kind, which need not be a known one.
	// The list is empty for an unknown host.
	Algorithms []string
	// Check returns an error for a key that is not trusted.
	Check func(ssh.PublicKey) error
}

// PinnedHostKey trusts that one key.
func PinnedHostKey(key ssh.PublicKey) HostKeys {
	return HostKeys{Algorithms: algorithmsFor(key), Check: func(offered ssh.PublicKey) error {
		if !sameKey(key, offered) {
			return unknownKeyError(offered)
		}
		return nil
	}}
}

func unknownKeyError(key ssh.PublicKey) error {
	return fmt.Errorf("its host key, %s, is not the known one", ssh.FingerprintSHA256(key))
}

// KnownHostKeys trusts the keys and the CAs that the host's known_hosts files list for it.
func (h Host) KnownHostKeys(getenv func(string) string) (HostKeys, error) {
	var files []string
	for _, path := range h.KnownHostsFiles {
		path = homedir.Expand(getenv, path)
		if _, err := os.Stat(path); err == nil {
			files = append(files, path)
		}
	}
	check, err := knownhosts.New(files...)
	if err != nil {
		return HostKeys{}, err
	}
	withoutPort := func(name string) string { return net.JoinHostPort(strings.ToLower(name), strconv.Itoa(defaultPort)) }
	// Like ssh, this falls back to the entries that name no port.
	names := []string{strings.ToLower(h.Address()), withoutPort(h.HostName)}
	if h.HostKeyAlias != "" {
		names = []string{withoutPort(h.HostKeyAlias)}
	}
	for _, name := range names {
		if algorithms := knownAlgorithms(check, name); len(algorithms) > 0 {
			return HostKeys{Algorithms: algorithms, Check: func(key ssh.PublicKey) error {
				err := check(name, &net.TCPAddr{}, key)
				// A certificate from an unknown CA is still good for a key that is known by itself.
				switch certificate := certificateOf(key); {
				case err == nil, certificate != nil && check(name, &net.TCPAddr{}, certificate.Key) == nil:
					return nil
				case certificate != nil:
					return fmt.Errorf("the certificate of its host key, %s, is not valid: %w", ssh.FingerprintSHA256(certificate.Key), err)
				}
				return unknownKeyError(key)
			}}, nil
		}
	}
	return HostKeys{}, nil
}

func knownAlgorithms(check ssh.HostKeyCallback, address string) (algorithms []string) {
	// The library names a host's keys only when it refuses another.
	unknownKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	refused := new(knownhosts.KeyError)
	if !errors.As(check(address, &net.TCPAddr{}, unknownKey), &refused) {
		return nil
	}
	// A CA can sign any kind of key.
	if slices.ContainsFunc(refused.Want, isCA) {
		algorithms = slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool { return !strings.Contains(name, "-cert-") })
	}
	for _, known := range refused.Want {
		algorithms = append(algorithms, algorithmsFor(known.Key)...)
	}
	return algorithms
}

// isCA reads the entry's line again, because the library does not report its marker.
func isCA(known knownhosts.KnownKey) bool {
	text, _ := os.ReadFile(known.Filename)
	lines := strings.Split(string(text), "\n")
	return known.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[known.Line-1]), "@cert-authority")
}

func algorithmsFor(key ssh.PublicKey) []string {
	if key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return []string{key.Type()}
}
