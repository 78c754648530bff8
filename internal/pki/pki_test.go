package pki

import (
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCertificateIsGoodOnlyForItsUseAndCA(t *testing.T) {
	ca, other := must(NewCA("ca")), must(NewCA("ca"))
	server := must(ca.Issue(Request{Name: "s", Hosts: []string{"10.0.0.1", "s.test"}}))
	verify := func(issuer Pair, use x509.ExtKeyUsage) error {
		roots := must(issuer.ClientConfig("x")).RootCAs
		_, err := must(server.TLS()).Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "10.0.0.1", KeyUsages: []x509.ExtKeyUsage{use}})
		return err
	}
	if err := verify(ca, x509.ExtKeyUsageServerAuth); err != nil {
		t.Error(err)
	}
	if verify(ca, x509.ExtKeyUsageClientAuth) == nil || verify(other, x509.ExtKeyUsageServerAuth) == nil {
		t.Error("a server certificate passed as a client's, or under another CA")
	}
	if _, err := ca.Issue(Request{Name: "anything"}); err == nil {
		t.Error("a certificate with no stated use was issued")
	}
}

func TestSatisfiesNoticesANewHostAndExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		request := Request{Name: "s", Hosts: []string{"10.0.0.1"}}
		pair := must(must(NewCA("ca")).Issue(request))
		if !pair.Satisfies(request) || pair.Satisfies(Request{Name: "s", Hosts: []string{"10.0.0.2"}}) {
			t.Error("hosts are not compared")
		}
		time.Sleep(leafLifetime + time.Minute)
		if pair.Satisfies(request) {
			t.Error("an expired certificate passed")
		}
	})
}

func TestSSHKeyHalvesMatch(t *testing.T) {
	key := must(NewSSHKey())
	if got := PublicKeyText(must(key.Signer()).PublicKey()); got != key.Public {
		t.Errorf("%s is not %s", got, key.Public)
	}
}
