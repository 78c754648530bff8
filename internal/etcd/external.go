package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"regexp"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
)

// Login is what it takes to use an etcd that kcl did not make. With no CA the
// OS's trust store is used, and with no Client no certificate is presented.
type Login struct {
	CA     string
	Client pki.Pair
}

// TLS parses the login. Its error holds nothing of the key.
func (l Login) TLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if l.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(l.CA)) {
			return nil, errors.New("the CA file holds no certificate")
		}
	}
	if l.Client != (pki.Pair{}) {
		cert, err := tls.X509KeyPair([]byte(l.Client.Cert), []byte(l.Client.Key))
		if err != nil {
			return nil, err
		}
		// Go would withhold a certificate from a CA that etcd does not name, and the error would then mislead.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
	}
	return config, nil
}

// ConnectExternal returns at once. A call fails as soon as every endpoint has.
func ConnectExternal(endpoints []string, login Login, dial DialFunc) (*Client, error) {
	config, err := login.TLS()
	if err != nil {
		return nil, err
	}
	return connect(endpoints, config, dial, explained, bounded)
}

// explained tells a login that is wrong from an etcd that is not up yet.
func explained(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, append(opts, grpc.WaitForReady(false))...)
	switch cause := rpctypes.Error(err); {
	case errors.Is(cause, rpctypes.ErrPermissionDenied), errors.Is(cause, rpctypes.ErrUserEmpty):
		return failure.New(failure.Failed, "%w", cause).
			WithFix("Use a client certificate whose common name is a user of that etcd, with a role that allows flannel's keys.")
	case !failure.Is(err, failure.Transient):
		return err
	}
	reason := strings.TrimPrefix(err.Error(), "etcd did not answer: ")
	if match := regexp.MustCompile(`desc = "(?:transport: )?(?:Error while dialing: )?(.*)"`).FindStringSubmatch(reason); match != nil {
		reason = strings.ReplaceAll(match[1], `\"`, `"`)
	}
	for _, known := range [][2]string{
		{"x509: ", "Name the CA that signed etcd's certificate, and use an address that is in that certificate."},
		{"remote error: tls: ", "Name a client certificate and key that this etcd accepts."},
		{"does not look like a TLS handshake", "If that etcd has no TLS, write http:// in its endpoints."},
	} {
		if strings.Contains(reason, known[0]) {
			return failure.New(failure.Failed, "no TLS connection to etcd: %s", reason).WithFix("%s", known[1])
		}
	}
	return failure.New(failure.Transient, "etcd did not answer: %s", reason).
		WithFix("Check that etcd runs at that address, and that http or https is right for it.")
}
