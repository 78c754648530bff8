package state

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"example.com/kcl/internal/pki"
)

// The names of the cluster's keys in its state.
const (
	KubernetesCA      = "kubernetes-ca"
	FrontProxyCA      = "front-proxy-ca"
	DockerCA          = "docker-ca"
	EtcdCA            = "etcd-ca"
	EtcdPeerCA        = "etcd-peer-ca"
	ServiceAccountKey = "service-account"
)

// The names of a node's certificates in its state.
const (
	EtcdServerCert   = "etcd-server"
	EtcdPeerCert     = "etcd-peer"
	EtcdRootCert     = "etcd-root"
	FlannelCert      = "flannel"
	DockerServerCert = "docker-server"
)

// The names, among the cluster's keys, of its login to an external etcd.
const (
	ExternalEtcdCA     = "outside-etcd-ca"
	ExternalEtcdClient = "outside-etcd-client"
)

// KubeletServingCert names a kubelet's serving certificate in its node's state.
const KubeletServingCert = "kubelet-serving"

// CheckKeys returns an error that names the file and the field of the first unusable key. Opening a state
// does not check this, because delete and list need no key.
func (s *Store) CheckKeys() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.cluster.SSHKey.Signer()
	if err != nil {
		err = fmt.Errorf("sshKey: %w", err)
	}
	if err = cmp.Or(err, checkPairs(s.cluster.Keys), s.cluster.Encryption.check()); err != nil {
		return damaged(filepath.Join(s.dir, clusterFile), err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		n := s.nodes[name]
		err := cmp.Or(checkHostKey("hostKey", n.HostKey), checkHostKey("nextHostKey", n.NextHostKey), checkHostKey("oneTimeKey", n.OneTimeKey), checkPairs(n.Keys))
		if err != nil {
			return damaged(filepath.Join(s.dir, nodeFile(name)), err)
		}
	}
	return nil
}

func checkHostKey(field string, key pki.SSHKey) error {
	if key.Private == "" {
		return nil
	}
	if _, err := key.Signer(); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// checkPairs accepts a pair that lacks one half, such as the CA certificate of an external etcd, if the other half is PEM.
func checkPairs(pairs map[string]pki.Pair) error {
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		pair := pairs[name]
		cert, _ := pem.Decode([]byte(pair.Cert))
		key, _ := pem.Decode([]byte(pair.Key))
		switch {
		case cert == nil && pair.Cert != "", key == nil && pair.Key != "":
			return fmt.Errorf("keys.%s is not in PEM format", name)
		case cert != nil && key != nil && cert.Type == "CERTIFICATE":
			if _, err := pair.TLS(); err != nil {
				return fmt.Errorf("keys.%s: %w", name, err)
			}
		}
	}
	return nil
}
