package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"example.com/kcl/internal/failure"
)

// The parts of a directory.
const (
	FilesDir  = "files"
	ImagesDir = "images"
	// sumsFile has the hash of each file as it was saved, in the form of sha256sum.
	sumsFile = "SHA256SUMS"
	// workDir holds the lock file, and the file that is being downloaded.
	workDir = ".kcl"
)

// store is the directory in which a mirror's content is kept. Its paths have slashes.
type store string

func (f store) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

func (f store) partial() string { return f.path(workDir + "/partial") }

// claim creates the directory, and locks it against other runs until release is called.
func (f store) claim() (release func(), err error) {
	const fix = "Name a directory that is new, empty, or from an earlier `kcl mirror fetch`."
	if info, err := os.Stat(string(f)); err == nil && !info.IsDir() {
		return nil, failure.New(failure.BadInput, "%s is a file, not a directory", f).WithFix(fix)
	}
	if !f.has(workDir) {
		for _, part := range []string{FilesDir, ImagesDir, sumsFile} {
			if f.has(part) {
				return nil, failure.New(failure.BadInput, "%s is not kcl's, and would be written to", f.path(part)).WithFix(fix)
			}
		}
	}
	if err := os.MkdirAll(f.path(workDir), 0o755); err != nil {
		return nil, failure.New(failure.BadInput, "cannot create the directory %s: %w", f, err).WithFix(fix)
	}
	lock := flock.New(f.path(workDir+"/lock"), flock.SetPermissions(0o644))
	if free, err := lock.TryLock(); err != nil {
		return nil, f.explain(err)
	} else if !free {
		return nil, failure.New(failure.Refused, "another kcl is fetching into %s", f).WithFix("Wait for it to finish.")
	}
	_ = os.Remove(f.partial()) // Only a kill leaves one.
	return func() { lock.Close() }, nil
}

func (f store) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return err == nil
}

// read returns nothing for a file that is missing.
func (f store) read(name string) ([]byte, error) {
	data, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, f.explain(err)
}

// hash returns "" for a file that cannot be read, which is as good as missing.
func (f store) hash(ctx context.Context, name string) (sum string, size int64) {
	if info, err := os.Stat(f.path(name)); err != nil || !info.Mode().IsRegular() {
		return "", 0
	}
	file, err := os.Open(f.path(name))
	if err != nil {
		return "", 0
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	hash := sha256.New()
	if size, err = io.Copy(hash, file); err != nil {
		return "", 0
	}
	return hex.EncodeToString(hash.Sum(nil)), size
}

// save moves content to its final name only when it is complete, synced and accepted.
func (f store) save(name string, content io.Reader, accept func(sum string, size int64) error) error {
	file, err := os.OpenFile(f.partial(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return f.explain(err)
	}
	defer os.Remove(f.partial())
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), content)
	if errors.As(err, new(*fs.PathError)) {
		return f.explain(err)
	} else if err != nil {
		return err
	}
	if err := accept(hex.EncodeToString(hash.Sum(nil)), size); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close(), os.MkdirAll(filepath.Dir(f.path(name)), 0o755)); err != nil {
		return f.explain(err)
	}
	return f.explain(os.Rename(f.partial(), f.path(name)))
}

// write does not touch a file that already has the text.
func (f store) write(name, text string) error {
	if old, err := f.read(name); err == nil && string(old) == text {
		return nil
	}
	return f.save(name, strings.NewReader(text), func(string, int64) error { return nil })
}

func (f store) explain(err error) error {
	if err == nil {
		return nil
	}
	return failure.New(failure.Failed, "%w", err).WithFix("Check that %s can be written and has room, then run the same command again.", f)
}
