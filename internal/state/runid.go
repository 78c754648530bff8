package state

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
)

// RunID names a run to other operators. The caller holds the lock, so this home's last run
// has ended: if inUse says that its ID still claims the cluster, this run inherits it.
// An error means only that the ID could not be saved.
func (h Home) RunID(name string, b Binding, inUse func(id string) bool) (string, error) {
	path := h.path("locks", folderName(name, b)+".run")
	// A copy of this folder, elsewhere, is not under the same lock, and must not pass for it.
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
