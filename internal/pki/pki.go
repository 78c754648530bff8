// Package pki creates certificate authorities (CAs), certificates and SSH keys.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

const (
	year = 365 * 24 * time.Hour
	// CALifetime is the lifetime of a CA. A certificate that requests it expires with its CA.
	CALifetime   = 10 * year
	leafLifetime = year
	// backdate lets a node whose clock is behind accept a new certificate.
	backdate = time.Hour
)

// Pair is a certificate, or a bare public key, and its private key, in PEM.
type Pair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Request describes a certificate.
type Request struct {
	Name   string
	Groups []string
	// Hosts are DNS names and IP addresses. If there are any, the certificate is valid for a server.
	Hosts []string
	// Client makes the certificate valid for client authentication.
	Client bool
	// Lifetime is a year if it is zero. No certificate expires later than its CA.
	Lifetime time.Duration
}

// NewCA creates a self-signed CA.
func NewCA(name string) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotAfter:              time.Now().Add(CALifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}, nil, nil)
}

// Issue creates a key, and a certificate for it that the CA p signs.
func (p Pair) Issue(r Request) (Pair, error) {
	ca, err := p.TLS()
	if err != nil {
		return Pair{}, err
	}
	if r.Lifetime == 0 {
		r.Lifetime = leafLifetime
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.Name, Organization: r.Groups},
		NotAfter:              time.Now().Add(r.Lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	if template.NotAfter.After(ca.Leaf.NotAfter) {
		template.NotAfter = ca.Leaf.NotAfter
	}
	if r.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	if len(r.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if template.ExtKeyUsage == nil {
		// With no stated use, a certificate would be good for every use.
		return Pair{}, fmt.Errorf("the certificate for %s is for neither a client nor a server", r.Name)
	}
	for _, host := range r.Hosts {
		if addr, err := netip.ParseAddr(host); err == nil {
			template.IPAddresses = append(template.IPAddresses, addr.AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, ca.Leaf, ca.PrivateKey)
}

func sign(template, parent *x509.Certificate, parentKey crypto.PrivateKey) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, fmt.Errorf("generate a key: %w", err)
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore = time.Now().Add(-backdate)
	cert, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign the certificate for %s: %w", template.Subject.CommonName, err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{Cert: encode("CERTIFICATE", cert), Key: encode("PRIVATE KEY", private)}, err
}

// NewSigningKey creates a key for signing tokens. Cert holds its public key.
// It is RSA, which every external verifier of such tokens accepts.
func NewSigningKey() (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Pair{}, fmt.Errorf("generate a signing key: %w", err)
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	return Pair{Cert: encode("PUBLIC KEY", public), Key: encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))}, err
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// TLS parses the pair.
func (p Pair) TLS() (tls.Certificate, error) {
	cert, err := tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))
	if err != nil {
		return cert, fmt.Errorf("read a saved certificate: %w", err)
	}
	return cert, nil
}

// Satisfies reports whether p is unexpired and has the request's name and hosts.
func (p Pair) Satisfies(r Request) bool {
	cert, err := p.TLS()
	if err != nil || cert.Leaf.Subject.CommonName != r.Name || time.Now().After(cert.Leaf.NotAfter) {
		return false
	}
	return !slices.ContainsFunc(r.Hosts, func(host string) bool { return cert.Leaf.VerifyHostname(host) != nil })
}

// ClientConfig trusts only the CA p, and authenticates with a short-lived
// client certificate that p signs and that is never saved.
func (p Pair) ClientConfig(name string, groups ...string) (*tls.Config, error) {
	pair, err := p.Issue(Request{Name: name, Groups: groups, Client: true, Lifetime: 24 * time.Hour})
	if err != nil {
		return nil, err
	}
	cert, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(p.Cert)) {
		return nil, errors.New("the saved CA holds no certificate")
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, Certificates: []tls.Certificate{cert}}, nil
}
