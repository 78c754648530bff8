package pki

import (
	"crypto/x509"
	"encoding/pem"
	"time"
)

// Expires returns when the pair's certificate expires, or false if it has none.
// It needs no private key.
func (p Pair) Expires() (time.Time, bool) {
	block, _ := pem.Decode([]byte(p.Cert))
	if block == nil {
		return time.Time{}, false
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return time.Time{}, false
	}
	return cert.NotAfter, true
}

// LastsAsLongAs reports whether p's certificate expires no sooner than the other's.
func (p Pair) LastsAsLongAs(other Pair) bool {
	own, _ := p.Expires()
	others, _ := other.Expires()
	return !own.Before(others)
}
