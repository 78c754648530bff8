package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
)

// registry is a mirror that holds images of other registries under their original paths.
// Without a host, it stands for each image's own registry.
type registry struct {
	host      string
	plainHTTP bool
	transport download.Transport
}

// newRegistry does not repeat the address, which may hold a password.
func newRegistry(what, address string, t download.Transport) (registry, error) {
	if address == "" {
		return registry{transport: t}, nil
	}
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) || u.Hostname() == "" {
		return registry{}, failure.New(failure.BadInput, "%s is not a registry's address, with no path and no login", what).
			WithFix("Write a URL like https://registry.example.org:5000. A login comes from `docker login`.")
	}
	r := registry{host: u.Host, plainHTTP: u.Scheme == "http", transport: t}
	// A bare word would be read as a user of Docker Hub.
	if !strings.ContainsAny(r.host, ".:") {
		r.host += map[bool]string{false: ":443", true: ":80"}[r.plainHTTP]
	}
	return r, nil
}

// locate returns the reference of a fully qualified image in this registry.
func (r registry) locate(image string) string {
	if r.host == "" {
		return image
	}
	_, path, _ := strings.Cut(image, "/")
	return r.host + "/" + path
}

func (r registry) reference(image string) (name.Reference, error) {
	if r.plainHTTP {
		return name.ParseReference(r.locate(image), name.Insecure)
	}
	return name.ParseReference(r.locate(image))
}

// options turn the library's retries off, since a job has its own.
func (r registry) options(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithTransport(r), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithUserAgent("kcl"), remote.WithRetryStatusCodes(), remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}
}

// RoundTrip allows only the scheme that the user chose. For a private address, the
// library would try both, and fall back to plain HTTP if the certificate is invalid.
func (r registry) RoundTrip(request *http.Request) (*http.Response, error) {
	if plain := request.URL.Scheme == "http"; plain != r.plainHTTP && (plain || request.URL.Host == r.host) {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, fmt.Errorf("%s was not asked for", request.URL.Scheme)
	}
	return r.transport.RoundTrip(request)
}

func isUntrusted(err error) bool { return errors.As(err, new(*tls.CertificateVerificationError)) }

// untrusted stops the whole run, because the next item would fail in the same way.
func untrusted(err error) error {
	return failure.New(failure.Failed, "%w", err).WithFix("Put the server's CA certificate in mirrors.ca, or in this machine's trust store.")
}

// explainRegistry shows no URL and no page, since a blob's address may be a signed one.
func explainRegistry(err error, notFoundFix string) error {
	var (
		classed *failure.Error
		answer  *transport.Error
	)
	switch {
	case err == nil:
		return nil
	case errors.As(err, &answer):
		return explainAnswer(answer, notFoundFix)
	case errors.As(err, &classed) && isUntrusted(classed):
		return untrusted(classed)
	case classed != nil:
		return classed
	}
	return refuse("Check the registry's address, and that no proxy answers in its place.", "%w", err)
}

func explainAnswer(answer *transport.Error, notFoundFix string) error {
	err := download.StatusError(answer.StatusCode)
	var reason string
	if len(answer.Errors) > 0 {
		reason = " (" + string(answer.Errors[0].Code) + ")"
	}
	switch {
	case failure.Is(err, failure.Transient):
		return err
	case answer.StatusCode == http.StatusUnauthorized, answer.StatusCode == http.StatusForbidden:
		return refuse("Check the image's name. If the registry needs a login, run `docker login`.", "%w%s", err, reason)
	}
	return refuse(notFoundFix, "%w%s", err, reason)
}
