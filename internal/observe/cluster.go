// Package observe reads a cluster's health from the cloud, the orchestrator's API, etcd and the nodes. It changes nothing.
// Every command that shows or depends on health reads it here, so that no two of them disagree.
package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

const (
	// Timeout bounds each health check of a command.
	Timeout = 8 * time.Second
	// PollTimeout bounds each health check of the dashboard, which soon asks again.
	PollTimeout = 4 * time.Second
	// APITimeout bounds a request to the Kubernetes API whose answer a command can do without.
	APITimeout   = 4 * time.Second
	cloudTimeout = 20 * time.Second
)

// Observation is a health.Observation, with the details that only the views need.
type Observation struct {
	health.Observation
	// Project is nil if the login failed.
	Project *session.Project
	Leases  []FlannelLease
	// Drift lists what was edited in the cluster.
	Drift []string
}

// observer fills in an Observation. Its read methods run concurrently, and each writes its own fields.
type observer struct {
	Observation
	clients *connect.Clients
	record  state.Cluster
	limit   time.Duration
}

// Cluster asks the cloud, the API, etcd and the nodes at the same time. A check that has no answer within the limit is
// recorded as an error in the result. It uses no sudo, so that polling leaves nothing in the journals.
func Cluster(ctx context.Context, c *existing.Cluster, limit time.Duration) (Observation, error) {
	record := c.Store.Cluster()
	o := &observer{clients: c.Clients, record: record, limit: limit}
	o.Name, o.ID, o.Created, o.Tested = record.Name, record.ID, record.IsCreated(), connect.Verification{Clients: c.Clients}.Passed()
	o.Unfinished, o.Restoring = rollout.UnfinishedOperation(record), rollout.IsRestoring(record.Restore)
	o.Orchestrator, _ = record.Spec.Release()
	runtime, repair := nodeconfig.RuntimeFor(record.Spec), inventory.RepairCommand(record)
	for _, n := range c.Clients.Nodes {
		advice := runtime.Advice(n.Name, repair)
		o.Nodes = append(o.Nodes, health.Node{
			Name: n.Name, Server: n.Server, ControlPlane: n.IsActiveControlPlane(), BareMetal: n.BareMetal(), Changing: n.Member.Stage != "",
			ServerID: n.Record().ServerID, ServerStatus: health.ServerUnknown, UnregisteredFix: advice.Missing, NotReadyFix: advice.NotReady,
		})
	}

	// No node can answer once the cloud says that the cluster is gone or stopped.
	unlessGone, stop := context.WithCancel(ctx)
	defer stop()
	panicked := parallel.Do(
		func() {
			if o.CloudErr = o.readCloud(ctx, c); o.Gone || o.Stopped {
				stop()
			}
		},
		func() { o.APIErr = o.readAPI(unlessGone, runtime.Advice(c.Clients.Nodes[0].Name, repair).APIDown) },
		func() { o.readComponents(unlessGone) },
		func() { o.Workloads = c.Clients.Orchestrator.Workloads(unlessGone, limit) },
		func() { o.readDrift(unlessGone) },
		func() { o.readAgent(unlessGone, c.Env.Time()) },
		func() { o.Etcd = Etcd(unlessGone, c, limit) },
		func() { o.LeasesErr = o.readLeases(unlessGone) },
		func() { o.readEtcdReachability(unlessGone) },
	)
	return o.Observation, errors.Join(panicked, ctx.Err())
}

// readCloud finds the status of each server, the running operation, and whether the cluster still exists.
func (o *observer) readCloud(ctx context.Context, c *existing.Cluster) (err error) {
	// A first create has no lock in the cloud.
	if !o.Created && c.Env.Home.IsLocked(o.Name, o.record.Cloud) {
		o.Running = &health.Run{}
	}
	// The login has no deadline, because it may ask for a password.
	if o.Project, err = c.LogIn(ctx); err != nil {
		return err
	}
	o.Cloud = o.Project.Binding.String()
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	var serversErr, lockErr error
	panicked := parallel.Do(func() { serversErr = o.readServers(ctx) }, func() { lockErr = o.readLock(ctx, c.Env.Home) })
	return cmp.Or(panicked, serversErr, lockErr)
}

func (o *observer) readServers(ctx context.Context) error {
	servers, err := o.Project.Compute.Statuses(ctx, resource.OwnerOf(o.record))
	if err != nil {
		return err
	}
	o.Stopped = resource.IsStopped(servers, inventory.Names(o.clients.ControlPlane()))
	unconfirmed := parallel.Each(o.clients.Nodes, func(i int, n inventory.Node) error {
		seen := &o.Nodes[i]
		server, listed := servers[n.Name]
		if seen.ServerStatus = server.Status; listed {
			seen.ServerID = server.ID
			return nil
		}
		err := o.Project.Compute.ConfirmGone(ctx, n.Record().ServerID)
		if seen.ServerErr = err; err == nil && n.HoldsData() {
			seen.ServerErr = fmt.Errorf("server %s is missing: %w", n.Server, inventory.ServerLostError(n))
		}
		return err
	})
	if len(servers) > 0 || errors.Join(unconfirmed...) != nil {
		o.clients.Store.Files().NoteGone(false)
		return nil //nolint:nilerr // Each node's condition has its own error.
	}
	err = statesync.CheckExists(ctx, o.Project, o.clients.Store)
	if o.Gone = errors.Is(err, statesync.ErrGone); o.Gone {
		return nil
	}
	return err
}

