package download

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/textfile"
)

const (
	maxChecksumFile = 1 << 20
	checksumFix     = "Give a sha256 or sha512 value, or the URL or path of the publisher's checksum file."
)

// Checksum is a hash that a file must have. The zero value demands nothing.
type Checksum struct {
	// Algorithm is "sha256" or "sha512".
	Algorithm string
	Value     string
	// Insecure is set if the checksum was fetched over plain HTTP.
	Insecure bool
}

// newChecksum infers the algorithm from the value's length. A label, if any, must agree.
func newChecksum(label, value string) (Checksum, bool) {
	algorithm := map[int]string{2 * sha256.Size: "sha256", 2 * sha512.Size: "sha512"}[len(value)]
	label = strings.NewReplacer("sha2-", "sha", "-", "").Replace(strings.ToLower(label))
	if _, err := hex.DecodeString(value); err != nil || algorithm == "" || label != "" && label != algorithm {
		return Checksum{}, false
	}
	return Checksum{Algorithm: algorithm, Value: strings.ToLower(value)}, true
}

// FindChecksum takes a value, such as sha256:HEX or HEX alone, or the URL or path
// of a checksum file, in which it looks for the file of that name.
func FindChecksum(ctx context.Context, given, fileName string) (Checksum, error) {
	if match := regexp.MustCompile(`(?i)^(?:(md5|sha[\d-]*)[:=](.*)|([0-9a-f]+))$`).FindStringSubmatch(strings.TrimSpace(given)); match != nil {
		if sum, ok := newChecksum(match[1], match[2]+match[3]); ok {
			return sum, nil
		}
		if _, err := os.Stat(given); err != nil {
			return Checksum{}, badInput(checksumFix, "the checksum %q is neither a sha256 (64 digits) nor a sha512 (128 digits)", given)
		}
	}
	source, err := ParseSource(given)
	if err != nil {
		return Checksum{}, fmt.Errorf("checksum file: %w", err)
	}
	sum, err := readChecksum(ctx, source, fileName)
	if err != nil {
		return Checksum{}, fmt.Errorf("checksum file %s: %w", source, err)
	}
	return sum, nil
}

func readChecksum(ctx context.Context, source Source, fileName string) (Checksum, error) {
	stream, err := source.Open(ctx, Transport{}, true)
	if err != nil {
		return Checksum{}, err
	}
	defer stream.Close()
	text, err := ReadChecksums(stream)
	if err != nil {
		return Checksum{}, err
	}
	sum, err := ParseChecksums(text, fileName)
	sum.Insecure = stream.Insecure
	return sum, err
}

// ReadChecksums reads a checksum file of up to 1 MiB.
func ReadChecksums(file io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxChecksumFile+1))
	if len(text) > maxChecksumFile {
		return "", badInput(checksumFix, "it is larger than the limit of 1 MiB")
	}
	return string(text), err
}

// ParseChecksums finds a file's strongest hash.
func ParseChecksums(text, fileName string) (Checksum, error) {
	listed := listChecksums(text)
	sums := listed[fileName]
	if len(listed) == 1 && sums == nil {
		sums = listed[""]
	}
	if len(listed) == 0 {
		if strings.HasPrefix(http.DetectContentType([]byte(text)), "text/html") {
			return Checksum{}, refuse(checksumFix, "it is an HTML page")
		}
		return Checksum{}, refuse(checksumFix, "it holds no sha256 or sha512")
	}
	if sums == nil {
		return Checksum{}, refuse("Use the checksum file of the same release, or give the value itself if the image was renamed.", "it does not list %q", fileName)
	}
	best := slices.MaxFunc(sums, func(a, b Checksum) int { return len(a.Value) - len(b.Value) })
	if slices.ContainsFunc(sums, func(s Checksum) bool { return s.Algorithm == best.Algorithm && s != best }) {
		return Checksum{}, refuse("Give the value itself.", "it lists %q with different values", fileName)
	}
	return best, nil
}

// listChecksums reads lines in GNU or BSD form, by file name. A value alone is under "".
func listChecksums(text string) map[string][]Checksum {
	bsd := regexp.MustCompile(`^([\w-]+) ?\((.+)\) ?= ?([[:xdigit:]]+)$`)
	gnu := regexp.MustCompile(`^([[:xdigit:]]+)(?:\s+\*?(.+))?$`)
	listed := map[string][]Checksum{}
	for line := range strings.Lines(signedPart(textfile.Decode(text))) {
		var label, name, value string
		line = strings.TrimSpace(strings.TrimPrefix(line, "- "))
		if match := bsd.FindStringSubmatch(line); match != nil {
			label, name, value = match[1], match[2], match[3]
		} else if match := gnu.FindStringSubmatch(line); match != nil {
			value, name = match[1], match[2]
		}
		// sha256sum calls its standard input "-".
		if name = path.Base(name); name == "." || name == "-" {
			name = ""
		}
		if sum, ok := newChecksum(label, value); ok {
			listed[name] = append(listed[name], sum)
		}
	}
	return listed
}

// signedPart leaves out what a clear signature does not cover, since the user may have verified it.
func signedPart(text string) string {
	_, signed, ok := strings.Cut(text, "-----BEGIN PGP SIGNED MESSAGE-----")
	if !ok {
		return text
	}
	signed, _, _ = strings.Cut(signed, "\n-----BEGIN PGP SIGNATURE-----")
	return signed
}
