package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/vault"
)

// LocalName stands for the user's machine where a snapshot's full name has its node.
const LocalName = "local"

// ErrLocalDisk marks a failure of the user's own disk, which says nothing about the snapshot that was being written.
var ErrLocalDisk = errors.New("could not write a snapshot beside the cluster's state")

// LocalDiskError explains a failure to write a snapshot on the user's machine.
func LocalDiskError(err error) error {
	return failure.New(failure.Failed, "%w: %w", ErrLocalDisk, err).WithFix("Check the free space and permissions there.")
}

// localWriter marks its errors with ErrLocalDisk.
type localWriter struct{ file *os.File }

func (w localWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		err = LocalDiskError(err)
	}
	return n, err
}

// Local is the Location of the sealed copies on the user's machine.
type Local struct {
	// StateDir is the directory of the cluster's state.
	StateDir string
	Keys     Keys
}

// Name is LocalName.
func (Local) Name() string { return LocalName }

func (l Local) directory() string { return filepath.Join(l.StateDir, "snapshots") }

func (l Local) path(name string) string { return filepath.Join(l.directory(), name+sealedSuffix) }

// List returns the copies, oldest first.
func (l Local) List(context.Context) (stored []Stored, _ error) {
	entries, err := os.ReadDir(l.directory())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		name, sealed := strings.CutSuffix(entry.Name(), sealedSuffix)
		taken, named := parseName(name)
		if info, err := entry.Info(); err == nil && sealed && named {
			stored = append(stored, Stored{Name: name, Taken: taken, Bytes: info.Size()})
		}
	}
	return stored, err
}

// Read authenticates a copy, and streams its archive.
func (l Local) Read(_ context.Context, s Stored, use func(io.Reader) error) error {
	return l.withFile(s.Name, func(file *os.File, size int64) error { return l.Keys.open(file, size, LocalName, s.Name, use) })
}

func (l Local) withFile(name string, use func(file *os.File, size int64) error) error {
	file, err := os.Open(l.path(name))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return use(file, info.Size())
}

// Add verifies an archive, and atomically saves a sealed copy of it. The caller holds the cluster's lock.
func (l Local) Add(name string, archive io.Reader) error {
	if err := os.MkdirAll(l.directory(), 0o700); err != nil {
		return LocalDiskError(err)
	}
	// The name is fixed, so that the next run reuses what a killed one has left.
	file, err := os.OpenFile(filepath.Join(l.directory(), ".incoming"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return LocalDiskError(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	err = l.Keys.seal(localWriter{file}, name, func(plain io.Writer) error {
		_, err := Read(io.TeeReader(archive, plain), name, vault.Identities{}, io.Discard)
		return err
	})
	if err != nil {
		return err
	}
	if err = errors.Join(file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), l.path(name))
	}
	if err != nil {
		return LocalDiskError(err)
	}
	return nil
}

// prune removes the copies that newer local ones have superseded.
func (l Local) prune(ctx context.Context) error {
	stored, err := l.List(ctx)
	var names []string
	for _, s := range stored {
		names = append(names, s.Name)
	}
	kept := essential(names)
	for _, name := range names {
		if !slices.Contains(kept, name) {
			err = errors.Join(err, os.Remove(l.path(name)))
		}
	}
	if err != nil {
		return fmt.Errorf("could not remove old copies of snapshots: %w", err)
	}
	return nil
}
