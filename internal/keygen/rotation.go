package keygen

import (
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// The CAs and the service-account key are replaced in three stages. Each is an edit of the state, which every node
// must have received before the next. At all times, whatever a node presents is trusted by every other.

// TrustNewCAs generates the successors, and adds them to what is trusted. The round makes their names unique.
// newSigningKey may be nil.
func TrustNewCAs(record state.Cluster, round string, newSigningKey func() (pki.Pair, error)) (edit func(*state.Cluster), err error) {
	next, cross := map[string]pki.Pair{}, ""
	for _, name := range nodeconfig.RuntimeFor(record.Spec).CANames {
		if next[name], err = pki.NewCA(name + "-" + round); err != nil {
			return nil, err
		}
	}
	if !record.Spec.Swarm() {
		if newSigningKey == nil {
			newSigningKey = pki.NewSigningKey
		}
		if next[state.ServiceAccountKey], err = newSigningKey(); err != nil {
			return nil, err
		}
		if cross, err = record.Keys[state.KubernetesCA].CrossSign(next[state.KubernetesCA]); err != nil {
			return nil, err
		}
	}
	return func(c *state.Cluster) {
		c.Rotation.Seed, c.Rotation.NextKeys, c.Rotation.CrossCertificates = c.Seed(), next, cross+c.Rotation.CrossCertificates
		for name, successor := range next {
			c.Keys[name] = pki.Pair{Cert: c.Keys[name].Cert + successor.Cert, Key: c.Keys[name].Key}
		}
	}, nil
}

// SignWithNewCAs makes the successors sign. Their predecessors are still trusted, and their keys are forgotten.
func SignWithNewCAs(c *state.Cluster) {
	for name, successor := range c.Rotation.NextKeys {
		c.Keys[name] = pki.Pair{Cert: successor.Cert + c.Keys[name].First(), Key: successor.Key}
	}
	c.Rotation.NextKeys = nil
}

// RetireOldCAs ends the trust in the predecessors.
func RetireOldCAs(c *state.Cluster) {
	for _, name := range append(nodeconfig.RuntimeFor(c.Spec).CANames, state.ServiceAccountKey) {
		if pair, has := c.Keys[name]; has {
			c.Rotation.RetiredKeys += pair.Others()
			c.Keys[name] = pki.Pair{Cert: pair.First(), Key: pair.Key}
		}
	}
}
