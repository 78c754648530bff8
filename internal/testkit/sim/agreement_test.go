package sim

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/fakecluster"
)

// agreement checks, in a cluster that is at rest, that every list of its nodes is the list of its servers.
type agreement struct {
	*history
	world             *fakecluster.World
	file              clusterFile
	all, controlPlane []netip.Addr
}

func (a agreement) check() {
	a.world.Lock()
	defer a.world.Unlock()
	users := []string{"root"}
	for _, s := range a.world.Servers {
		if a.all, users = append(a.all, s.Address), append(users, s.Hostname); s.IsControlPlane() {
			a.controlPlane = append(a.controlPlane, s.Address)
		}
	}
	if len(a.controlPlane) != a.file.controlPlane || len(a.all) != a.file.controlPlane+a.file.workers {
		a.violation("%d of %d servers are of the control plane, and the file asks for %d+%d", len(a.controlPlane), len(a.all), a.file.controlPlane, a.file.workers)
	}
	same(a.history, "etcd's members", a.world.Etcd.Members(), a.controlPlane)
	same(a.history, "etcd's users", a.world.Etcd.Users(), users)
	same(a.history, "the holders of flannel's leases", slices.Collect(maps.Values(a.world.Etcd.FlannelLeases())), a.all)
	for _, members := range a.world.Network.BalancerMembers() {
		same(a.history, "the load balancer's members", members, a.controlPlane)
	}
	if q := a.world.Etcd.Quorum(); q.Up != len(a.controlPlane) {
		a.violation("%d of etcd's voters are up, and the control plane has %d nodes", q.Up, len(a.controlPlane))
	}
	if q := a.world.Swarm.Quorum(); a.file.swarm && q.Voters != len(a.controlPlane) {
		a.violation("the swarm has %d managers, and the control plane has %d nodes", q.Voters, len(a.controlPlane))
	}
	if !a.world.Deployed() {
		a.violation("the user's workload is gone")
	}
	a.checkNodes()
	for _, s := range a.world.Servers {
		a.checkServer(s)
	}
}

func (a agreement) checkNodes() {
	var listed []netip.Addr
	for _, n := range a.world.Nodes() {
		if !n.Ready || n.Cordoned || n.Version != a.file.version {
			a.violation("%s is not in service with version %s (Ready: %t, cordoned: %t, version: %s)", n.Name, a.file.version, n.Ready, n.Cordoned, n.Version)
		} else {
			listed = append(listed, n.Server.Address)
		}
	}
	same(a.history, "the nodes in service", listed, a.all)
}

func (a agreement) checkServer(s *fakecluster.Server) {
	same(a.history, "flannel's endpoints on "+s.Hostname, s.FlannelEndpoints(), a.controlPlane)
	if holder := a.world.Etcd.FlannelLeases()[s.PodSubnet()]; holder != s.Address {
		a.violation("the pod subnet %s of %s is leased to %s", s.PodSubnet(), s.Hostname, holder)
	}
	if !a.file.swarm {
		same(a.history, "the API servers in the hosts file of "+s.Hostname, s.APIAddresses(), a.controlPlane)
		a.checkCertificate(s, "kubelet", pki.Pair{Cert: s.Disk.Read("/var/lib/kubelet/pki/kubelet.crt")}, s.Hostname)
	}
	if !s.IsControlPlane() {
		return
	}
	if peers, running := s.KeepalivedPeers(); running || a.file.endpoint == "keepalived" && len(a.controlPlane) > 1 {
		same(a.history, "keepalived's peers on "+s.Hostname+", with itself", append(slices.Clone(peers), s.Address), a.controlPlane)
	}
	a.checkCertificate(s, "etcd", pki.Pair{Cert: s.Disk.Read("/etc/etcd/pki/server.crt")})
	a.checkCertificate(s, "etcd peer", pki.Pair{Cert: s.Disk.Read("/etc/etcd/pki/peer.crt")})
	names := slices.Clone(a.file.extraSANs)
	for _, address := range a.world.Network.FloatingIPs() {
		names = append(names, address.String())
	}
	a.checkCertificate(s, "API", s.APICertificate(), names...)
}

// checkCertificate demands the server's own address, and the further names.
func (a agreement) checkCertificate(s *fakecluster.Server, what string, pair pki.Pair, names ...string) {
	certificate, err := parseCertificate(pair.Cert)
	for _, name := range append(names, s.Address.String()) {
		if err == nil {
			err = certificate.VerifyHostname(name)
		}
	}
	if err != nil {
		a.violation("the %s certificate of %s: %v", what, s.Hostname, err)
	}
}

func parseCertificate(text string) (*x509.Certificate, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("there is none")
	}
	return x509.ParseCertificate(block.Bytes)
}

// same ignores the order.
func same[T any](h *history, what string, got, want []T) {
	sorted := func(values []T) (texts []string) {
		for _, value := range values {
			texts = append(texts, fmt.Sprint(value))
		}
		slices.Sort(texts)
		return texts
	}
	if !slices.Equal(sorted(got), sorted(want)) {
		h.violation("%s are %v, and must be %v", what, sorted(got), sorted(want))
	}
}
