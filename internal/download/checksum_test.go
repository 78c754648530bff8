package download

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
)

func checksumFiles() map[string]Checksum {
	short, long, other := strings.Repeat("a", 64), strings.Repeat("b", 128), strings.Repeat("c", 64)
	sha256, sha512 := Checksum{Algorithm: "sha256", Value: short}, Checksum{Algorithm: "sha512", Value: long}
	return map[string]Checksum{
		other + "  a b.img.xz\n" + short + "  a b.img\n":                       sha256,
		"\ufeff" + strings.ToUpper(long) + " *./out/a b.img\r\n":               sha512,
		"# a b.img: 5 bytes\nSHA256 (a b.img) = " + short:                      sha256,
		"SHA2-256(a b.img)= " + short + "\nSHA3-512 (a b.img) = " + long:       sha256,
		short[:32] + "  a b.img\n" + long + "  a b.img\n" + short + " a b.img": sha512,
		short + "\n":    sha256,
		short + "  -\n": sha256,
		long + "  a b.img\n-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n- SHA256 (a b.img) = " + short +
			"\n-----BEGIN PGP SIGNATURE-----\n\nabcd\n-----END PGP SIGNATURE-----\n" + other + "  a b.img\n": sha256,
	}
}

func TestChecksumFiles(t *testing.T) {
	for text, want := range checksumFiles() {
		if got, err := ParseChecksums(text, "a b.img"); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	for text, want := range map[string]string{
		a + "  other.img":             `does not list "x.img"`,
		a + "\n" + b + "  other.img":  `does not list "x.img"`,
		a + " x.img\n" + b + " x.img": "different values",
		a[:32] + "  x.img":            "no sha256 or sha512",
		"SHA512 (x.img) = " + a:       "no sha256 or sha512",
		"<html>Not found</html>":      "an HTML page",
	} {
		_, err := ParseChecksums(text, "x.img")
		wantError(t, err, failure.Refused, want)
	}
}

func TestChecksumValues(t *testing.T) {
	value := strings.Repeat("ab", 32)
	for _, given := range []string{value, "sha256:" + value, " SHA-256=" + strings.ToUpper(value) + "\n"} {
		if got, err := FindChecksum(t.Context(), given, "x"); err != nil || got != (Checksum{Algorithm: "sha256", Value: value}) {
			t.Errorf("%q: got %v, %v", given, got, err)
		}
	}
	huge := filepath.Join(t.TempDir(), "SUMS")
	if err := os.WriteFile(huge, make([]byte, maxChecksumFile+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{
		value[1:]: "neither", "md5:" + value[:32]: "neither", "sha512:" + value: "neither", "SHA256SUMS": "checksum file SHA256SUMS", huge: "1 MiB",
	} {
		_, err := FindChecksum(t.Context(), given, "x")
		wantError(t, err, failure.BadInput, want)
	}
}

func FuzzChecksums(f *testing.F) {
	for text := range checksumFiles() {
		f.Add(text, "a b.img")
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		sum, err := ParseChecksums(text, name)
		if err != nil {
			wantError(t, err, failure.Refused, "")
		} else if len(sum.Value) != map[string]int{"sha256": 64, "sha512": 128}[sum.Algorithm] || sum.Value == "" || !strings.Contains(strings.ToLower(text), sum.Value) {
			t.Fatalf("got %v", sum)
		}
	})
}
