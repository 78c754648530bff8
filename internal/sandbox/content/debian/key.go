package debian

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"os"
	"path/filepath"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"example.com/kcl/internal/sandbox/content/cache"
)

const (
	publicKeyFile  = "public.gpg"
	privateKeyFile = "private.gpg"
)

// Key is the OpenPGP key that signs the repository. Every cache has its own.
func Key() *cache.Part {
	return &cache.Part{
		Name:   "apt-key",
		Title:  "the apt signing key",
		Recipe: []string{"1"},
		Build:  func(_ context.Context, job *cache.Job) error { return writeKey(job.Out) },
	}
}

func keyConfig() *packet.Config {
	return &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, DefaultHash: crypto.SHA256}
}

func writeKey(dir string) error {
	key, err := openpgp.NewEntity("kcl sandbox", "", "", keyConfig())
	if err != nil {
		return err
	}
	var public, private bytes.Buffer
	if err := errors.Join(key.Serialize(&public), key.SerializePrivate(&private, keyConfig())); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, publicKeyFile), public.Bytes(), 0o644),
		os.WriteFile(filepath.Join(dir, privateKeyFile), private.Bytes(), 0o600))
}

// clearSign wraps text, no line of which may start with a dash, in a cleartext
// signature. The library's clearsign package leaves out the armor's checksum,
// and Debian 12's gpgv relies on that to find the end of a signature.
func clearSign(keyDir string, text []byte) ([]byte, error) {
	private, err := os.ReadFile(filepath.Join(keyDir, privateKeyFile))
	if err != nil {
		return nil, err
	}
	key, err := openpgp.ReadEntity(packet.NewReader(bytes.NewReader(private)))
	if err != nil {
		return nil, err
	}
	text = bytes.TrimRight(text, "\n")
	signed := bytes.NewBufferString("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + string(text) + "\n")
	signature, err := armor.Encode(signed, openpgp.SignatureType, nil)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(openpgp.DetachSignText(signature, key, bytes.NewReader(text), keyConfig()), signature.Close()); err != nil {
		return nil, err
	}
	return append(signed.Bytes(), '\n'), nil
}
