package spec

import (
	"cmp"
	"time"
)

// These defaults apply where a key is unset. They are not filled in, because the state stores digests of the file as it was saved.
const (
	defaultSnapshotInterval = 6 * time.Hour
	defaultSnapshotsKept    = 8
	defaultCopiesKept       = 28
	defaultAgeVersion       = "1.3.2"
)

// Backup configures the scheduled etcd snapshots that control-plane nodes take.
type Backup struct {
	// Disabled stops the timer. The snapshots that exist stay.
	Disabled      bool          `json:"disabled,omitempty"`
	Every         string        `json:"every,omitempty"`
	Keep          *int          `json:"keep,omitempty"`
	ObjectStorage ObjectStorage `json:"objectStorage,omitzero"`
}

// ObjectStorage is where each snapshot is copied to, if Container is set.
type ObjectStorage struct {
	Container string `json:"container,omitempty"`
	// Recipients are the age or SSH public keys that the copies are encrypted to.
	Recipients []string `json:"recipients,omitempty"`
	Keep       *int     `json:"keep,omitempty"`
	// Endpoint is the scheme and host at which nodes reach Swift, if those are not the catalog's.
	Endpoint string `json:"endpoint,omitempty"`
}

// Interval is the time from one snapshot to the next.
func (b Backup) Interval() time.Duration {
	interval, _ := time.ParseDuration(b.Every) // It has been validated, or is empty.
	return cmp.Or(interval, defaultSnapshotInterval)
}

// Kept is how many snapshots each node keeps.
func (b Backup) Kept() int { return *cmp.Or(b.Keep, new(defaultSnapshotsKept)) }

// Copies reports whether snapshots go to object storage.
func (b Backup) Copies() bool { return !b.Disabled && b.ObjectStorage.Container != "" }

// Kept is how many copies are retained in the container.
func (o ObjectStorage) Kept() int { return *cmp.Or(o.Keep, new(defaultCopiesKept)) }

// AgeRelease is components.age, with its version filled in.
func (c Components) AgeRelease() Release {
	c.Age.Version = cmp.Or(c.Age.Version, defaultAgeVersion)
	return c.Age
}
