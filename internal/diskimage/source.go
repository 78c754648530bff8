package diskimage

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
)

const (
	// stallLimit is the longest that a download may bring nothing.
	stallLimit   = time.Minute
	maxRedirects = 10
	tryAgain     = "Check the address and this machine's network, then run the same command again."
)

// Source is a URL or a local file.
type Source struct {
	path string
	url  *url.URL
	// patience stands in for stallLimit.
	patience time.Duration
}

// IsURL reports whether text is meant as a URL, be it a mistyped one.
func IsURL(text string) bool {
	return regexp.MustCompile(`^\s*[A-Za-z][A-Za-z0-9+.-]+:/`).MatchString(text)
}

// ParseSource never repeats a URL in its error, since a password may be anywhere in a bad one.
func ParseSource(text string) (Source, error) {
	const fix = "Write it like https://host/path, with special characters percent-encoded, such as %40 for @ and %2F for a / in a password."
	if !IsURL(text) {
		return Source{path: text}, nil
	}
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err == nil && u.Scheme != "http" && u.Scheme != "https":
		return Source{}, badInput("Use https, or download the file and give its path.", "kcl does not fetch %s URLs", u.Scheme)
	// An @ after the host is the mark of a password that has spilled out of its place.
	case err != nil, u.Hostname() == "", strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@"):
		return Source{}, badInput(fix, "the URL is malformed")
	}
	return Source{url: u, patience: stallLimit}, nil
}

// String leaves out a URL's user, password and query, which may be credentials.
func (s Source) String() string {
	if s.url == nil {
		return s.path
	}
	return (&url.URL{Scheme: s.url.Scheme, Host: s.url.Host, Path: s.url.Path}).String()
}

// FileName is the last part of the path. It is empty if there is none.
func (s Source) FileName() string {
	name := filepath.Base(s.path)
	if s.url != nil {
		name = path.Base(s.url.Path)
	}
	if name == "." || name == "/" {
		return ""
	}
	return name
}

// IsPlainHTTP reports whether anyone on the way could change what is fetched.
func (s Source) IsPlainHTTP() bool { return s.url != nil && s.url.Scheme == "http" }

// stream is a source's content.
type stream struct {
	io.ReadCloser
	// size is -1 when it is not known.
	size int64
	// insecure says that a hop was plain HTTP.
	insecure bool
}

func (s Source) open(ctx context.Context, allowHTTP bool) (*stream, error) {
	if s.url != nil {
		return s.download(ctx, allowHTTP)
	}
	file, size, err := s.openFile()
	return &stream{ReadCloser: file, size: size}, err
}

func (s Source) openFile() (*os.File, int64, error) {
	const fix = "Give the path of a file, or a URL that starts with https://."
	// Opening a pipe would wait for its writer.
	info, err := os.Stat(s.path)
	if err == nil && !info.Mode().IsRegular() {
		return nil, 0, badInput(fix, "it is not a regular file")
	}
	var file *os.File
	if err == nil {
		file, err = os.Open(s.path)
	}
	if withPath := new(fs.PathError); errors.As(err, &withPath) {
		return nil, 0, badInput(fix, "%w", withPath.Err)
	}
	return file, info.Size(), err
}

func (s Source) download(ctx context.Context, allowHTTP bool) (*stream, error) {
	body := &download{patience: s.patience, size: -1}
	body.ctx, body.cancel = context.WithCancelCause(ctx)
	body.watchdog = time.AfterFunc(s.patience, func() {
		body.cancel(failure.New(failure.Transient, "the server sent nothing for %s", s.patience).WithFix(tryAgain))
	})
	result := &stream{ReadCloser: body, insecure: s.IsPlainHTTP()}
	client := http.Client{
		// A file that is served with a Content-Encoding must stay as it was published.
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, DisableKeepAlives: true},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			next.Header.Del("Referer") // It would hold the query.
			result.insecure = result.insecure || next.URL.Scheme != "https"
			switch {
			case len(via) > maxRedirects:
				return refuse("Check the address.", "it redirects more than %d times", maxRedirects)
			case result.insecure && !allowHTTP:
				return refuse("Pass --checksum.", "it redirects to plain HTTP, and there is no checksum to hold it to")
			}
			return nil
		},
	}
	if err := body.start(&client, s.url); err != nil {
		body.Close()
		return nil, err
	}
	result.size = body.size
	return result, nil
}

// download is a reply's body, whose errors are fit to show.
type download struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	watchdog  *time.Timer
	patience  time.Duration
	body      io.ReadCloser
	got, size int64
}

func (d *download) start(client *http.Client, address *url.URL) error {
	request, err := http.NewRequestWithContext(d.ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return d.explain(err)
	}
	response, err := client.Do(request) //nolint:bodyclose // Close does that.
	if err != nil {
		return d.explain(err)
	}
	d.body, d.size = response.Body, response.ContentLength
	// Neither the page nor the server's own words for the status are shown: they may echo the URL.
	status := response.StatusCode
	err = refuse("Check the address. Publishers move old releases.", "the server answered %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusOK:
		return nil
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return refuse("Check the credentials in the URL, or download the file and give its path.", "%w", err)
	case status == http.StatusTooManyRequests, status >= 500:
		return failure.New(failure.Transient, "%w", err).WithFix("Run the same command again later.")
	}
	return err
}

func (d *download) Read(p []byte) (int, error) {
	d.watchdog.Reset(d.patience)
	n, err := d.body.Read(p)
	d.watchdog.Stop()
	d.got += int64(n)
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	case d.ctx.Err() != nil:
		return n, context.Cause(d.ctx)
	case d.size >= 0:
		return n, failure.New(failure.Transient, "the download was cut short after %d of %d bytes", d.got, d.size).WithFix(tryAgain)
	}
	return n, failure.New(failure.Transient, "the download was cut short after %d bytes", d.got).WithFix(tryAgain)
}

func (d *download) Close() error {
	d.watchdog.Stop()
	d.cancel(nil)
	if d.body == nil {
		return nil
	}
	return d.body.Close()
}

// explain takes off the URL that net/http puts in its errors.
func (d *download) explain(err error) error {
	if withURL := new(url.Error); errors.As(err, &withURL) {
		err = withURL.Err
	}
	var certificate *tls.CertificateVerificationError
	switch {
	case d.ctx.Err() != nil:
		return context.Cause(d.ctx)
	case failure.Is(err, failure.Refused):
		return err
	case errors.As(err, &certificate):
		return refuse("Add the server's certificate authority to this machine's trust store.", "%w", err)
	case strings.Contains(err.Error(), "Location header"):
		return refuse("Check the address.", "it redirects to a malformed address")
	}
	return failure.New(failure.Transient, "%w", err).WithFix(tryAgain)
}
