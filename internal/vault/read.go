package vault

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"filippo.io/age"

	"example.com/kcl/internal/failure"
)

const (
	ageIntro  = "age-encryption.org/v1\n"
	gzipIntro = "\x1f\x8b"
	// maxPadding is more than any tar puts after its last member.
	maxPadding = 1 << 20
)

// Reader returns a file's members in order. The file is known to be complete only when Next has returned io.EOF.
type Reader struct {
	name   string
	source *source
	zip    *gzip.Reader
	tar    *tar.Reader
	seen   map[string]bool
	plain  bool
}

// source records how reading ended, which distinguishes a truncated file from a damaged one.
type source struct {
	io.Reader
	err error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil {
		s.err = err
	}
	return n, err
}

// Encrypted reports whether a stream starts as an age file does.
func Encrypted(stream *bufio.Reader) bool {
	start, _ := stream.Peek(len(ageIntro))
	return len(start) > 0 && strings.HasPrefix(ageIntro, string(start))
}

// NewReader opens a stream, and checks its format and kind. The name is for messages.
func NewReader(stream io.Reader, name string, kind Kind, with Identities) (*Reader, error) {
	identities, err := with.identities()
	if err != nil {
		return nil, err
	}
	r := &Reader{name: name, source: &source{Reader: stream}, seen: map[string]bool{}}
	buffered := bufio.NewReader(r.source)
	if !Encrypted(buffered) {
		if r.source.err != nil && buffered.Buffered() == 0 {
			return nil, r.explain(io.ErrUnexpectedEOF)
		}
		return nil, ErrNotVault.About(name, "")
	}
	open := &opener{name: name, with: with, identities: identities}
	plain, err := age.Decrypt(buffered, open)
	if open.err != nil {
		return nil, open.err
	}
	if err != nil {
		return nil, r.explain(err)
	}
	return r.unpack(plain, kind)
}

// NewAnyReader is like NewReader, but also accepts an unencrypted stream, which only gzip's checksum protects.
func NewAnyReader(stream io.Reader, name string, kind Kind, with Identities) (*Reader, error) {
	buffered := bufio.NewReader(stream)
	if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return nil, readError(name, err)
	}
	if start, _ := buffered.Peek(len(gzipIntro)); string(start) != gzipIntro {
		return NewReader(buffered, name, kind, with)
	}
	r := &Reader{name: name, source: &source{Reader: buffered}, seen: map[string]bool{}, plain: true}
	return r.unpack(r.source, kind)
}

func (r *Reader) unpack(plain io.Reader, kind Kind) (_ *Reader, err error) {
	r.zip, err = gzip.NewReader(plain)
	if errors.Is(err, gzip.ErrHeader) {
		return nil, ErrNotVault.About(r.name, "")
	}
	if err != nil {
		return nil, r.explain(err)
	}
	r.tar = tar.NewReader(r.zip)
	return r, r.checkLabel(kind)
}

func (r *Reader) checkLabel(kind Kind) error {
	name, _, err := r.Next()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if name != LabelName {
		return ErrNotVault.About(r.name, "")
	}
	text, err := r.Bytes(maxLabel)
	if err != nil {
		return err
	}
	var found label
	switch err := json.Unmarshal(text, &found); {
	case found.Format > Format:
		return ErrNewerFormat.About(r.name, fmt.Sprintf("its format is %d, and this one reads up to %d", found.Format, Format))
	case err != nil || found.Format < 1:
		return ErrNotVault.About(r.name, "")
	case found.Kind != kind:
		return ErrWrongKind.About(r.name, fmt.Sprintf("its kind is %q, not %q", found.Kind, kind))
	}
	return nil
}

// Next moves to the next member. Its name is a local path with slashes, and no other member has it.
func (r *Reader) Next() (name string, size int64, err error) {
	header, err := r.tar.Next()
	switch {
	case err == io.EOF: // An error that wraps EOF is not the end.
		return "", 0, r.end()
	case err != nil:
		return "", 0, r.explain(err)
	case header.Typeflag != tar.TypeReg || !fs.ValidPath(header.Name) || strings.ContainsAny(header.Name, `\:`) || r.seen[header.Name]:
		return "", 0, ErrDamaged.About(r.name, fmt.Sprintf("it has the member %q", header.Name))
	case len(r.seen) >= maxFiles:
		return "", 0, ErrTooLarge.About(r.name, fmt.Sprintf("over %d files", maxFiles))
	}
	r.seen[header.Name] = true
	return header.Name, header.Size, nil
}

// end reads up to age's last chunk, which proves that nothing is missing.
func (r *Reader) end() error {
	switch n, err := io.Copy(io.Discard, io.LimitReader(r.zip, maxPadding)); {
	case err != nil:
		return r.explain(err)
	case n == maxPadding:
		return ErrDamaged.About(r.name, "there is more after its last member")
	}
	return io.EOF
}

// Read reads the current member.
func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.tar.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // An error that wraps EOF is not the end.
		err = r.explain(err)
	}
	return n, err
}

// Bytes reads the current member, if it is no longer than limit.
func (r *Reader) Bytes(limit int64) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(content)) > limit {
		return nil, ErrTooLarge.About(r.name, "")
	}
	return content, err
}

func (r *Reader) explain(err error) error {
	switch {
	case r.source.err != nil && r.source.err != io.EOF: //nolint:errorlint // As above.
		return readError(r.name, r.source.err)
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return ErrTruncated.About(r.name, "")
	case r.source.err != nil && !r.plain:
		// age cannot tell a last chunk that was cut from one that was changed.
		return ErrTruncated.About(r.name, "or its end is damaged")
	}
	return ErrDamaged.About(r.name, err.Error())
}

func readError(name string, err error) error {
	if isClassified(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return failure.New(failure.BadInput, "could not read %s: %w", name, err).WithFix("Check the path and its permissions.")
}

// ReadAll returns every member of a file, by name, once all of it is checked. Together they may be limit bytes long.
func ReadAll(path string, kind Kind, with Identities, limit int64) (map[string][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	defer file.Close()
	r, err := NewReader(file, path, kind, with)
	if err != nil {
		return nil, err
	}
	members := map[string][]byte{}
	for {
		name, _, err := r.Next()
		if errors.Is(err, io.EOF) {
			return members, nil
		}
		if err == nil {
			members[name], err = r.Bytes(limit)
		}
		if err != nil {
			return nil, err
		}
		limit -= int64(len(members[name]))
	}
}