// readLock ignores the claim of a run that has died, which stays in the lock until it expires.
func (o *observer) readLock(ctx context.Context, home state.Home) error {
	lock, err := o.Project.ClusterLock(resource.OwnerOf(o.record)).Read(ctx)
	if err != nil {
		return err
	}
	claim, held := lock.Rival("")
	if held && clusterlock.TTL-lock.Left(claim) < statesync.AbandonedAfter && !home.RunHasEnded(o.Name, o.record.Cloud, claim.Run) {
		o.Running = &health.Run{Operation: claim.Operation, Holder: claim.Holder}
	}
	return nil
}

// readAPI lists the nodes through the cluster's address, as a user would.
func (o *observer) readAPI(ctx context.Context, fix string) error {
	if !o.clients.HasAPI() {
		return o.clients.NotCreatedYet("API server")
	}
	listed, err := parallel.Within(ctx, o.limit, func(ctx context.Context) (map[string]health.NodeState, error) {
		api, err := o.clients.Orchestrator.EndpointAdmin()
		if err != nil {
			return nil, err
		}
		return api.Nodes(ctx)
	})
	if err != nil {
		return failure.New(failure.Failed, "could not list the nodes: %w", err).WithFix("%s", fix)
	}
	for i := range o.Nodes {
		n := &o.Nodes[i]
		status, registered := listed[n.Server]
		n.Registered, n.Ready, n.NotReadyReason, n.Version = registered, status.Ready, status.Reason, status.Version
		n.Unschedulable = status.Unschedulable
	}
	return nil
}

// readComponents probes the control-plane components on each node.
func (o *observer) readComponents(ctx context.Context) {
	if !o.clients.HasAPI() {
		return
	}
	var (
		probes sync.WaitGroup
		mu     sync.Mutex
	)
	for i, n := range o.clients.ControlPlane() {
		o.Nodes[i].Components = map[string]health.Probe{}
		for name, check := range o.clients.Orchestrator.Probes(n) {
			probes.Go(func() {
				result := o.probeFrom(ctx, n.Name, check)
				mu.Lock()
				defer mu.Unlock()
				o.Nodes[i].Components[name] = result
			})
		}
	}
	probes.Wait()
}

// probeFrom runs a check whose connections start on a node. The result tells a failure of the check from one of SSH.
func (o *observer) probeFrom(ctx context.Context, name string, check func(context.Context, node.DialFunc) error) health.Probe {
	began := time.Now()
	ssh, err := parallel.Within(ctx, o.limit, func(ctx context.Context) (*node.Client, error) { return o.clients.Connect(ctx, name) })
	if err != nil {
		return health.Probe{Unreachable: err}
	}
	_, err = parallel.Within(ctx, remaining(o.limit, began), func(ctx context.Context) (struct{}, error) { return struct{}{}, check(ctx, ssh.Dial) })
	return health.Probe{Err: err}
}

// remaining returns what connecting has left of a time limit, but at least half of it, so that a slow connection is not
// mistaken for a fault of the service behind it.
func remaining(limit time.Duration, began time.Time) time.Duration {
	return max(limit-time.Since(began), limit/2).Round(time.Second)
}

func (o *observer) readAgent(ctx context.Context, now time.Time) {
	if !o.record.Spec.HasAgent() || !o.Created {
		return
	}
	status, err := parallel.Within(ctx, o.limit, func(ctx context.Context) (health.AgentStatus, error) {
		api, err := o.clients.Kubernetes.EndpointAPI()
		if err != nil {
			return health.AgentStatus{}, err
		}
		return kubeagent.ReadStatus(ctx, api, now)
	})
	status.Err = err
	o.Agent = &status
}

// readDrift lists what was edited in the cluster. readAPI reports an API that does not answer.
func (o *observer) readDrift(ctx context.Context) {
	addons := o.record.Choices.Addons
	if !addons.Any() || !o.clients.HasAPI() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, APITimeout)
	defer cancel()
	if api, err := o.clients.Kubernetes.EndpointAPI(); err == nil {
		if live, err := kubeaddons.ReadCloudConfig(ctx, api.Objects, addons.ConfigDigest); err == nil && live.Edited() {
			o.Drift = []string{kubeaddons.ConfigEdited}
		}
	}
}
