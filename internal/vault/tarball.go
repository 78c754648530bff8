package vault

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
)

// Tarball writes an unencrypted .tar.gz that only its owner can read. The file appears
// atomically, and never replaces another.
type Tarball struct {
	path, dir string
	modified  time.Time
	temp      *os.File
	zip       *gzip.Writer

	mu  sync.Mutex
	tar *tar.Writer
	err error
}

// NewTarball starts an archive whose files are all in the one directory.
func NewTarball(path, dir string, modified time.Time) (*Tarball, error) {
	t := &Tarball{path: path, dir: dir, modified: modified}
	if _, err := os.Lstat(path); err == nil {
		return nil, t.explain(fs.ErrExist)
	}
	var err error
	if t.temp, err = os.CreateTemp(filepath.Dir(path), ".writing-*"); err != nil {
		return nil, t.explain(err)
	}
	t.zip = gzip.NewWriter(t.temp)
	t.tar = tar.NewWriter(t.zip)
	return t, nil
}

// Add appends a file. Finish reports the first error.
func (t *Tarball) Add(name string, content []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.err = t.tar.WriteHeader(&tar.Header{Name: t.dir + "/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: t.modified})
	}
	if t.err == nil {
		_, t.err = t.tar.Write(content)
	}
}

// Finish gives the archive its name.
func (t *Tarball) Finish() error {
	if t.err != nil {
		return t.explain(t.err)
	}
	if err := errors.Join(t.tar.Close(), t.zip.Close(), t.temp.Sync(), t.temp.Close()); err != nil {
		return t.explain(err)
	}
	return t.explain(claim(t.temp.Name(), t.path))
}

// Close removes the temporary file, and with it an archive that is not finished.
func (t *Tarball) Close() {
	t.temp.Close()
	os.Remove(t.temp.Name())
}

func (t *Tarball) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrExist):
		return failure.New(failure.Refused, "%s exists, and was not overwritten", t.path).WithFix("Remove it, or choose another name with -f.")
	}
	return failure.New(failure.Failed, "could not write %s: %w", t.path, err).
		WithFix("Check the directory, its free space and its permissions, or choose another with -f.")
}
