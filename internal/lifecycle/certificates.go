package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/swarm/dockerd"
)

const (
	// timePerNode is what each node adds to the time allowed for reading all certificates.
	timePerNode = 50 * time.Millisecond
	// certificatesTimeout is for those who must know what a node has. A status waits less.
	certificatesTimeout = 10 * time.Second
	newAuthorities      = "An authority cannot be replaced: create a new cluster, and move the workloads to it."
)

// certificates needs no sudo, and so suits polling. It lists those in the state and the engine's own on the control plane, by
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

// liveCertificates reads those that each node really has, which takes sudo, and
// lists them by expiry. For a node that does not answer, the state's stand in.
func (c *Cluster) liveCertificates(ctx context.Context, limit time.Duration) []Certificate {
	ctx, cancel := context.WithTimeout(ctx, limit+time.Duration(len(c.machines))*timePerNode)
	defer cancel()
	found := make([][]Certificate, len(c.machines))
	askEach(c.machines, func(i int, m machine) error {
		pairs, err := within(ctx, limit, func(ctx context.Context) (map[string]pki.Pair, error) {
			if !c.orchestrator().started(c.store) || c.store.Node(m.Name).OneTimeKey.Public != "" {
				return nil, c.unfinished("certificates")
			}
			return c.ssh[m.Name].Files.Certificates(ctx, m.certificateFiles())
		})
		if err != nil {
			pairs = c.store.Node(m.Name).Keys
		}
		found[i] = savedCertificates(m.Name, pairs)
		for j := range found[i] {
			found[i][j].FromState = err != nil
		}
		return nil
	})
	all := append(savedCertificates("", c.store.Cluster().Keys), slices.Concat(found...)...)
	slices.SortStableFunc(all, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return all
}

// certificateFiles says, by name, where a node has the certificates that the cluster's authorities signed.
func (m machine) certificateFiles() map[string]string {
	file := m.store.Cluster().Spec
	files := map[string]string{dockerServerKey: dockerd.ServerCertFile}
	if !file.Swarm() {
		files = kubeadm.CertificateFiles(m.ControlPlane)
	}
	if m.hasKubeletCertificate() {
		files[kubeletServingKey] = spec.KubeletCertFile
	}
	if !file.Flannel.HasExternalEtcd() {
		files[flannelKey] = netcfg.ClientCertFile
	}
	if m.runsEtcd() {
		files[etcdServerKey], files[etcdPeerKey], files[etcdRootKey] = etcd.ServerCertFile, etcd.PeerCertFile, kubeadm.EtcdClientFile
		if file.Swarm() {
			files[etcdRootKey] = netcfg.RootCertFile
		}
	}
	return files
}

// ending reports whether a certificate needs someone. A kubelet renews its own until that has expired.
func (c Certificate) ending(now time.Time) bool {
	if c.Name == kubeadm.KubeletCertificate {
		return c.Expires.Before(now)
	}
	return c.Expires.Sub(now) < expiryWarning
}

// renewalAdvice says what to do about a certificate that is ending.
func (c Certificate) renewalAdvice() string {
	switch {
	case c.Node != "":
		return "Run `kcl rotate certs`, which works also after they have expired."
	case c.Name == outsideCA || c.Name == outsideClient:
		return "Get a new one for flannel's outside etcd, put it in the file that the cluster file names, and run `kcl apply`."
	}
	return newAuthorities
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
