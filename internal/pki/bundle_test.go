package pki

import (
	"crypto/x509"
	"testing"
)

func TestACrossCertificateGivesTrustInOneDirection(t *testing.T) {
	old, _ := NewCA("old")
	next, _ := NewCA("new")
	cross, err := old.CrossSign(next)
	if err != nil {
		t.Fatal(err)
	}
	accepts := func(root, signer Pair) bool {
		leaf, _ := signer.Issue(Request{Name: "server", Hosts: []string{"server"}})
		opts := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
		opts.Roots.AppendCertsFromPEM([]byte(root.Cert))
		opts.Intermediates.AppendCertsFromPEM([]byte(cross))
		_, err := Certificates(leaf.Cert)[0].Verify(opts)
		return err == nil
	}
	if !accepts(old, next) || !accepts(next, next) || accepts(next, old) {
		t.Errorf("old accepts new: %t; new accepts new: %t; new accepts old: %t", accepts(old, next), accepts(next, next), accepts(next, old))
	}
}

func TestTheFirstCertificateOfABundleSigns(t *testing.T) {
	first, _ := NewCA("first")
	second, _ := NewCA("second")
	bundle := Pair{Cert: first.Cert + second.Cert, Key: first.Key}
	leaf, err := bundle.Issue(Request{Name: "client", Client: true})
	if err != nil || !leaf.SignedBy(bundle) || leaf.SignedBy(Pair{Cert: second.Cert + first.Cert}) {
		t.Errorf("the wrong CA has signed: %v", err)
	}
	if bundle.First() != first.Cert || bundle.Others() != second.Cert {
		t.Error("the bundle does not split into its certificates")
	}
}
