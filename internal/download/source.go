// Package download reads files from URLs and paths, detects stalled and truncated transfers, and finds checksums.
package download

import (
	"context"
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

	"example.com/kcl/internal/failure"
)

const maxRedirects = 10

// Source is a URL or a local file.
type Source struct {
	path string
	url  *url.URL
}

// IsURL reports whether text is meant as a URL, even a mistyped one.
func IsURL(text string) bool {
	return regexp.MustCompile(`^\s*[A-Za-z][A-Za-z0-9+.-]+:/`).MatchString(text)
}

// ParseSource reads a URL or a path. Its error never repeats a URL, since a malformed one may have a password anywhere.
func ParseSource(text string) (Source, error) {
	const fix = "Write it like https://host/path, with special characters percent-encoded, such as %40 for @ and %2F for a / in a password."
	if !IsURL(text) {
		return Source{path: text}, nil
	}
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err == nil && u.Scheme != "http" && u.Scheme != "https":
		return Source{}, badInput("Use https, or download the file and give its path.", "kcl does not fetch %s URLs", u.Scheme)
	// An @ after the host suggests a password with an unescaped special character.
	case err != nil, u.Hostname() == "", strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@"):
		return Source{}, badInput(fix, "the URL is malformed")
	}
	return Source{url: u}, nil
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

// IsPlainHTTP reports whether the source is fetched without TLS, and so could be changed in transit.
func (s Source) IsPlainHTTP() bool { return s.url != nil && s.url.Scheme == "http" }

// IsLocal reports whether the source is a file.
func (s Source) IsLocal() bool { return s.url == nil }

// Stream is a source's content.
type Stream struct {
	io.ReadCloser
	// Size is -1 when it is not known.
	Size int64
	// Insecure says that a hop was plain HTTP.
	Insecure bool
}

// Open starts reading. Without allowHTTP it follows no redirect to plain HTTP.
func (s Source) Open(ctx context.Context, transport Transport, allowHTTP bool) (*Stream, error) {
	if s.url != nil {
		return s.download(ctx, transport, allowHTTP)
	}
	file, size, err := s.OpenFile()
	return &Stream{ReadCloser: file, Size: size}, err
}

// OpenFile opens a local source, and returns its size.
func (s Source) OpenFile() (*os.File, int64, error) {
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

func (s Source) download(ctx context.Context, transport Transport, allowHTTP bool) (*Stream, error) {
	stream := &Stream{Insecure: s.IsPlainHTTP()}
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // It would hold the query.
		stream.Insecure = stream.Insecure || next.URL.Scheme != "https"
		switch {
		case len(via) > maxRedirects:
			return refuse("Check the address.", "it redirects more than %d times", maxRedirects)
		case stream.Insecure && !allowHTTP:
			return refuse("Use an address that stays on HTTPS, or give a checksum.", "it redirects to plain HTTP, and there is no checksum to verify it with")
		}
		return nil
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return nil, explain(ctx, err)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, explain(ctx, err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, StatusError(response.StatusCode)
	}
	stream.ReadCloser, stream.Size = response.Body, response.ContentLength
	return stream, nil
}

// StatusError explains an HTTP status. It shows neither the page nor the server's reason phrase, which may repeat the URL.
func StatusError(status int) error {
	err := refuse("Check the address. Publishers move old releases.", "the server answered %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return refuse("Check the credentials in the URL, or download the file and give its path.", "%w", err)
	case status == http.StatusTooManyRequests, status >= 500:
		return failure.New(failure.Transient, "%w", err).WithFix("Run the same command again later.")
	}
	return err
}

func refuse(fix, format string, args ...any) error {
	return failure.New(failure.Refused, format, args...).WithFix("%s", fix)
}

func badInput(fix, format string, args ...any) error {
	return failure.New(failure.BadInput, format, args...).WithFix("%s", fix)
}
