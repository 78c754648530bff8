package state

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
)

// RunID names a run to other operators. The caller holds the lock, so this home's last run
// has ended: if inUse says that its ID still claims the cluster, this run inherits it.
func (h Home) RunID(name string, b Binding, inUse func(id string) bool) string {
	path := h.path("locks", folderName(name, b)+".run")
	// A copy of this folder, elsewhere, is not under the same lock, and must not pass for it.
	host, _ := os.Hostname()
	id := func(seed []byte) string {
		return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", seed, host, path)))
	}
	if seed, err := os.ReadFile(path); err == nil && inUse(id(seed)) {
		return id(seed)
	}
	seed := []byte(rand.Text())
	// A delete must work on a full disk. Without the file, the next run waits for this one's claim like any other's.
	_ = WriteAtomic(path, seed)
	return id(seed)
}
