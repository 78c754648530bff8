package connect

import (
	"crypto/sha256"
	"fmt"

	"example.com/kcl/internal/state"
)

// Verification ties a passed verify to the servers that passed it. An update
// or a restore voids it by recording another value.
type Verification struct{ *Clients }

func (p Verification) digest() string {
	hash := sha256.New()
	for _, m := range p.Nodes {
		fmt.Fprintln(hash, m.Name, m.Record().ServerID)
	}
	// An add-on that is turned on gives verify more to prove.
	for _, addon := range p.Store.Cluster().Choices.Addons.Enabled {
		fmt.Fprintln(hash, addon)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Passed reports whether the cluster has passed as it is now.
func (p Verification) Passed() bool { return p.Store.Cluster().Verified == p.digest() }

// MarkPassed notes that it has.
func (p Verification) MarkPassed() error {
	digest := p.digest()
	return p.Store.Update(func(c *state.Cluster) { c.Verified, c.Milestones[state.CreateFinished] = digest, true })
}
