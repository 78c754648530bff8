package connect

import (
	"crypto/sha256"
	"fmt"

	"example.com/kcl/internal/state"
)

// Verification records in the state which servers and add-ons last passed the verify phase. An update or a restore voids the record.
type Verification struct{ *Clients }

func (v Verification) digest() string {
	hash := sha256.New()
	for _, n := range v.Nodes {
		fmt.Fprintln(hash, n.Name, n.Record().ServerID)
	}
	// An add-on that is turned on gives verify more to prove.
	for _, addon := range v.Store.Cluster().Choices.Addons.Enabled {
		fmt.Fprintln(hash, addon)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Passed reports whether the cluster has passed as it is now.
func (v Verification) Passed() bool {
	record := v.Store.Cluster()
	return record.VerifiedServers == v.digest() && !record.Choices.Addons.VolumeTestDue
}

// MarkPassed records that it has passed.
func (v Verification) MarkPassed() error {
	digest := v.digest()
	return v.Store.Update(func(c *state.Cluster) {
		c.VerifiedServers, c.Milestones[state.CreateFinished], c.Choices.Addons.VolumeTestDue = digest, true, false
	})
}
