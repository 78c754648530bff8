package snapshot

import (
	"slices"
	"strings"
)

// These limit the copies of the snapshots that were taken before operations. kcl-snapshot-store.sh has the same limits.
const (
	safetyCopiesPerKind = 3
	safetyCopies        = 6
)

// kindOf returns what follows the time in a snapshot's name, such as "timer".
func kindOf(name string) string {
	_, kind, _ := strings.Cut(name, "Z-")
	return kind
}

// IsReplacedData reports whether the named snapshot holds the data that a restore replaced.
// Such data may be stale or broken, so it is restored only when the user names it.
func IsReplacedData(name string) bool { return kindOf(name) == "before-restore" }

// essential returns the names of the snapshots that must outlive any node, newest first:
// the newest routine one, and the recent ones that were taken before operations.
func essential(names []string) (kept []string) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	routine, safety, perKind := 0, 0, map[string]int{}
	for _, name := range slices.Backward(names) {
		switch kind := kindOf(name); {
		case IsReplacedData(name):
		case !strings.HasPrefix(kind, "before-"):
			if routine++; routine == 1 {
				kept = append(kept, name)
			}
		case perKind[kind] < safetyCopiesPerKind && safety < safetyCopies:
			perKind[kind]++
			safety++
			kept = append(kept, name)
		}
	}
	return kept
}
