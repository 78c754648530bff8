package vault

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/failure"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func agePair(t *testing.T) (Recipients, Identities) {
	identity := must(age.GenerateX25519Identity())
	return must(ReadRecipients([]string{identity.Recipient().String()})), Identities{Files: []string{save(t, []byte(identity.String()))}}
}

func typed(passphrase string) func(string) (string, error) {
	return func(string) (string, error) { return passphrase, nil }
}

func write(t *testing.T, to Recipients, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out.age")
	w := must(Create(path, Backup, to))
	defer w.Close()
	w.Add("a/b", content)
	if err := w.Finish(); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryKindOfKeyOpensItsFile(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	sshLock := must(ReadRecipients([]string{save(t, append([]byte("# me\n"), ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public)))...))}))
	bare := save(t, pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, ""))))
	protected := save(t, pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("pw")))))
	ageLock, ageKey := agePair(t)
	_, otherKey := agePair(t)
	for name, c := range map[string]struct {
		to         Recipients
		key, wrong Identities
		want       error
	}{
		"passphrase":    {must(PassphraseRecipient("pw")), Identities{Passphrase: typed("pw")}, Identities{Passphrase: typed("no")}, ErrWrongPassphrase},
		"age":           {ageLock, ageKey, otherKey, ErrWrongIdentity},
		"ssh":           {sshLock, Identities{Files: []string{bare}}, otherKey, ErrWrongIdentity},
		"protected ssh": {sshLock, Identities{Files: []string{protected}, Passphrase: typed("pw")}, otherKey, ErrWrongIdentity},
	} {
		path := write(t, c.to, []byte("secret"))
		if got, err := ReadAll(path, Backup, c.key, 6); err != nil || len(got) != 1 || string(got["a/b"]) != "secret" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		if _, err := ReadAll(path, Backup, c.wrong, 6); !errors.Is(err, c.want) {
			t.Errorf("%s: the wrong key gave %v", name, err)
		}
	}
}

func TestNoCutOrChangedFileOpens(t *testing.T) {
	to, key := agePair(t)
	content := make([]byte, 200_000)
	rand.Read(content)
	whole := must(os.ReadFile(write(t, to, content)))
	open := func(data []byte) error {
		_, err := ReadAll(save(t, data), Backup, key, 1<<20)
		return err
	}
	chunk := bytes.Index(whole, []byte("\n--- ")) + 49 + 16 + 65552
	for _, size := range []int{0, 5, 60, 170, 1000, chunk, chunk + 1, len(whole) - 1} {
		if err := open(whole[:size]); !errors.Is(err, ErrTruncated) {
			t.Errorf("cut at %d: %v", size, err)
		}
	}
	for _, at := range []int{1000, 100_000} {
		changed := bytes.Clone(whole)
		changed[at] ^= 1
		if err := open(changed); !errors.Is(err, ErrDamaged) || !failure.Is(err, failure.Refused) {
			t.Errorf("changed at %d: %v", at, err)
		}
	}
	if open(append(bytes.Clone(whole), 0)) == nil {
		t.Error("a longer file opened")
	}
}

func TestContentIsChecked(t *testing.T) {
	to, key := agePair(t)
	good := string(Label(Backup))
	for _, c := range []struct {
		members []string
		want    error
	}{
		{[]string{LabelName, `{"format":2,"kind":{}}`}, ErrNewerFormat},
		{[]string{LabelName, string(Label(Export))}, ErrWrongKind},
		{[]string{"other", good}, ErrNotVault},
		{nil, ErrNotVault},
		{[]string{LabelName, good, "../up", ""}, ErrDamaged},
		{[]string{LabelName, good, "a", "", "a", ""}, ErrDamaged},
		{[]string{LabelName, good, "a", "123456", "b", "123456"}, ErrTooLarge},
	} {
		var file bytes.Buffer
		cipher := must(age.Encrypt(&file, to.recipients...))
		zip := gzip.NewWriter(cipher)
		archive := tar.NewWriter(zip)
		for i := 0; i < len(c.members); i += 2 {
			must(0, archive.WriteHeader(&tar.Header{Name: c.members[i], Size: int64(len(c.members[i+1]))}))
			must(archive.Write([]byte(c.members[i+1])))
		}
		must(0, errors.Join(archive.Close(), zip.Close(), cipher.Close()))
		if _, err := ReadAll(save(t, file.Bytes()), Backup, key, 10); !errors.Is(err, c.want) {
			t.Errorf("%q: got %v, want %v", c.members, err, c.want)
		}
	}
}

func TestOutputIsPrivateWholeAndNeverOverwrites(t *testing.T) {
	to, _ := agePair(t)
	path := write(t, to, nil)
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %o", mode)
	}
	late := filepath.Join(t.TempDir(), "late")
	w := must(Create(late, Backup, to))
	must(0, os.WriteFile(late, []byte("theirs"), 0o600))
	err := w.Finish()
	w.Close()
	if !failure.Is(err, failure.Refused) || string(must(os.ReadFile(late))) != "theirs" || len(must(os.ReadDir(filepath.Dir(late)))) != 1 {
		t.Errorf("a name taken meanwhile: %v", err)
	}
}

func TestAPrivateKeyAsRecipientIsNotRepeated(t *testing.T) {
	secret := must(age.GenerateX25519Identity()).String()
	for _, given := range []string{secret, save(t, []byte(secret))} {
		if _, err := ReadRecipients([]string{given}); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v", err)
		}
	}
}
