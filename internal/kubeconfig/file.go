package kubeconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/state"
)

const (
	lockTimeout = 15 * time.Second
	lockPoll    = 20 * time.Millisecond
)

// KubectlPaths lists the files that kubectl reads.
func KubectlPaths(getenv func(string) string) []string {
	if paths := slices.DeleteFunc(filepath.SplitList(getenv("KUBECONFIG")), func(path string) bool { return path == "" }); len(paths) > 0 {
		return paths
	}
	return defaultPaths(getenv)
}

// MergedPaths lists the files that a cluster may have been merged into. The store may be nil.
func MergedPaths(getenv func(string) string, store *state.Store) []string {
	paths := slices.Concat(KubectlPaths(getenv), defaultPaths(getenv))
	if store != nil {
		paths = append(paths, store.Files().Kubeconfigs()...)
	}
	return paths
}

func defaultPaths(getenv func(string) string) []string {
	if home := homedir.Of(getenv); home != "" {
		return []string{filepath.Join(home, ".kube", "config")}
	}
	return nil
}

// file is one kubeconfig, which need not exist.
type file struct {
	// path is absolute, with symbolic links resolved.
	path   string
	exists bool
	*document
}

// files are in kubectl's order: the first that defines an entry wins.
type files []*file

func (all files) defining(kind section, name string) *file {
	if i := slices.IndexFunc(all, func(f *file) bool { return kind.has(f.config, name) }); i >= 0 {
		return all[i]
	}
	return nil
}

// seenFrom returns the file that a name in f refers to, or nil.
func (all files) seenFrom(f *file, kind section, name string) *file {
	return append(files{f}, all...).defining(kind, name)
}

// defaultFile returns the file that gets new entries and the current context. As in kubectl, it is the first that exists, or else the
// last.
func (all files) defaultFile() *file {
	if i := slices.IndexFunc(all, func(f *file) bool { return f.exists }); i >= 0 {
		return all[i]
	}
	return all[len(all)-1]
}

// realPaths makes paths absolute, follows links, and drops repeats.
func realPaths(paths []string) (resolved []string) {
	for _, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		if !slices.Contains(resolved, path) {
			resolved = append(resolved, path)
		}
	}
	return resolved
}

func read(path string) (*file, error) {
	info, err := os.Stat(path)
	var text []byte
	// Reading a pipe or a device could wait for ever.
	if err == nil && info.Mode().IsRegular() {
		text, err = os.ReadFile(path)
	}
	f := &file{path: path, exists: err == nil}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		f.document, err = parse(text)
	}
	if err != nil {
		return nil, unchanged(fmt.Errorf("read %s: %w", path, err))
	}
	return f, nil
}

func unchanged(err error) error {
	return failure.New(failure.Failed, "%w", err).WithFix("That file is unchanged. Fix it, name another in KUBECONFIG, or write a new one: `kcl kubeconfig > FILE`.")
}

func readLeniently(paths []string) (all files) {
	for _, path := range realPaths(paths) {
		if f, err := read(path); err == nil {
			all = append(all, f)
		}
	}
	return all
}

// lockAndRead holds kubectl's own lock on each file until unlock is called.
func lockAndRead(ctx context.Context, paths []string) (all files, unlock func(), err error) {
	resolved := realPaths(paths)
	if !slices.ContainsFunc(resolved, func(path string) bool { _, err := os.Stat(path); return err == nil }) {
		// The lock is made beside the file. If this fails, so does the write, which says why.
		_ = os.MkdirAll(filepath.Dir(resolved[len(resolved)-1]), 0o700)
	}
	// kubectl locks a symbolic link under its own name, and not under its target's.
	links := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		info, err := os.Lstat(path)
		return err != nil || info.Mode()&fs.ModeSymlink == 0
	})
	if unlock, err = lockAll(ctx, slices.Concat(resolved, links)); err != nil {
		return nil, nil, err
	}
	for _, path := range resolved {
		f, err := read(path)
		if err != nil {
			unlock()
			return nil, nil, err
		}
		all = append(all, f)
	}
	return all, unlock, nil
}

// lockAll locks in the order of the paths' names, so that two processes cannot wait for each other.
func lockAll(ctx context.Context, paths []string) (unlock func(), err error) {
	var held []string
	unlock = func() {
		for _, lock := range held {
			os.Remove(lock)
		}
	}
	deadline := time.Now().Add(lockTimeout)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			continue
		}
		made, err := createLock(ctx, path+".lock", deadline)
		if err != nil {
			unlock()
			return nil, err
		}
		if made {
			held = append(held, path+".lock")
		}
	}
	return unlock, nil
}

// createLock reports false for a directory that is not writable. No kubeconfig can be replaced there either.
func createLock(ctx context.Context, path string, deadline time.Time) (bool, error) {
	for {
		lock, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			lock.Close()
		}
		if !errors.Is(err, fs.ErrExist) {
			return err == nil, nil
		}
		if time.Now().After(deadline) {
			return false, failure.New(failure.Failed, "waited %s for another process to release %s", lockTimeout, path).
				WithFix("If no kubectl or kcl is running, remove that lock file and run the same command again.")
		}
		if err := backoff.Sleep(ctx, lockPoll); err != nil {
			return false, fmt.Errorf("wait for %s: %w", path, err)
		}
	}
}

// save writes the files that were edited, and returns their paths. It checks all of them before it writes any.
func (all files) save() (written []string, err error) {
	edited := slices.DeleteFunc(slices.Clone(all), func(f *file) bool { return !f.edited })
	texts := make([][]byte, len(edited))
	for i, f := range edited {
		if texts[i], err = f.text(); err == nil {
			err = f.checkWritable()
		}
		if err != nil {
			return nil, unchanged(fmt.Errorf("change %s: %w", f.path, err))
		}
	}
	for i, f := range edited {
		if err := state.WriteAtomic(f.path, texts[i]); err != nil {
			return written, unchanged(fmt.Errorf("write %s: %w", f.path, err))
		}
		written = append(written, f.path)
	}
	return written, nil
}

// checkWritable is needed because replacing a file needs no permission on the file itself.
func (f *file) checkWritable() error {
	if !f.exists {
		return nil
	}
	switch info, err := os.Stat(f.path); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Mode().Perm()&0o222 == 0:
		return errors.New("it is read-only")
	}
	probe, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return probe.Close()
}
