package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/pki"
)

// certificates lists those in the state and the engine's own on the control plane, by
// expiry. With an error it still returns the ones that it could read.
func (c *Cluster) certificates(ctx context.Context, limit time.Duration) ([]Certificate, error) {
	all := savedCertificates("", c.store.Cluster().Keys)
	var errs []error
	for _, m := range c.machines {
		all = append(all, savedCertificates(m.Name, c.store.Node(m.Name).Keys)...)
		if !m.ControlPlane || !c.orchestrator().started(c.store) {
			continue
		}
		found, err := within(ctx, limit, func(ctx context.Context) (map[string]pki.Pair, error) {
			return c.orchestrator().certificates(ctx, c.ssh[m.Name])
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("read kubeadm's certificates on %s: %w", m.Name, err))
		}
		all = append(all, savedCertificates(m.Name, found)...)
	}
	slices.SortStableFunc(all, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return all, errors.Join(errs...)
}

// savedCertificates leaves out bare keys, which do not expire.
func savedCertificates(nodeName string, pairs map[string]pki.Pair) (found []Certificate) {
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if expires, ok := pairs[name].Expires(); ok {
			found = append(found, Certificate{Name: name, Node: nodeName, Expires: expires})
		}
	}
	return found
}
