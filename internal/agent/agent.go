// Package agent is `kcl agent run`, the process on each control-plane node that autoscales pools and repairs workers.
//
// One agent leads, through a Lease. It serves the Cluster Autoscaler, watches the Nodes, and runs the operations that people
// run, one at a time, on the node's copy of the state and under the cluster's lock. It asks the cloud nothing while it is idle,
// apart from a test of its credential now and then.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/session"
)

// Config is everything that an agent takes from its node.
type Config struct {
	// Env has the agent's own home, which holds nothing that must last.
	Env session.Env
	// Node is the name of the node, such as node-0.
	Node string
	// Root is the node's filesystem, which has the copy of the state.
	Root fs.FS
	// Listen opens a TCP port on the node.
	Listen         func(address string) (net.Listener, error)
	MetricsAddress string
	// Journal gets a line for everything that the agent does, or declines to do.
	Journal *slog.Logger
}

// Run runs an agent until the context ends.
func Run(ctx context.Context, config Config) error {
	listener, err := config.Listen(config.MetricsAddress)
	if err != nil {
		return failure.New(failure.Failed, "could not serve the agent's metrics: %w", err).WithFix("Stop the other process that listens on %s.", config.MetricsAddress)
	}
	counters := newMetrics()
	server := &http.Server{Handler: counters.handler(), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.

	source := &nodeState{config: config}
	for last := ""; ctx.Err() == nil; _ = backoff.Sleep(ctx, time.Second) {
		if _, err = source.current(); err == nil {
			err = campaign(ctx, config, source, counters)
		}
		if text := fmt.Sprint(err); err != nil && text != last {
			config.Journal.Warn(text, "fix", failure.Describe(err).Fix)
		}
		if last = fmt.Sprint(err); errors.Is(err, errResigned) {
			_ = backoff.Sleep(ctx, leaseDuration) // The loop ends with ctx.
		}
	}
	return nil
}

// campaign waits for the Lease, and leads for as long as it holds it.
func campaign(ctx context.Context, config Config, source *nodeState, counters *metrics) error {
	e := &election{
		node: config.Node,
		// Each request uses the client of the latest state, whose CA may have been rotated.
		leases: func() leaseClient {
			latest, _ := source.current() // A state has been read before the campaign. A later one that cannot be read leaves that in place.
			return latest.api.Coordination.Leases(metav1.NamespaceSystem)
		},
		onOtherLeader: func(node string) {
			config.Journal.Info("The agent on " + node + " is the leader, and this agent is on standby.")
		},
	}
	return e.run(ctx, func(term context.Context) error {
		defer config.Journal.Info("This agent is no longer the leader.")
		return newLeader(config, source, counters).run(term)
	})
}
