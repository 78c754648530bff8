package swarm

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm/dockerd"
)

const (
	// callTimeout outlasts a join, for which Docker itself waits 20 seconds.
	callTimeout = 30 * time.Second
	idleTimeout = 10 * time.Second
	maxReply    = 64 << 20
	// newestMinor is the last API version, 1.N, that these calls were checked against.
	newestMinor = 56
)

// API is kcl's client of one node's Docker API. Docker's client library is not used, because its releases drop old API versions.
type API struct {
	client *http.Client
	base   string
	// minor is the negotiated API version, or 0 before the first response.
	minor atomic.Int64
}

// Connect returns a client that dials at its first request. If dial is nil, it dials directly from this machine.
func Connect(server netip.Addr, ca pki.Pair, dial node.DialFunc) (*API, error) {
	config, err := ca.ClientConfig("kcl")
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: config, IdleConnTimeout: idleTimeout}
	if dial != nil {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) }
	}
	return &API{client: &http.Client{Transport: transport, Timeout: callTimeout}, base: "https://" + netip.AddrPortFrom(server, dockerd.APIPort).String()}, nil
}

// ConnectThrough reaches a node's Docker on its loopback, inside SSH. A join token therefore travels in a request's body, and is on no command line.
func ConnectThrough(ssh *node.Client, ca pki.Pair) (*API, error) {
	return Connect(netip.MustParseAddr(dockerd.Loopback), ca, ssh.Dial)
}

// ServerURL is the address of a manager's API, as DOCKER_HOST takes it.
func ServerURL(server netip.Addr) string {
	return "tcp://" + netip.AddrPortFrom(server, dockerd.APIPort).String()
}

// ClientRequest describes a user's certificate.
func ClientRequest() pki.Request { return pki.Request{Name: "kcl-admin", Client: true} }

var (
	errNotFound = errors.New("not found")
	errConflict = errors.New("conflict")
)

func (a *API) get(ctx context.Context, path string, reply any) error {
	return a.call(ctx, http.MethodGet, path, nil, reply)
}

func (a *API) post(ctx context.Context, path string, body any) error {
	return a.call(ctx, http.MethodPost, path, body, nil)
}

// remove deletes a resource. It is no error if the resource is already gone.
func (a *API) remove(ctx context.Context, path string) error {
	if err := a.call(ctx, http.MethodDelete, path, nil, nil); !errors.Is(err, errNotFound) {
		return err
	}
	return nil
}

// call decodes the response into reply as JSON. A *string gets the body unchanged.
func (a *API) call(ctx context.Context, method, path string, body, reply any) error {
	minor, err := a.negotiate(ctx)
	if err != nil {
		return err
	}
	_, data, err := a.send(ctx, method, fmt.Sprintf("/v1.%d%s", minor, path), body)
	if err != nil || reply == nil {
		return err
	}
	if text, ok := reply.(*string); ok {
		*text = string(data)
	} else if err := json.Unmarshal(data, reply); err != nil {
		return fmt.Errorf("read Docker's answer to %s: %w", path, err)
	}
	return nil
}

// negotiate agrees on an API version, because no single version works with both Docker 20.10 and 29.
func (a *API) negotiate(ctx context.Context) (int64, error) {
	if minor := a.minor.Load(); minor != 0 {
		return minor, nil
	}
	header, _, err := a.send(ctx, http.MethodGet, "/_ping", nil)
	if err != nil {
		return 0, err
	}
	version := header.Get("Api-Version")
	minor, err := strconv.ParseInt(strings.TrimPrefix(version, "1."), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("this release does not know version %q of Docker's API", version)
	}
	a.minor.Store(min(minor, newestMinor))
	return a.minor.Load(), nil
}

// withLogin is the body of a request that also passes on a registry's login, which may be empty.
type withLogin struct {
	body  any
	login state.RegistryLogin
}

func (a *API) send(ctx context.Context, method, path string, body any) (http.Header, []byte, error) {
	header := http.Header{"Content-Type": {"application/json"}}
	if with, ok := body.(withLogin); ok {
		if body = with.body; with.login.User != "" {
			login, _ := json.Marshal(object{"username": with.login.User, "password": with.login.Password}) // It holds only text.
			header.Set("X-Registry-Auth", base64.URLEncoding.EncodeToString(login))
		}
	}
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return nil, nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, a.base+path, &payload)
	if err != nil {
		return nil, nil, err
	}
	request.Header = header
	response, err := a.client.Do(request)
	if err != nil {
		return nil, nil, unanswered(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return nil, nil, unanswered(err)
	}
	return response.Header, data, responseError(response.StatusCode, data)
}

func unanswered(err error) error {
	if transport := new(url.Error); errors.As(err, &transport) {
		err = transport.Err
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) || failure.Is(err, failure.Refused) || errors.Is(err, node.ErrHostKey) {
		return err
	}
	return failure.New(failure.Transient, "Docker's API did not answer: %w", err)
}

// responseError treats every 5xx status as transient, because both a leader election and a lost race cause one.
func responseError(status int, body []byte) error {
	if status < http.StatusBadRequest {
		return nil
	}
	reply := struct{ Message string }{http.StatusText(status)}
	_ = json.Unmarshal(body, &reply) // The status is then all that there is to say.
	switch {
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: %s", errNotFound, reply.Message)
	case status == http.StatusConflict:
		return fmt.Errorf("%w: %s", errConflict, reply.Message)
	case status >= http.StatusInternalServerError:
		return failure.New(failure.Transient, "Docker says: %s", reply.Message)
	}
	return failure.New(failure.Failed, "Docker says: %s", reply.Message)
}

// filter is the query that narrows a list.
func filter(key, value string) string {
	return "?filters=" + url.QueryEscape(fmt.Sprintf(`{%q:{%q:true}}`, key, value))
}
