package kube

import (
	"context"
	"slices"
	"time"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

// The phases whose steps are here.
const (
	PhaseCluster engine.Phase = "cluster"
	PhaseAddons  engine.Phase = "add-ons"
	PhaseVerify  engine.Phase = "verify"
)

// slowTimeout is for steps that pull images.
const slowTimeout = 10 * time.Minute

// Machine is a node to make part of the cluster.
type Machine struct {
	spec.Node
	// Former has the labels and taints of the file before this one, for a node that keeps no record of them.
	Former spec.Custom
	// Joining is set for a node that an operation is adding to a running cluster.
	Joining bool
	SSH     *node.Client
	// Host may be called by any step that comes after Prepared.
	Host func() Host
	// API, likewise, is the node's own API server, on the control plane.
	API func() (*API, error)
	// Prepared is done when the node has its programs, and Networked when it has
	// its secrets too and flannel runs on it.
	Prepared, Networked *engine.Step
	// Equipped comes between the two, when a control-plane node has its secrets and etcd runs.
	Equipped *engine.Step
}

// Builder adds the steps that make Kubernetes to a graph.
type Builder struct {
	Graph   *engine.Graph
	Cluster *spec.Cluster
	// Machines has the control plane first.
	Machines []Machine
	// CA is the certificate of the cluster's authority.
	CA string
	// API and OutsideAPI may be called by any step that comes after Prepared. The
	// first goes through SSH, and the second to the cluster's address.
	API, OutsideAPI func() (*API, error)
	Addons          Addons
	// Republish is set for an unfinished create whose settings have changed since the cluster got its own copy of them.
	Republish bool
}

// Build adds the steps of the cluster and add-ons phases. It returns the step
// at which each machine is ready, and the last of the add-ons.
func (b Builder) Build() (ready, addons []*engine.Step) {
	ready, joinable := b.nodes()
	return ready, b.addons(b.Machines[0], joinable, ready)
}

// BuildNodes is Build for a cluster that has its add-ons.
func (b Builder) BuildNodes() (ready []*engine.Step) {
	ready, _ = b.nodes()
	for i, m := range b.Machines {
		ready[i] = b.reachesServices(m).After(ready[i])
		if slices.Contains(b.Addons.On, addons.NetworkPolicy) && m.Joining {
			ready[i] = b.enforcesPolicies(m).After(ready[i])
		}
	}
	if slices.Contains(b.Addons.On, addons.CloudController) {
		b.nodesInitialized().After(ready...)
	}
	return ready
}

func (b Builder) controlPlaneSize() (count int) {
	for count < len(b.Machines) && b.Machines[count].ControlPlane {
		count++
	}
	return count
}

func (b Builder) nodes() (ready []*engine.Step, joinable *engine.Step) {
	// Every control-plane node has the authorities' keys, so none has to join another.
	first, count := b.Machines[0], b.controlPlaneSize()
	var serving, registered []*engine.Step
	for _, m := range b.Machines[:count] {
		serving = append(serving, b.controlPlane(m))
	}
	joinable = b.joinable(first, serving[0])
	for i, m := range b.Machines[:count] {
		registered = append(registered, b.finishControlPlane(m, joinable).After(serving[i]))
	}
	// A worker may be talking to any of the API servers.
	approving := b.controllers(first, joinable).After(serving[1:]...)
	for _, worker := range b.Machines[count:] {
		registered = append(registered, b.join(worker, approving))
	}
	for i, m := range b.Machines {
		ready = append(ready, b.nodeReady(m).After(registered[i]))
	}
	return ready, joinable
}

func (b Builder) nodeStep(m Machine, kind, title string, check engine.Check) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: kind + "/" + m.Name, Title: title, Phase: PhaseCluster, Node: m.Name, Timeout: slowTimeout, Check: check,
		Fix: "See `kcl logs " + m.Name + " -u kubelet`, then run the same command again.",
	})
}

// withAPI makes a check of a function that needs the API.
func (b Builder) withAPI(check func(context.Context, *API) (engine.Verdict, error)) engine.Check {
	return using(b.API, check)
}

func using(connect func() (*API, error), check func(context.Context, *API) (engine.Verdict, error)) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		api, err := connect()
		if err != nil {
			return engine.Verdict{}, err
		}
		return check(ctx, api)
	}
}

func (b Builder) runtime(m Machine) *engine.Step {
	return b.nodeStep(m, "containerd", "containerd", m.SSH.Running(RuntimeUnit)).After(m.Prepared)
}

func (b Builder) nodeReady(m Machine) *engine.Step {
	// A unit that has failed is the better answer to why the node is not Ready.
	step := b.nodeStep(m, "ready", "Node Ready", engine.Sequence(m.SSH.StillRunning(RuntimeUnit, kubeletUnit), b.withAPI(b.marked(m)), NodeIsReady(b.API, m.Server)))
	if b.Cluster.KubeletsRequestCertificates() {
		step.Check = engine.Sequence(step.Check, b.withAPI(servingRequestsApproved(m, hasFiles(m, requestedCertFile))))
	}
	step.Timeout = engine.DefaultTimeout
	return step
}

// NodeIsReady waits for a node to be Ready, as that API server sees it.
func NodeIsReady(connect func() (*API, error), server string) engine.Check {
	return using(connect, func(ctx context.Context, api *API) (engine.Verdict, error) {
		found, err := api.node(ctx, server)
		if err != nil || found == nil {
			return engine.Wait("the node to register"), err
		}
		status := statusOf(found)
		if !status.Ready {
			return engine.Wait("the node to be Ready: %s", status.Reason), nil
		}
		return engine.Done(status.Version), nil
	})
}
