package kube

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/netip"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

func TestOnlyARequestForTheNodesOwnNamesIsApproved(t *testing.T) {
	const path, node, refused = "/apis/certificates.k8s.io/v1/certificatesigningrequests/csr", "system:node:n", "kubectl certificate approve csr"
	for _, c := range []struct {
		user, subject, name, address, want string
		controlPlane                       bool
	}{
		{node, node, "n", "10.0.0.5", "", false},
		{node, node, "n", "10.0.0.6", refused, false},
		{node, node, kubeadm.APIName, "10.0.0.5", refused, false},
		{node, "system:node:other", "n", "10.0.0.5", refused, true},
		{node, node, "n", "203.0.113.5", "", true},
		{"someone", node, "n", "10.0.0.5", "the kubelet to get", false},
	} {
		der, err := x509.CreateCertificateRequest(nil, &x509.CertificateRequest{
			Subject: pkix.Name{CommonName: c.subject}, DNSNames: []string{c.name}, IPAddresses: []net.IP{net.ParseIP(c.address)},
		}, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		if err != nil {
			t.Fatal(err)
		}
		var request certificatesv1.CertificateSigningRequest
		request.Name, request.Spec.Username, request.Spec.Request = "csr", c.user, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
		text, _ := json.Marshal(request)
		s := newStore(t, map[string]string{path: string(text)})
		m := Machine{Node: spec.Node{Server: "n", ControlPlane: c.controlPlane}}
		m.Host = func() kubeadm.Host { return kubeadm.Host{Node: m.Node, Address: netip.MustParseAddr("10.0.0.5")} }
		check := s.check(servingRequestsApproved(m, func(context.Context) (bool, error) { return s.JSON[path] == "", nil }))
		if c.want == "" {
			s.Expect(check, "", "PUT csr")
		} else {
			s.Expect(check, c.want)
		}
	}
}

func TestAnOlderCertificateOfTheSameCAIsNotTheNewOne(t *testing.T) {
	ca, err := pki.NewCA("test")
	if err != nil {
		t.Fatal(err)
	}
	var pairs [2]pki.Pair
	for i := range pairs {
		if pairs[i], err = ca.Issue(pki.Request{Name: "kube-apiserver", Hosts: []string{kubeadm.APIName}}); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := pairs[0].TLS()
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(nil)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{loaded}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	for i, pair := range pairs {
		if err := presents(t.Context(), dial, server.Listener.Addr().String(), kubeadm.APIName, pair.Cert); (err == nil) != (i == 0) {
			t.Errorf("the server has certificate 0, and the check for certificate %d gave %v", i, err)
		}
	}
}
