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
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/session"
)

// The Lease's timing lets a leader outlast a short restart of its API server.
const leaseDuration, renewDeadline, retryPeriod = 30 * time.Second, 20 * time.Second, 3 * time.Second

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
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: kubeagent.Name},
			Client:    currentLeases{source}, LockConfig: resourcelock.ResourceLockConfig{Identity: config.Node},
		},
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: resign,
			OnNewLeader: func(node string) {
				if node != config.Node && node != "" {
					config.Journal.Info("The agent on " + node + " is the leader, and this agent is on standby.")
				}
			},
		},
	})
	if err != nil {
		return err
	}
	var election sync.WaitGroup
	election.Go(func() { elector.Run(ctx) })
	select {
	case term := <-elected:
		err = newLeader(config, source, counters).run(term)
		config.Journal.Info("This agent is no longer the leader.")
	case <-ctx.Done():
	}
	resign()
	election.Wait()
	return err
}

// currentLeases makes each request with the client of the latest state, whose CA may have been rotated.
type currentLeases struct{ source *nodeState }

func (c currentLeases) Leases(namespace string) coordinationclient.LeaseInterface {
	latest, _ := c.source.current() // A state has been read before the campaign. A later one that cannot be read leaves that in place.
	return latest.api.Coordination.Leases(namespace)
}
