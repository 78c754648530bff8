package debian

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return data
}

// The test follows apt's chain of trust, from the key down to a package.
func TestRepositoryIsSignedDownToItsPackages(t *testing.T) {
	keyDir, dir := t.TempDir(), t.TempDir()
	p := Package{Control: "Package: conntrack\nVersion: 1:1.4-1\nArchitecture: all\n"}.in(t.TempDir())
	must(t, os.WriteFile(p.Deb, []byte("deb"), 0o644))
	must(t, writeKey(keyDir))
	must(t, writeRepository(dir, map[string]Package{p.Name(): p}, keyDir))

	trusted, err := openpgp.ReadKeyRing(bytes.NewReader(read(t, keyDir, publicKeyFile)))
	must(t, err)
	inRelease := read(t, dir, "dists/bookworm/InRelease")
	release, _ := clearsign.Decode(inRelease)
	if release == nil || !bytes.Contains(inRelease, []byte("\n=")) {
		t.Fatalf("InRelease is not clear-signed with a checksum:\n%s", inRelease)
	}
	_, err = release.VerifySignature(trusted, nil)
	must(t, err)

	indexPath := "main/binary-" + runtime.GOARCH + "/Packages"
	index := read(t, dir, "dists/bookworm", indexPath)
	if want := fmt.Sprintf(" %x %d %s", sha256.Sum256(index), len(index), indexPath); !strings.Contains(string(release.Plaintext), want) {
		t.Errorf("%q is not in:\n%s", want, release.Plaintext)
	}
	const file = "pool/main/conntrack_1.4-1_all.deb"
	if want := fmt.Sprintf("%sFilename: %s\nSize: 3\nSHA256: %x\n\n", p.Control, file, sha256.Sum256(read(t, dir, file))); string(index) != want {
		t.Errorf("the index is\n%s\nwant\n%s", index, want)
	}
}

func TestUpstreamVersion(t *testing.T) {
	for version, want := range map[string]string{
		"1.6.20~ds1-1+deb12u3":  "1.6.20",
		"1.1.5+ds1-1+deb12u1":   "1.1.5",
		"1:1.35.0-4+deb12u1+b1": "1.35.0",
	} {
		if got := (Package{Control: "Package: p\nVersion: " + version + "\n"}).UpstreamVersion(); got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}
