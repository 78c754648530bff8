package cloud

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/yamlfile"
)

const connectTimeout = 5 * time.Second

// Insecure reports whether the entry switches certificate checks off.
func (e *Entry) Insecure() bool {
	if insecure, set := yamlfile.Bool(e.settings["insecure"]); set {
		return insecure
	}
	verify, set := yamlfile.Bool(e.settings["verify"])
	return set && !verify
}

// transport retries, paces and logs requests. It knows no token.
func (e *Entry) transport(log *slog.Logger) (http.RoundTripper, error) {
	config, err := e.tlsConfig()
	wire := stallTransport{limit: allowedSilence, next: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     30 * time.Second,
	}}
	return &retryTransport{next: loggingTransport{log: log, next: wire}}, err
}

func (e *Entry) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: e.Insecure()}
	ca, err := e.CA()
	if err != nil {
		return nil, err
	}
	if ca != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(ca))
	}
	if path := homedir.Expand(e.getenv, e.settings["cert"]); path != "" {
		cert, err := tls.LoadX509KeyPair(path, cmp.Or(homedir.Expand(e.getenv, e.settings["key"]), path))
		if err != nil {
			return nil, bad("client certificate of cloud %s: %w", e.Name, err).WithFix("Point cert and key at PEM files.")
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return config, nil
}

// CA returns the certificates in the entry's cacert as PEM, and nothing else of
// that file, which may hold a key too. It is empty if the entry has no cacert.
func (e *Entry) CA() (string, error) {
	const fix = "Point cacert at the PEM file of your cloud's authority."
	path := homedir.Expand(e.getenv, cmp.Or(e.settings["cacert"], strings.TrimSpace(e.getenv("OS_CACERT"))))
	if path == "" {
		return "", nil
	}
	rest, err := os.ReadFile(path)
	if err != nil {
		return "", bad("cacert of cloud %s: %w", e.Name, err).WithFix(fix)
	}
	var certificates []byte
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})...)
		}
	}
	if certificates == nil {
		return "", bad("%s holds no PEM certificate", path).WithFix(fix)
	}
	return string(certificates), nil
}

// loggingTransport logs no header and no body, since both carry secrets.
type loggingTransport struct {
	log  *slog.Logger
	next http.RoundTripper
}

func (t loggingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := t.next.RoundTrip(request)
	if err != nil {
		t.log.Debug("http", "method", request.Method, "url", request.URL.Redacted(), "error", err)
		return nil, err
	}
	t.log.Debug("http", "method", request.Method, "url", request.URL.Redacted(), "status", response.StatusCode,
		"took", time.Since(start).Round(time.Millisecond), "request", requestID(response.Header))
	return response, nil
}
