package state

import "time"

// Restore describes the latest restore of a snapshot. It is kept afterwards, so that the same command does not restore twice.
type Restore struct {
	// Token identifies the restore on the nodes. etcd's new IDs are derived from it.
	Token string    `json:"token"`
	Began time.Time `json:"began"`
	// Source, Digest, Taken and Settings are the snapshot's.
	Source   string    `json:"source"`
	Digest   string    `json:"digest"`
	Taken    time.Time `json:"taken"`
	Settings string    `json:"settings,omitempty"`
	// Latest is set if the user asked for the latest snapshot. Until one has been found, Digest is empty.
	Latest bool `json:"latest,omitempty"`
	// Revision is the revision at which etcd starts.
	Revision int64        `json:"revision"`
	Stage    RestoreStage `json:"stage"`
}

// RestoreStage is how far a restore has come.
type RestoreStage string

// The stages, in order.
const (
	// Preparing stops no service.
	Preparing RestoreStage = "preparing"
	// While Replacing, members are stopped and given the snapshot's data.
	Replacing RestoreStage = "replacing"
	// From Starting on, etcd may hold data that is newer than the snapshot.
	Starting RestoreStage = "starting"
	// While Settling, the API works again.
	Settling RestoreStage = "settling"
	Restored RestoreStage = "restored"
)

// HoldsUnits reports whether the restore keeps units of the control plane from starting.
func (r Restore) HoldsUnits() bool { return r.Stage == Replacing || r.Stage == Starting }
