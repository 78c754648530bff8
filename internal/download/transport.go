package download

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
)

const (
	// stallLimit is the longest that a transfer may move nothing.
	stallLimit = time.Minute
	tryAgain   = "Check the address and this machine's network, then run the same command again."
)

// Transport honours HTTPS_PROXY, ends a transfer that stalls, and returns errors
// that are safe to show. Its zero value is usable.
type Transport struct {
	// Roots holds the trusted CAs. If it is nil, those of the operating system are used.
	Roots *x509.CertPool
	// stallTimeout overrides stallLimit in tests.
	stallTimeout time.Duration
}

// RoundTrip makes one request, on a connection of its own.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	r := &reply{stallTimeout: cmp.Or(t.stallTimeout, stallLimit)}
	r.ctx, r.cancel = context.WithCancelCause(request.Context())
	r.watchdog = time.AfterFunc(r.stallTimeout, func() {
		r.cancel(failure.New(failure.Transient, "the server sent nothing for %s", r.stallTimeout).WithFix(tryAgain))
	})
	request = request.WithContext(r.ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = upload{request.Body, r}
	}
	// A file that is served with a Content-Encoding must stay as it was published.
	response, err := (&http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: t.Roots}, DisableCompression: true, DisableKeepAlives: true,
	}).RoundTrip(request)
	if r.watchdog.Stop(); err != nil {
		defer r.cancel(nil)
		return nil, explain(r.ctx, err)
	}
	r.body, r.size, response.Body = response.Body, response.ContentLength, r
	return response, nil
}

// upload is a request's body. While the server keeps reading it, the transfer has not stalled.
type upload struct {
	io.ReadCloser
	awaited *reply
}

func (u upload) Read(p []byte) (int, error) {
	u.awaited.watchdog.Reset(u.awaited.stallTimeout)
	return u.ReadCloser.Read(p)
}

// reply is a response's body.
type reply struct {
	ctx          context.Context
	cancel       context.CancelCauseFunc
	watchdog     *time.Timer
	stallTimeout time.Duration
	body         io.ReadCloser
	got, size    int64
}

func (r *reply) Read(p []byte) (int, error) {
	r.watchdog.Reset(r.stallTimeout)
	n, err := r.body.Read(p)
	r.watchdog.Stop()
	r.got += int64(n)
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	case r.ctx.Err() != nil:
		return n, context.Cause(r.ctx)
	case r.size >= 0:
		return n, failure.New(failure.Transient, "the download was cut short after %d of %d bytes", r.got, r.size).WithFix(tryAgain)
	}
	return n, failure.New(failure.Transient, "the download was cut short after %d bytes", r.got).WithFix(tryAgain)
}

func (r *reply) Close() error {
	r.watchdog.Stop()
	r.cancel(nil)
	return r.body.Close()
}

// explain classifies an error, and removes the URL that net/http puts in it.
func explain(ctx context.Context, err error) error {
	if withURL := new(url.Error); errors.As(err, &withURL) {
		err = withURL.Err
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, new(*failure.Error)):
		return err
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return refuse("Add the server's CA certificate to this machine's trust store.", "%w", err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return failure.New(failure.Failed, "%w", err).WithFix("Check the port. If the server speaks only plain HTTP, start its address with http://.")
	case strings.Contains(err.Error(), "Location header"):
		return refuse("Check the address.", "it redirects to a malformed address")
	}
	return failure.New(failure.Transient, "%w", err).WithFix(tryAgain)
}
