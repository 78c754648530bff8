package api

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"example.com/kcl/internal/sandbox/certificate"
)

// The files that a cloud may write to Options.FilesDir.
const (
	CAFile         = "ca.pem"
	BastionKeyFile = "bastion.key"
)

// writeFile returns the path that clouds.yaml is to name.
func (c *Cloud) writeFile(name string, data []byte) (string, error) {
	if c.options.FilesDir == "" {
		return "", fmt.Errorf("there is no directory for %s; set Options.FilesDir", name)
	}
	path := filepath.Join(c.options.FilesDir, name)
	return path, os.WriteFile(path, data, 0o600)
}

type privateCA struct {
	pem, file string
	server    tls.Certificate
}

func (c *Cloud) addPrivateCA() (err error) {
	if !c.options.PrivateCA {
		return nil
	}
	ca := &privateCA{}
	addresses := append([]netip.Addr{netip.MustParseAddr("127.0.0.1")}, c.options.Addresses...)
	if ca.pem, ca.server, err = certificate.New("kcl sandbox APIs", nil, addresses...); err != nil {
		return fmt.Errorf("make the APIs' certificate: %w", err)
	}
	c.ca = ca
	ca.file, err = c.writeFile(CAFile, []byte(ca.pem))
	return err
}

// TLSConfig returns what to serve the cloud with, which is nil without Options.PrivateCA.
func (c *Cloud) TLSConfig() *tls.Config {
	if c.ca == nil {
		return nil
	}
	return &tls.Config{Certificates: []tls.Certificate{c.ca.server}, MinVersion: tls.VersionTLS12}
}

// CA returns the certificate that clients must trust, as PEM. It is empty without Options.PrivateCA.
func (c *Cloud) CA() string {
	if c.ca == nil {
		return ""
	}
	return c.ca.pem
}
