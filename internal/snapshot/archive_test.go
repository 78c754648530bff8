package snapshot

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"filippo.io/age"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/vault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func someDatabase() []byte {
	pages := make([]byte, 64*4096)
	rand.Read(pages)
	sum := sha256.Sum256(pages)
	return append(pages, sum[:]...)
}

func keyPair(t *testing.T) (vault.Recipients, vault.Identities) {
	identity, path := must(age.GenerateX25519Identity()), filepath.Join(t.TempDir(), "key")
	must(0, os.WriteFile(path, []byte(identity.String()), 0o600))
	return must(vault.ReadRecipients([]string{identity.Recipient().String()})), vault.Identities{Files: []string{path}}
}

func TestADatabaseThatDoesNotMatchItsChecksumIsNeitherWrittenNorRead(t *testing.T) {
	lock, key := keyPair(t)
	info, good := Info{ClusterID: "ab", Taken: time.Now()}, someDatabase()
	changed := bytes.Clone(good)
	changed[5000] ^= 1
	for name, database := range map[string][]byte{"good": good, "changed": changed, "bare": good[:len(good)-sha256.Size], "empty": nil} {
		path := filepath.Join(t.TempDir(), name)
		w := must(vault.Create(path, vault.Backup, lock))
		writeErr := Write(w, info, []byte("{}"), int64(len(database)), bytes.NewReader(database))
		must(0, w.Finish())
		w.Close()
		var out bytes.Buffer
		_, readErr := Read(bytes.NewReader(must(os.ReadFile(path))), name, key, &out)
		if name == "good" && (writeErr != nil || readErr != nil || !bytes.Equal(out.Bytes(), good)) {
			t.Errorf("a good one: %v, %v", writeErr, readErr)
		}
		if name != "good" && (writeErr == nil || !errors.Is(readErr, vault.ErrDamaged) || !failure.Is(readErr, failure.Refused)) {
			t.Errorf("%s: %v, %v", name, writeErr, readErr)
		}
	}
}

func TestAnUnencryptedSnapshotIsCheckedToo(t *testing.T) {
	lock, key := keyPair(t)
	path, database := filepath.Join(t.TempDir(), "file"), someDatabase()
	w := must(vault.Create(path, vault.Backup, lock))
	defer w.Close()
	must(0, errors.Join(Write(w, Info{ClusterID: "ab", Taken: time.Now()}, nil, int64(len(database)), bytes.NewReader(database)), w.Finish()))
	identities := must(age.ParseIdentities(bytes.NewReader(must(os.ReadFile(key.Files[0])))))
	plain := must(io.ReadAll(must(age.Decrypt(bytes.NewReader(must(os.ReadFile(path))), identities...))))
	changed := bytes.Clone(plain)
	changed[len(plain)/2] ^= 1
	for want, data := range map[error][]byte{nil: plain, vault.ErrTruncated: plain[:len(plain)-1], vault.ErrDamaged: changed} {
		if _, err := Read(bytes.NewReader(data), "file", vault.Identities{}, io.Discard); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestARevisionIsBeyondTheLastWhateverTheClockSays(t *testing.T) {
	now := time.Now()
	first := NextRevision(now, 0)
	if behind := NextRevision(now.Add(-time.Hour), first); behind <= first {
		t.Errorf("%d follows %d", behind, first)
	}
	if writes := int64(10_000 * 86400 * 365); NextRevision(now.AddDate(1, 0, 0), first) <= first+writes {
		t.Error("a busy year outruns it")
	}
}
