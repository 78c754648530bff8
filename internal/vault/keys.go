package vault

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/failure"
)

const (
	maxKeyFile = 1 << 20
	// maxWork is the highest scrypt work factor that a file may demand, which takes 1 GiB of memory. kcl writes 18.
	maxWork = 20
)

// Recipients says who can decrypt a new file.
type Recipients struct {
	recipients []age.Recipient
}

// PassphraseRecipient encrypts to a passphrase.
func PassphraseRecipient(passphrase string) (Recipients, error) {
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return Recipients{}, failure.New(failure.BadInput, "the passphrase is empty").WithFix("Choose a passphrase, or pass --recipient.")
	}
	return Recipients{[]age.Recipient{recipient}}, nil
}

// ReadRecipients encrypts to public keys. Each is an age or SSH key, or the path of a file with one on each line.
func ReadRecipients(keysOrPaths []string) (Recipients, error) {
	var to Recipients
	for _, given := range keysOrPaths {
		keys, err := publicKeys(given)
		if err != nil {
			return Recipients{}, err
		}
		for _, key := range keys {
			recipient, err := ParseRecipient(key)
			if err != nil {
				return Recipients{}, err
			}
			to.recipients = append(to.recipients, recipient)
		}
	}
	return to, nil
}

func publicKeys(given string) ([]string, error) {
	if _, err := os.Stat(given); err != nil && (strings.HasPrefix(given, "age1") || strings.Contains(given, " ") || isPrivate(given)) {
		return []string{given}, nil
	}
	text, err := readKeyFile(given)
	if err != nil {
		return nil, err
	}
	var keys []string
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			keys = append(keys, line)
		}
	}
	if len(keys) == 0 {
		return nil, failure.New(failure.BadInput, "%s holds no public key", given).WithFix("Put an age or SSH public key on each line.")
	}
	return keys, nil
}

func isPrivate(key string) bool {
	return strings.HasPrefix(key, "AGE-SECRET-KEY-") || strings.HasPrefix(key, "-----BEGIN")
}

// ParseRecipient reads one public key. Its errors never repeat the text, which may be a secret given by mistake.
func ParseRecipient(key string) (age.Recipient, error) {
	const fix = "Give an age public key (age1...), or an SSH one (ssh-ed25519 or ssh-rsa)."
	if isPrivate(key) {
		return nil, failure.New(failure.BadInput, "a recipient is a private key").WithFix(fix)
	}
	if !strings.ContainsAny(key, "\r\n") {
		if recipients, err := age.ParseRecipients(strings.NewReader(key)); err == nil {
			return recipients[0], nil
		}
		if recipient, err := agessh.ParseRecipient(key); err == nil {
			return recipient, nil
		}
	}
	return nil, failure.New(failure.BadInput, "a recipient is not a public key that age can encrypt to").WithFix(fix)
}

// CheckRecipients fails unless age can encrypt one file to all of these public keys.
func CheckRecipients(keys []string) (err error) {
	recipients := make([]age.Recipient, len(keys))
	for i, key := range keys {
		if recipients[i], err = ParseRecipient(key); err != nil {
			return err
		}
	}
	_, err = age.Encrypt(io.Discard, recipients...)
	return err
}

// Identities says how to decrypt a file. A passphrase is asked for only if the file needs one.
type Identities struct {
	// Files are the paths of age or SSH private keys.
	Files []string
	// Passphrase gives the passphrase of the file, or of a protected SSH key, which the prompt names.
	Passphrase func(prompt string) (string, error)
}

func (i Identities) identities() ([]age.Identity, error) {
	var all []age.Identity
	for _, path := range i.Files {
		text, err := readKeyFile(path)
		if err != nil {
			return nil, err
		}
		identities, err := i.parseIdentities(path, text)
		if err != nil {
			return nil, failure.New(failure.BadInput, "%s is not a private key that age can decrypt with", path).
				WithFix("Give a file that age-keygen wrote, or an Ed25519 or RSA key of SSH.")
		}
		all = append(all, identities...)
	}
	return all, nil
}

func (i Identities) parseIdentities(path string, text []byte) ([]age.Identity, error) {
	if !bytes.Contains(text, []byte("-----BEGIN")) {
		return age.ParseIdentities(bytes.NewReader(text))
	}
	identity, err := agessh.ParseIdentity(text)
	var protected *ssh.PassphraseMissingError
	if errors.As(err, &protected) && protected.PublicKey != nil {
		identity, err = agessh.NewEncryptedSSHIdentity(protected.PublicKey, text, func() ([]byte, error) {
			passphrase, err := i.ask(path)
			return []byte(passphrase), err
		})
	}
	return []age.Identity{identity}, err
}

func (i Identities) ask(name string) (string, error) {
	if i.Passphrase == nil {
		return "", failure.New(failure.BadInput, "%s needs a passphrase", name).WithFix("Set KCL_PASSPHRASE.")
	}
	return i.Passphrase("Passphrase of " + name + ": ")
}

// opener is the only identity that age is given. It records why decryption failed, which age's own error would hide.
type opener struct {
	name       string
	with       Identities
	identities []age.Identity
	err        error
}

func (o *opener) Unwrap(stanzas []*age.Stanza) (fileKey []byte, err error) {
	if slices.ContainsFunc(stanzas, func(s *age.Stanza) bool { return s.Type == "scrypt" }) {
		fileKey, o.err = o.withPassphrase(stanzas)
	} else {
		fileKey, o.err = o.withIdentities(stanzas)
	}
	return fileKey, o.err
}

func (o *opener) withPassphrase(stanzas []*age.Stanza) ([]byte, error) {
	passphrase, err := o.with.ask(o.name)
	if err != nil {
		return nil, err
	}
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, ErrWrongPassphrase.About(o.name, "")
	}
	identity.SetMaxWorkFactor(maxWork)
	fileKey, err := identity.Unwrap(stanzas)
	switch {
	case errors.Is(err, age.ErrIncorrectIdentity):
		return nil, ErrWrongPassphrase.About(o.name, "")
	case err != nil:
		return nil, ErrDamaged.About(o.name, err.Error())
	}
	return fileKey, nil
}

func (o *opener) withIdentities(stanzas []*age.Stanza) ([]byte, error) {
	if len(o.identities) == 0 {
		return nil, failure.New(failure.BadInput, "%s is encrypted to a public key, and no identity was given", o.name).
			WithFix("Pass --identity with the private key of one of its recipients.")
	}
	for _, identity := range o.identities {
		fileKey, err := identity.Unwrap(stanzas)
		if err == nil {
			return fileKey, nil
		}
		if !errors.Is(err, age.ErrIncorrectIdentity) {
			return nil, failure.New(failure.BadInput, "could not open %s with an identity: %w", o.name, err).
				WithFix("Check the key's own passphrase, if it has one.")
		}
	}
	return nil, ErrWrongIdentity.About(o.name, "")
}

func readKeyFile(path string) ([]byte, error) {
	if strings.Contains(path, "AGE-SECRET-KEY-") || strings.Contains(path, "-----BEGIN") {
		return nil, failure.New(failure.BadInput, "a key's text was given in place of its file").WithFix("Write it to a file, and pass the path.")
	}
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxKeyFile))
	}
	if err != nil {
		return nil, failure.New(failure.BadInput, "could not read a key: %w", err).WithFix("Check the path.")
	}
	return text, nil
}
