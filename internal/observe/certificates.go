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
	// CertificatesTimeout is for a command that must know which certificates a node has. A status waits less.
	CertificatesTimeout = 10 * time.Second
	// timePerNode is what each node adds to the time allowed for reading all certificates.
	timePerNode   = 50 * time.Millisecond
	expiryWarning = 30 * 24 * time.Hour
	// ReplaceCA is the advice for a CA certificate that expires.
	ReplaceCA = "Run `kcl rotate ca` before it expires. After that, you must create a new cluster and move the workloads to it."
)

// Certificate is one of the cluster's certificates.
type Certificate struct {
	Name string `json:"name"`
	// Node is empty for a certificate of the whole cluster, such as a CA's.
	Node    string    `json:"node,omitempty"`
	Expires time.Time `json:"expires"`
	// FromState is set if the node could not be asked, so that it may have another certificate.
	FromState bool `json:"fromState,omitempty"`
}

// NeedsRenewal reports whether the user must renew the certificate. A kubelet renews its own, unless that has expired.
func (c Certificate) NeedsRenewal(now time.Time) bool {
	if c.Name == kubeadm.KubeletCertificate {
		return c.Expires.Before(now)
	}
	return c.Expires.Sub(now) < expiryWarning
}

// RenewalAdvice says what to do about a certificate that expires.
func (c Certificate) RenewalAdvice() string {
	switch {
	case c.Node != "":
		return "Run `kcl rotate certs`, which works also after they have expired."
	case c.Name == state.ExternalEtcdCA || c.Name == state.ExternalEtcdClient:
		return "Get a new one for flannel's external etcd, put it in the file that the cluster file names, and run `kcl apply`."
	}
	return ReplaceCA
}

// PollCertificates lists the certificates in the state and the orchestrator's own on the control plane, by expiry. It needs
// no sudo. With an error it still returns those that it could read.
func PollCertificates(ctx context.Context, c *existing.Cluster) ([]Certificate, error) {
	all := certificatesIn(c.Store.Cluster().Keys, "", false)
	var errs []error
	for _, n := range c.Clients.Nodes {
		all = append(all, certificatesIn(n.Record().Keys, n.Name, false)...)
		if !n.ControlPlane || !c.Clients.HasAPI() {
			continue
		}
		pairs, err := parallel.Within(ctx, PollTimeout, func(ctx context.Context) (map[string]pki.Pair, error) {
			return c.Clients.Orchestrator.Certificates(ctx, n)
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("read kubeadm's certificates on %s: %w", n.Name, err))
		}
		all = append(all, certificatesIn(pairs, n.Name, false)...)
	}
	return byExpiry(all), errors.Join(errs...)
}

// LiveCertificates reads the certificates that each node really has, which needs sudo, and lists them by expiry. For a
// node that does not answer, it lists those in the state.
func LiveCertificates(ctx context.Context, c *existing.Cluster, limit time.Duration) []Certificate {
	ctx, cancel := context.WithTimeout(ctx, limit+time.Duration(len(c.Clients.Nodes))*timePerNode)
	defer cancel()
	found, _ := parallel.Map(c.Clients.Nodes, func(n inventory.Node) ([]Certificate, error) {
		pairs, err := parallel.Within(ctx, limit, func(ctx context.Context) (map[string]pki.Pair, error) {
			if !c.Clients.HasAPI() || n.Record().OneTimeKey.Public != "" {
				return nil, c.Clients.NotCreatedYet("certificates")
			}
			return c.Clients.SSH(n.Name).Files.Certificates(ctx, nodeconfig.CertificateFiles(n))
		})
		if err != nil {
			pairs = n.Record().Keys
		}
		return certificatesIn(pairs, n.Name, err != nil), nil
	})
	return byExpiry(append(certificatesIn(c.Store.Cluster().Keys, "", false), slices.Concat(found...)...))
}

// certificatesIn leaves out keys that have no certificate, which do not expire.
func certificatesIn(pairs map[string]pki.Pair, nodeName string, fromState bool) (found []Certificate) {
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if expires, ok := pairs[name].Expires(); ok {
			found = append(found, Certificate{Name: name, Node: nodeName, Expires: expires, FromState: fromState})
		}
	}
	return found
}

func byExpiry(all []Certificate) []Certificate {
	slices.SortStableFunc(all, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return all
}
