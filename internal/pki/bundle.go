package pki

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
)

// While a CA or a signing key is being replaced, its Pair's Cert is a bundle. The first block belongs to Key, and the
// others are only trusted.

// First returns the first certificate or public key of a bundle.
func (p Pair) First() string {
	block, _ := pem.Decode([]byte(p.Cert))
	if block == nil {
		return ""
	}
	return string(pem.EncodeToMemory(block))
}

// Others returns the rest of a bundle.
func (p Pair) Others() string {
	_, rest := pem.Decode([]byte(p.Cert))
	return string(rest)
}

// Certificates parses the certificates in PEM text, and skips everything else.
func Certificates(text string) (certs []*x509.Certificate) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// SignedBy reports whether the CA's present key has signed p's certificate.
func (p Pair) SignedBy(ca Pair) bool {
	own, signer := Certificates(p.First()), Certificates(ca.First())
	return len(own) > 0 && len(signer) > 0 && own[0].CheckSignatureFrom(signer[0]) == nil
}

// CrossSign returns a certificate with which a client that trusts only the CA p accepts the servers of its successor.
// It gives no certificate of p any trust from the successor.
func (p Pair) CrossSign(successor Pair) (string, error) {
	ca, err := p.TLS()
	if err != nil {
		return "", err
	}
	next, err := successor.TLS()
	if err != nil {
		return "", err
	}
	template := *next.Leaf
	template.SerialNumber, template.NotAfter = nil, ca.Leaf.NotAfter
	cert, err := x509.CreateCertificate(rand.Reader, &template, ca.Leaf, template.PublicKey, ca.PrivateKey)
	if err != nil {
		return "", fmt.Errorf("cross-sign the CA %s: %w", template.Subject.CommonName, err)
	}
	return encode("CERTIFICATE", cert), nil
}

// KeyIDs returns the ID that Kubernetes gives each public key in PEM text.
func KeyIDs(text string) (ids []string) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "PUBLIC KEY" {
			sum := sha256.Sum256(block.Bytes)
			ids = append(ids, base64.RawURLEncoding.EncodeToString(sum[:]))
		}
	}
	return ids
}

// TokenKeyID returns the ID of the key that has signed a JSON web token, or "" for other text. It needs only the token's header.
func TokenKeyID(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	var header struct{ Kid string }
	if text, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(text, &header) != nil {
		return ""
	}
	return header.Kid
}
