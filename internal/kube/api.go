package kube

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
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
)

const callTimeout = 10 * time.Second

// client-go logs the errors that it also returns, and would write them across a live view.
func init() { klog.SetLogger(logr.Discard()) }

// API is kcl's own login to the cluster.
type API struct {
	kubernetes.Interface
}

// Connect returns at once; the first call dials. With no dial function, it
// dials from this machine.
func Connect(server netip.Addr, ca pki.Pair, dial node.DialFunc) (*API, error) {
	// system:masters works before any role binding exists.
	config, err := ca.ClientConfig("kcl", "system:masters")
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: callTimeout}
	if dial != nil {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) }
	}
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host: ServerURL(server), Transport: transport, Timeout: callTimeout,
		UserAgent: "kcl", QPS: -1, WarningHandler: rest.NoWarnings{},
	})
	if err != nil {
		return nil, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	return &API{client}, nil
}

// ServerURL is the address of the API server on a host.
func ServerURL(server netip.Addr) string {
	return "https://" + netip.AddrPortFrom(server, APIPort).String()
}

// classify marks the errors that may pass.
func classify(err error) error {
	var (
		transport   *url.Error
		certificate *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &certificate), errors.Is(err, node.ErrHostKey), failure.IsCausedBy(err, failure.Refused):
		return err
	case errors.As(err, &transport):
		return failure.New(failure.Transient, "the Kubernetes API did not answer: %w", transport.Err)
	// The API server passes on etcd's words, with no reason of its own.
	case err != nil && strings.Contains(err.Error(), "database space exceeded"):
		return failure.New(failure.Failed, "etcd is out of space: %w", err).WithFix("%s Then run the same command again.", health.NoSpaceFix)
	// client-go gives this failure no type.
	case err != nil && strings.Contains(err.Error(), "when reading response body"):
		return failure.New(failure.Transient, "the Kubernetes API broke off its answer: %w", errors.Unwrap(err))
	case apierrors.IsTooManyRequests(err), apierrors.IsServerTimeout(err), apierrors.IsTimeout(err),
		apierrors.IsInternalError(err), apierrors.IsServiceUnavailable(err):
		return failure.New(failure.Transient, "%w", err)
	}
	return err
}

// exists reports whether there is an object at each of the API paths.
func (a *API) exists(ctx context.Context, paths ...string) (bool, error) {
	for _, path := range paths {
		if err := a.CoreV1().RESTClient().Get().AbsPath(path).Do(ctx).Error(); apierrors.IsNotFound(err) {
			return false, nil
		} else if err != nil {
			return false, classify(err)
		}
	}
	return true, nil
}

// ready returns nil once the API server calls itself ready.
func (a *API) ready(ctx context.Context) error {
	err := a.CoreV1().RESTClient().Get().AbsPath(HealthPath).MaxRetries(0).Do(ctx).Error()
	if apierrors.IsInternalError(err) {
		// The reply is a page of passed and failed checks.
		return failure.New(failure.Transient, "it is still starting")
	}
	return classify(err)
}

// node returns nil if the node has not registered.
func (a *API) node(ctx context.Context, name string) (*corev1.Node, error) {
	found, err := a.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, classify(err)
}

// NodeStatus is what Kubernetes says of a node.
type NodeStatus struct {
	Ready bool
	// Reason says why the node is not ready.
	Reason  string
	Version string
	// BootID is that of the boot in which the node last reported.
	BootID string
}

func statusOf(n *corev1.Node) NodeStatus {
	status := NodeStatus{Reason: "it has not reported yet", Version: n.Status.NodeInfo.KubeletVersion, BootID: n.Status.NodeInfo.BootID}
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status.Ready, status.Reason = condition.Status == corev1.ConditionTrue, condition.Message
		}
	}
	return status
}

// Nodes returns the status of every node, by name.
func (a *API) Nodes(ctx context.Context) (map[string]NodeStatus, error) {
	list, err := a.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, classify(err)
	}
	nodes := map[string]NodeStatus{}
	for i := range list.Items {
		nodes[list.Items[i].Name] = statusOf(&list.Items[i])
	}
	return nodes, nil
}
