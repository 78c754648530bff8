package lifecycle

import (
	"crypto/sha256"
	"fmt"

	"example.com/kcl/internal/state"
)

// proof ties a passed verify to the servers that passed it. An update
// or a restore voids it by recording another value.
type proof struct{ *fleet }

func (p proof) digest() string {
	hash := sha256.New()
	for _, m := range p.machines {
		fmt.Fprintln(hash, m.Name, m.host().ServerID)
	}
	// An add-on that is turned on gives verify more to prove.
	for _, addon := range p.store.Cluster().Choices.Addons.Enabled {
		fmt.Fprintln(hash, addon)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Passed reports whether the cluster has passed as it is now.
func (p proof) Passed() bool { return p.store.Cluster().Verified == p.digest() }

// MarkPassed notes that it has.
func (p proof) MarkPassed() error {
	digest := p.digest()
	return p.store.Update(func(c *state.Cluster) { c.Verified = digest })
}
