package state

import "example.com/kcl/internal/spec"

// The formats of a cluster's record. A kcl refuses a format that is newer than it knows, because it would drop the unknown
// fields when it saves the record. Each format only adds fields, so an older record is read as it is.
const (
	firstFormat = 1
	// rosterFormat adds the roster.
	rosterFormat = 2
	// Format is the newest. It adds the encryption keys, the security and reliability settings, and the add-ons that came with them.
	Format = 3
)

// withFormat raises the record's format to the oldest one that holds all of its fields.
func (c Cluster) withFormat() Cluster {
	needed := firstFormat
	switch {
	case len(c.Encryption.Keys) > 0, hasFeatures(c.Spec), hasFeatures(c.Defaults):
		needed = Format
	case c.Roster != nil:
		needed = rosterFormat
	}
	c.Format = max(c.Format, needed)
	return c
}

func hasFeatures(file *spec.Cluster) bool {
	return file != nil && (file.Security != spec.Security{} || file.Reliability != spec.Reliability{} || file.Addons.NetworkPolicy || file.Addons.MetricsServer)
}
