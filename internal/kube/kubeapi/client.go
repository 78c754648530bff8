// Package kubeapi is kcl's client of the Kubernetes API. It reads and drains nodes, applies objects, and writes kubeconfigs.
package kubeapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
)

// CallTimeout limits one request to a Kubernetes component.
const CallTimeout = 10 * time.Second

// client-go logs the errors that it also returns, and would write them across a live view.
func init() { klog.SetLogger(logr.Discard()) }

// Client is kcl's own connection to the cluster. It has a typed client for each API group that kcl uses.
type Client struct {
	Core         Core
	Apps         Apps
	Certificates Certificates
	Coordination Coordination
	Networking   Networking
	Policy       Policy
	RBAC         RBAC
	Storage      Storage
	// Objects reads and writes objects of any kind.
	Objects *Objects

	// evictingDNS keeps the drains of several nodes from evicting CoreDNS's last ready pods at the same moment.
	evictingDNS sync.Mutex
}

// Connect returns a client that dials at its first request. If dial is nil, it dials directly from this machine.
func Connect(server netip.Addr, ca pki.Pair, dial node.DialFunc) (*Client, error) {
	// system:masters works before any role binding exists.
	config, err := ca.ClientConfig("kcl", "system:masters")
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: CallTimeout}
	if dial != nil {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) }
	}
	return NewClient(&rest.Config{
		Host: kubeadm.ServerURL(server), Transport: transport, Timeout: CallTimeout,
		UserAgent: "kcl", QPS: -1, WarningHandler: rest.NoWarnings{},
	})
}

// NewClient returns a client whose API groups share one connection.
func NewClient(config *rest.Config) (*Client, error) {
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("set up the connection to Kubernetes: %w", err)
	}
	c := &Client{Objects: &Objects{}}
	if c.Objects.dynamic, err = dynamic.NewForConfigAndClient(config, shared); err == nil {
		err = c.connectGroups(*config, shared)
	}
	if err != nil {
		return nil, fmt.Errorf("create a Kubernetes client: %w", err)
	}
	c.Objects.discovery = c.Core.RESTClient()
	return c, nil
}

// Connector returns a client. Steps take one because the API server's address is not known yet when they are built.
type Connector func() (*Client, error)

// CheckFunc is a check that needs the API.
type CheckFunc func(context.Context, *Client) (engine.Verdict, error)

// Check connects, and then runs the check.
func (connect Connector) Check(check CheckFunc) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		api, err := connect()
		if err != nil {
			return engine.Verdict{}, err
		}
		return check(ctx, api)
	}
}

// HasObjects returns a function that connects, and reports whether all of the objects exist.
func (connect Connector) HasObjects(refs ...Ref) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) {
		api, err := connect()
		if err != nil {
			return false, err
		}
		return api.Objects.Exist(ctx, refs...)
	}
}

// ServerReady waits until the API server reports that it is ready.
func ServerReady(ctx context.Context, api *Client) (engine.Verdict, error) {
	err := api.Core.RESTClient().Get().AbsPath(kubeadm.HealthPath).MaxRetries(0).Do(ctx).Error()
	if apierrors.IsInternalError(err) {
		// The reply is a whole page of passed and failed checks.
		return engine.Wait("the API server (it is still starting)"), nil
	}
	if err = Classify(err); failure.Is(err, failure.Transient) {
		return engine.Wait("the API server (%v)", err), nil
	}
	return engine.Done(""), err
}

// Classify marks the errors of client-go that are transient.
func Classify(err error) error {
	var (
		transport   *url.Error
		certificate *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &certificate), errors.Is(err, node.ErrHostKey), failure.IsCausedBy(err, failure.Refused):
		return err
	case errors.As(err, &transport):
		return failure.New(failure.Transient, "the Kubernetes API did not answer: %w", transport.Err)
	// The API server passes on etcd's message, with no reason code of its own.
	case err != nil && strings.Contains(err.Error(), "database space exceeded"):
		return failure.New(failure.Failed, "etcd is out of space: %w", err).WithFix("%s Then run the same command again.", health.NoSpaceFix)
	// client-go gives this failure no type.
	case err != nil && strings.Contains(err.Error(), "when reading response body"):
		return failure.New(failure.Transient, "the Kubernetes API returned an incomplete response: %w", errors.Unwrap(err))
	case apierrors.IsTooManyRequests(err), apierrors.IsServerTimeout(err), apierrors.IsTimeout(err),
		apierrors.IsInternalError(err), apierrors.IsServiceUnavailable(err):
		return failure.New(failure.Transient, "%w", err)
	}
	return err
}

// ClassifyWrite is Classify for a write to an object that may have changed or been deleted since it was read.
func ClassifyWrite(err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		return failure.New(failure.Transient, "%w", err)
	}
	return Classify(err)
}

// NameSome names the first few things of a kind, and counts the rest.
func NameSome(kind string, names []string) string {
	const shown = 3
	switch {
	case len(names) == 1:
		return kind + " " + names[0]
	case len(names) <= shown:
		return kind + "s " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("%ss %s and %d more", kind, strings.Join(names[:shown], ", "), len(names)-shown)
}
