package openssh

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/pki"
)

// defaultIdentityFiles lists the private keys that kcl tries when none is named.
func defaultIdentityFiles() []string {
	return []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}
}

// UserPublicKey is one of the user's own SSH keys.
type UserPublicKey struct {
	// Path is the file that the key was read from, and Line the key as authorized_keys takes it.
	Path, Line string
	// NeedsAgent is set if kcl cannot read the private key, as when a hardware token or a password manager holds it.
	NeedsAgent bool
}

// DefaultPublicKey returns the user's default SSH key. It prefers one whose private key is on disk, where UserKeys can read it.
func DefaultPublicKey(getenv func(string) string) (key UserPublicKey, found bool) {
	if homedir.Of(getenv) == "" {
		return key, false
	}
	for _, path := range append(defaultIdentityFiles(), "~/.ssh/id_ed25519_sk", "~/.ssh/id_ecdsa_sk") {
		switch candidate := readKeyPair(getenv, path); {
		case candidate.Line == "":
		case !candidate.NeedsAgent:
			return candidate, true
		case !found:
			key, found = candidate, true
		}
	}
	return key, found
}

// UserPublicKeys lists the keys of ~/.ssh/*.pub, and the default keys that have no such file. It leaves out certificates.
func UserPublicKeys(getenv func(string) string) (keys []UserPublicKey) {
	if homedir.Of(getenv) == "" {
		return nil
	}
	paths := defaultIdentityFiles()
	entries, _ := os.ReadDir(homedir.Expand(getenv, "~/.ssh")) // A directory that cannot be read holds no key.
	for _, entry := range entries {
		name, isPublic := strings.CutSuffix(entry.Name(), ".pub")
		if path := "~/.ssh/" + name; isPublic && !strings.HasSuffix(name, "-cert") && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		if key := readKeyPair(getenv, path); key.Line != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// Matches reports whether a line of an authorized_keys file holds this key, whatever its comment and options are.
func (k UserPublicKey) Matches(line string) bool {
	other, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	return err == nil && strings.HasPrefix(k.Line+" ", pki.PublicKeyText(other)+" ")
}

// readKeyPair trusts the private key over the .pub file next to it, which may be missing or left over from an older key.
func readKeyPair(getenv func(string) string, path string) UserPublicKey {
	// A file that cannot be read holds no key.
	publicText, _ := os.ReadFile(homedir.Expand(getenv, path+".pub"))
	privateText, _ := os.ReadFile(homedir.Expand(getenv, path))
	public, comment, _, _, _ := ssh.ParseAuthorizedKey(publicText)

	var (
		derived   ssh.PublicKey
		encrypted *ssh.PassphraseMissingError
	)
	signer, err := ssh.ParsePrivateKey(privateText)
	if err == nil {
		derived = signer.PublicKey()
	} else if errors.As(err, &encrypted) {
		derived = encrypted.PublicKey
	}
	key := UserPublicKey{Path: path + ".pub", NeedsAgent: err != nil && encrypted == nil || strings.HasSuffix(path, "_sk")}
	if derived != nil && (public == nil || pki.PublicKeyText(public) != pki.PublicKeyText(derived)) {
		key.Path, public, comment = path, derived, ""
	}
	if public != nil {
		key.Line = strings.TrimSpace(pki.PublicKeyText(public) + " " + strings.ToValidUTF8(comment, ""))
	}
	return key
}
