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
	"strconv"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

// maxHealthReply bounds what is read of a health endpoint's list of checks.
const maxHealthReply = 16 << 10

// Component is a static pod of the control plane. It is probed on its node, because its mirror pod in the API
// lags behind it, and keeps its last status when the kubelet stops.
type Component struct {
	Name string
	// url is the health endpoint, as seen from the node.
	url string
}

// Components lists the control-plane components, at the addresses that the cluster file gives them.
func Components(cluster *spec.Cluster) []Component {
	endpoint := func(section, port, path string) string {
		host := "127.0.0.1"
		for _, extra := range setting[[]any](cluster.Kubeadm, section, "extraArgs") {
			argument, _ := extra.(object)
			switch value := fmt.Sprint(argument["value"]); argument["name"] {
			case "secure-port":
				port = value
			case "bind-address":
				if !net.ParseIP(value).IsUnspecified() {
					host = value
				}
			}
		}
		return "https://" + net.JoinHostPort(host, port) + path
	}
	return []Component{
		{health.APIServer, endpoint("apiServer", strconv.Itoa(APIPort), HealthPath)},
		{health.ControllerManager, endpoint("controllerManager", "10257", "/healthz")},
		{health.Scheduler, endpoint("scheduler", "10259", "/readyz")},
	}
}

// Probe returns nil if the component calls itself healthy. dial must open its connections from the component's node.
func (c Component) Probe(ctx context.Context, dial node.DialFunc) error {
	client := http.Client{Timeout: callTimeout, Transport: &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		DisableKeepAlives: true,
		// These components sign their own certificates. SSH has authenticated the node, and the request carries no credential.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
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

// componentsRun waits for what the test pods do not prove: each replica of the control plane, and each node's kube-proxy pod.
func (b Builder) componentsRun() engine.Check {
	var checks []engine.Check
	for _, m := range b.Machines[:b.controlPlaneSize()] {
		for _, component := range Components(b.Cluster) {
			checks = append(checks, func(ctx context.Context) (engine.Verdict, error) {
				if err := component.Probe(ctx, m.SSH.Dial); err != nil {
					return engine.Wait("%s on %s: %v", component.Name, m.Name, err), nil
				}
				return engine.Done(""), nil
			})
		}
	}
	return engine.Sequence(append(checks, b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
		proxy := api.ObserveKubeProxy(ctx, len(b.Machines))
		for _, m := range b.Machines {
			if !proxy.Everywhere && !slices.Contains(proxy.ReadyOn, m.Server) {
				return engine.Wait("a ready kube-proxy pod on %s", m.Server), proxy.Err
			}
		}
		return engine.Done(""), nil
	}))...)
}
