// Package diskimage fetches disk images, and tells them from what only looks like one.
package diskimage

// The formats that kcl reads, by Glance's names for them.
const (
	QCOW2 = "qcow2"
	Raw   = "raw"
)

// MinSize is the fewest bytes that could hold a system.
const MinSize = 1 << 20
