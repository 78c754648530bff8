package state

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/gofrs/flock"

	"example.com/kcl/internal/failure"
)

func (h Home) lockPath(name string, b Binding) string { return h.path("locks", dirName(name, b)) }

// Lock keeps other kcl processes on this machine from changing the cluster, until it is closed or this process exits.
func (h Home) Lock(name string, b Binding) (io.Closer, error) {
	if err := os.MkdirAll(h.path("locks"), 0o700); err != nil {
		return nil, diskError("create "+string(h), err)
	}
	lock := flock.New(h.lockPath(name, b))
	switch held, err := lock.TryLock(); {
	case err != nil:
		return nil, diskError("lock the cluster", err)
	case !held:
		return nil, failure.New(failure.Refused, "another kcl is changing cluster %s", name).WithCode(failure.CodeLocked).
			WithFix("Wait for it to finish, or stop it.")
	}
	return lock, nil
}

// IsLocked reports whether a kcl process holds this home's lock on the cluster. It creates no file.
func (h Home) IsLocked(name string, b Binding) bool {
	lock := flock.New(h.lockPath(name, b), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// RunHasEnded reports whether the run with that ID was started from this home, and its process is gone.
func (h Home) RunHasEnded(name string, b Binding, id string) bool {
	if _, err := os.ReadFile(h.lockPath(name, b) + ".run"); err != nil {
		return false
	}
	last, err := h.RunID(name, b, func(string) bool { return true })
	return err == nil && last == id && !h.IsLocked(name, b)
}

// RunID returns the ID by which other operators know this run. The caller holds the lock, so this home's previous run
// has ended. If inUse says that its ID still holds the cluster lock, this run inherits that ID.
// An error means only that the ID could not be saved.
func (h Home) RunID(name string, b Binding, inUse func(id string) bool) (string, error) {
	path := h.lockPath(name, b) + ".run"
	// A copy of this home on another host or path is not under the same lock, so it must get another ID.
	host, _ := os.Hostname()
	id := func(seed []byte) string {
		return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", seed, host, path)))
	}
	if seed, err := os.ReadFile(path); err == nil && inUse(id(seed)) {
		return id(seed), nil
	}
	seed := []byte(rand.Text())
	if err := WriteAtomic(path, seed); err != nil {
		return id(seed), diskError("save "+path, err)
	}
	return id(seed), nil
}
