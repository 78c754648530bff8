package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

const (
	// timePerNode is what each node adds to the time allowed for reading all certificates.
	timePerNode = 50 * time.Millisecond
	// CertificatesTimeout is for those who must know what a node has. A status waits less.
	CertificatesTimeout = 10 * time.Second
	CannotReplaceCA     = "An authority cannot be replaced: create a new cluster, and move the workloads to it."
)

// SavedAndControlPlaneCertificates needs no sudo, and so suits polling. It lists those in the state and the engine's own on the control plane, by
// expiry. With an error it still returns the ones that it could read.
func SavedAndControlPlaneCertificates(ctx context.Context, c *existing.Cluster, limit time.Duration) ([]Certificate, error) {
	all := savedCertificates("", c.Store.Cluster().Keys)
	var errs []error
	for _, m := range c.Clients.Nodes {
		all = append(all, savedCertificates(m.Name, c.Store.Node(m.Name).Keys)...)
		if !m.ControlPlane || !c.Clients.HasAPI() {
			continue
		}
		found, err := parallel.Within(ctx, limit, func(ctx context.Context) (map[string]pki.Pair, error) {
			return c.Clients.Orchestrator.Certificates(ctx, m)
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("read kubeadm's certificates on %s: %w", m.Name, err))
		}
		all = append(all, savedCertificates(m.Name, found)...)
	}
	slices.SortStableFunc(all, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return all, errors.Join(errs...)
}

// LiveCertificates reads those that each node really has, which takes sudo, and
// lists them by expiry. For a node that does not answer, the state's stand in.
func LiveCertificates(ctx context.Context, c *existing.Cluster, limit time.Duration) []Certificate {
	ctx, cancel := context.WithTimeout(ctx, limit+time.Duration(len(c.Clients.Nodes))*timePerNode)
	defer cancel()
	found := make([][]Certificate, len(c.Clients.Nodes))
	parallel.Each(c.Clients.Nodes, func(i int, m inventory.Node) error {
		pairs, err := parallel.Within(ctx, limit, func(ctx context.Context) (map[string]pki.Pair, error) {
			if !c.Clients.HasAPI() || c.Store.Node(m.Name).OneTimeKey.Public != "" {
				return nil, c.Clients.NotCreatedYet("certificates")
			}
			return c.Clients.SSH(m.Name).Files.Certificates(ctx, nodeconfig.CertificateFiles(m))
		})
		if err != nil {
			pairs = c.Store.Node(m.Name).Keys
		}
		found[i] = savedCertificates(m.Name, pairs)
		for j := range found[i] {
			found[i][j].FromState = err != nil
		}
		return nil
	})
	all := append(savedCertificates("", c.Store.Cluster().Keys), slices.Concat(found...)...)
	slices.SortStableFunc(all, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return all
}

// NeedsRenewal reports whether a certificate needs someone. A kubelet renews its own until that has expired.
func (c Certificate) NeedsRenewal(now time.Time) bool {
	if c.Name == kubeadm.KubeletCertificate {
		return c.Expires.Before(now)
	}
	return c.Expires.Sub(now) < expiryWarning
}

// RenewalAdvice says what to do about a certificate that is ending.
func (c Certificate) RenewalAdvice() string {
	switch {
	case c.Node != "":
		return "Run `kcl rotate certs`, which works also after they have expired."
	case c.Name == state.ExternalEtcdCA || c.Name == state.ExternalEtcdClient:
		return "Get a new one for flannel's outside etcd, put it in the file that the cluster file names, and run `kcl apply`."
	}
	return CannotReplaceCA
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

// Certificate is one of the cluster's certificates.
type Certificate struct {
	Name string `json:"name"`
	// Node is empty for an authority.
	Node    string    `json:"node,omitempty"`
	Expires time.Time `json:"expires"`
	// FromState is set if the node could not be asked, so that it may have another.
	FromState bool `json:"fromState,omitempty"`
}

const expiryWarning = 30 * 24 * time.Hour
