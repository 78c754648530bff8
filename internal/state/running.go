package state

import (
	"os"

	"github.com/gofrs/flock"
)

// IsLocked reports whether a kcl process holds this home's lock on the cluster. It creates no file.
func (h Home) IsLocked(name string, b Binding) bool {
	lock := flock.New(h.path("locks", folderName(name, b)), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// RunHasEnded reports whether the run with that ID was started from this home, and its process is gone.
func (h Home) RunHasEnded(name string, b Binding, id string) bool {
	if _, err := os.ReadFile(h.path("locks", folderName(name, b)+".run")); err != nil {
		return false
	}
	last, err := h.RunID(name, b, func(string) bool { return true })
	return err == nil && last == id && !h.IsLocked(name, b)
}
