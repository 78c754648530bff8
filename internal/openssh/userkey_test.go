package openssh

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/pki"
)

func TestDefaultPublicKeyIsOneThatRecoverCanUse(t *testing.T) {
	own, ownErr := pki.NewSSHKey()
	other, otherErr := pki.NewSSHKey()
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	encrypted, encryptErr := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("passphrase"))
	encryptedPublic, publicErr := ssh.NewPublicKey(private.Public())
	if err := errors.Join(ownErr, otherErr, encryptErr, publicErr); err != nil {
		t.Fatal(err)
	}
	type files = map[string]string
	for name, c := range map[string]struct {
		files files
		want  UserPublicKey
	}{
		"no key":            {files{"id_ed25519.pub": "not a key", "work": own.Private}, UserPublicKey{}},
		"a pair":            {files{"id_ed25519": own.Private, "id_ed25519.pub": own.Public + " me@here\r\n"}, UserPublicKey{"~/.ssh/id_ed25519.pub", own.Public + " me@here", false}},
		"a stale .pub file": {files{"id_ed25519": own.Private, "id_ed25519.pub": other.Public}, UserPublicKey{"~/.ssh/id_ed25519", own.Public, false}},
		"a passphrase":      {files{"id_ed25519": string(pem.EncodeToMemory(encrypted))}, UserPublicKey{"~/.ssh/id_ed25519", pki.PublicKeyText(encryptedPublic), false}},
		"only a .pub file":  {files{"id_ed25519.pub": own.Public}, UserPublicKey{"~/.ssh/id_ed25519.pub", own.Public, true}},
		"a later full pair": {files{"id_ed25519.pub": other.Public, "id_rsa": own.Private, "id_rsa.pub": own.Public}, UserPublicKey{"~/.ssh/id_rsa.pub", own.Public, false}},
	} {
		env := map[string]string{"HOME": t.TempDir()}
		for file, text := range c.files {
			dir := filepath.Join(env["HOME"], ".ssh")
			if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		if got, found := DefaultPublicKey(func(name string) string { return env[name] }); got != c.want || found != (c.want.Line != "") {
			t.Errorf("%s: got %+v and %t, want %+v", name, got, found, c.want)
		}
	}
}
