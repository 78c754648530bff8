package kube

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"testing"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/pki"
)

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
