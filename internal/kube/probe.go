package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
)

// maxHealthReply bounds what is read of a health endpoint's list of checks.
const maxHealthReply = 16 << 10

// Probe returns nil if the control-plane component at healthURL reports that it is healthy. dial must open its connections from the
// component's node. The mirror pod in the API is no substitute: it lags behind, and keeps its last status when the kubelet stops.
func Probe(ctx context.Context, dial node.DialFunc, healthURL string) error {
	client := http.Client{Timeout: kubeapi.CallTimeout, Transport: &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		DisableKeepAlives: true,
		// These components sign their own certificates. SSH has authenticated the node, and the request carries no credential.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, healthURL, nil)
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		if transport := new(url.Error); errors.As(err, &transport) {
			err = transport.Err
		}
		return fmt.Errorf("it does not answer on port %s (%w)", request.URL.Port(), err)
	}
	defer reply.Body.Close()
	// A component that admits no anonymous caller has still shown that it runs.
	if slices.Contains([]int{http.StatusOK, http.StatusUnauthorized, http.StatusForbidden}, reply.StatusCode) {
		return nil
	}
	checks, _ := io.ReadAll(io.LimitReader(reply.Body, maxHealthReply)) // The status alone is enough to report.
	return fmt.Errorf("%s answers %s%s", request.URL.Path, reply.Status, failedChecks(string(checks)))
}

// failedChecks picks the names from lines such as "[-]etcd failed: reason withheld".
func failedChecks(page string) string {
	var names []string
	for line := range strings.Lines(page) {
		if rest, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " (failed checks: " + strings.Join(names, ", ") + ")"
}
