package cloud

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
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

// newTransport returns a transport that retries, rate-limits and logs requests. It adds no token.
func newTransport(e *Entry, log *slog.Logger) (http.RoundTripper, error) {
	config, err := e.tlsConfig()
	wire := stallTransport{limit: allowedSilence, next: cmp.Or[http.RoundTripper](e.Transport, &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     30 * time.Second,
	})}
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
	if path := homedir.Expand(e.getenv, e.cloud.ClientCertFile); path != "" {
		cert, err := tls.LoadX509KeyPair(path, cmp.Or(homedir.Expand(e.getenv, e.cloud.ClientKeyFile), path))
		if err != nil {
			return nil, badInput("client certificate of cloud %s: %w", e.Name, err).WithFix("Point cert and key at PEM files.")
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return config, nil
}

// CA returns the certificates in the entry's cacert as PEM, and nothing else of
// that file, which may hold a key too. It is empty if the entry has no cacert.
func (e *Entry) CA() (string, error) {
	const fix = "Point cacert at the PEM file of your cloud's CA."
	path := homedir.Expand(e.getenv, cmp.Or(e.cloud.CACertFile, strings.TrimSpace(e.getenv("OS_CACERT"))))
	if path == "" {
		return "", nil
	}
	rest, err := os.ReadFile(path)
	if err != nil {
		return "", badInput("cacert of cloud %s: %w", e.Name, err).WithFix(fix)
	}
	var certificates []byte
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})...)
		}
	}
	if certificates == nil {
		return "", badInput("%s holds no PEM certificate", path).WithFix(fix)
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

const (
	// silenceLimit is how long a request may go with no byte sent or received.
	silenceLimit = 2 * time.Minute
	// A wrong address shows at the login, so a login waits less.
	loginSilenceLimit = 15 * time.Second
	// Glance answers an upload only once its store has all of it.
	uploadSilenceLimit = 10 * time.Minute
	maxReply           = 64 << 20
)

// stallTransport ends a request that makes no progress, however long the whole
// takes. It reads each reply to its end, so that one that breaks off is an error
// of the round trip, which can be retried. Only downloads are streamed.
type stallTransport struct {
	limit func(*http.Request) time.Duration
	next  http.RoundTripper
}

func allowedSilence(request *http.Request) time.Duration {
	switch {
	case isLogin(request.Context()):
		return loginSilenceLimit
	case isImageData(request.Header):
		return uploadSilenceLimit
	}
	return silenceLimit
}

func isImageData(h http.Header) bool { return h.Get("Content-Type") == "application/octet-stream" }

type streamKey struct{}

// Streaming marks requests whose replies may be of any size and type, and are read as they come.
func Streaming(ctx context.Context) context.Context { return context.WithValue(ctx, streamKey{}, true) }

type stallError time.Duration

func (e stallError) Error() string { return fmt.Sprintf("no progress for %s", time.Duration(e)) }
func (stallError) Timeout() bool   { return true }

func (t stallTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	limit := t.limit(request)
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(limit, func() { cancel(stallError(limit)) })
	progress, finish := func() { timer.Reset(limit) }, func() { timer.Stop(); cancel(nil) }

	request = request.WithContext(ctx)
	if hasBody(request) {
		request.Body = watchedBody{request.Body, progress, func() {}}
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		progress()
		response.Body = watchedBody{response.Body, progress, finish}
		if (ctx.Value(streamKey{}) != nil || isImageData(response.Header)) && response.StatusCode < http.StatusBadRequest {
			return response, nil
		}
		err = readWhole(response)
	}
	finish()
	if stalled, ok := context.Cause(ctx).(stallError); ok && err != nil { //nolint:errorlint // It is this function's own value.
		return nil, stalled
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

func hasBody(request *http.Request) bool { return request.Body != nil && request.Body != http.NoBody }

type watchedBody struct {
	io.ReadCloser
	progress, closed func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.progress()
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}

// readWhole replaces a reply's body with a copy in memory.
func readWhole(response *http.Response) error {
	defer response.Body.Close()
	tooLarge := failure.New(failure.Failed, "%s sent a reply larger than the limit of 64 MiB", response.Request.URL.Host).
		WithFix("Check that this is the address of an OpenStack service.")
	if response.ContentLength > maxReply && response.Request.Method != http.MethodHead {
		return tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if len(data) > maxReply {
		return tooLarge
	}
	setBody(response, data)
	return err
}

func setBody(response *http.Response, data []byte) {
	response.Body = io.NopCloser(bytes.NewReader(data))
}

// peek returns the body of a reply that is in memory, and leaves it to be read again.
func peek(response *http.Response) []byte {
	data, _ := io.ReadAll(response.Body) // Reading from memory cannot fail.
	setBody(response, data)
	return data
}
