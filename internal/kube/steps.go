// Package kube has the steps that bring up, upgrade and stop the nodes of a Kubernetes cluster. They run kubeadm over SSH
// on nodes that already have etcd and flannel.
package kube

import (
	"context"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

// These are the phases of the steps in this package and those below it.
const (
	PhaseCluster engine.Phase = "cluster"
	PhaseAddons  engine.Phase = "add-ons"
	PhaseVerify  engine.Phase = "verify"
)

// ImagePullTimeout is for steps that pull images.
const ImagePullTimeout = 10 * time.Minute

// The kinds of the steps that start a control-plane node's services and wait for them. A rollback depends on which of them failed.
const (
	KindRuntime      = "containerd"
	KindControlPlane = "kubeadm"
	KindAPIServer    = "api-server"
	KindReady        = "ready"
)

// Machine is a node to make part of the cluster.
type Machine struct {
	spec.Node
	// Former has the labels and taints of the previous cluster file. It is used for a Node that has no record of those that kcl manages.
	Former spec.Custom
	// Joining is set for a node that an operation is adding to a running cluster.
	Joining bool
	SSH     *node.Client
	// Host may be called by any step that comes after Prepared.
	Host func() kubeadm.Host
	// API connects to a control-plane node's own API server. It too may be called only after Prepared.
	API kubeapi.Connector
	// Prepared is done when the node has its binaries. Networked is done when it also has its secrets, and flannel runs on it.
	Prepared, Networked *engine.Step
	// EtcdReady comes between the two. It is done when a control-plane node has its secrets, and etcd runs.
	EtcdReady *engine.Step
}

// Step adds one of the node's steps in the cluster phase to the graph.
func (m Machine) Step(graph *engine.Graph, kind, title string, check engine.Check) *engine.Step {
	return graph.Add(engine.Step{
		ID: kind + "/" + m.Name, Title: title, Phase: PhaseCluster, Node: m.Name, Timeout: ImagePullTimeout, Check: check,
		Fix: "See `kcl logs " + m.Name + " -u kubelet`, then run the same command again.",
	})
}

// sudo returns a change that runs a command as root on the machine.
func (m Machine) sudo(command ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := m.SSH.Sudo(ctx, command...)
		return err
	}
}

// ControlPlaneSize counts the control-plane nodes, which come first in the list.
func ControlPlaneSize(machines []Machine) (count int) {
	for count < len(machines) && machines[count].ControlPlane {
		count++
	}
	return count
}

// Builder adds the steps that bring up the nodes of a Kubernetes cluster to a graph.
type Builder struct {
	Graph   *engine.Graph
	Cluster *spec.Cluster
	// Machines has the control plane first.
	Machines []Machine
	// CA is the cluster's CA certificate.
	CA string
	// API connects through SSH. Any step that comes after Machine.Prepared may call it.
	API kubeapi.Connector
	// Republish is set for an unfinished create whose settings have changed since kubeadm uploaded them to the cluster.
	Republish bool
}

// Build adds the steps of the cluster phase. It returns the step at which each node is Ready,
// and the step after which the cluster has the settings that joining and add-ons need.
func (b Builder) Build() (ready []*engine.Step, joinable *engine.Step) {
	// Every control-plane node has the CAs' keys, so none has to join another.
	first, count := b.Machines[0], ControlPlaneSize(b.Machines)
	serving := b.BuildControlPlane()
	var registered []*engine.Step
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

// BuildControlPlane adds the steps that bring up an API server on each control-plane node, and returns the last step of each node.
func (b Builder) BuildControlPlane() (serving []*engine.Step) {
	for _, m := range b.Machines {
		if m.ControlPlane {
			serving = append(serving, b.controlPlane(m))
		}
	}
	return serving
}

func (b Builder) runtime(m Machine) *engine.Step {
	return m.Step(b.Graph, KindRuntime, "containerd", m.SSH.Units.Running(kubeadm.RuntimeUnit)).After(m.Prepared)
}

func (b Builder) nodeReady(m Machine) *engine.Step {
	// The units are checked first, because a failed unit explains best why the node is not Ready.
	step := m.Step(b.Graph, KindReady, "Node Ready", engine.Sequence(m.SSH.Units.StillRunning(kubeadm.RuntimeUnit, kubeadm.KubeletUnit), b.API.Check(LabelsAndTaintsSet(b.Cluster, m.Node, m.Former)), NodeIsReady(b.API, m.Server)))
	if b.Cluster.KubeletsRequestCertificates() {
		step.Check = engine.Sequence(step.Check, b.API.Check(servingRequestsApproved(m, hasFiles(m, requestedCertFile))))
	}
	step.Timeout = engine.DefaultTimeout
	return step
}

// NodeIsReady waits for a node to be Ready, as that API server sees it.
func NodeIsReady(connect kubeapi.Connector, server string) engine.Check {
	return connect.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		found, err := api.Node(ctx, server)
		if err != nil || found == nil {
			return engine.Wait("the node to register"), err
		}
		status := kubeapi.StatusOf(found)
		if !status.Ready {
			return engine.Wait("the node to be Ready: %s", status.Reason), nil
		}
		return engine.Done(status.Version), nil
	})
}

// Registered checks, after a restore, that a node has a Node object, and that this object belongs to its present server.
func (b Builder) Registered(m Machine) engine.Check {
	restarted := false
	return b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		found, err := api.Node(ctx, m.Server)
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case found != nil && found.Spec.ProviderID == m.Host().ProviderID():
			return engine.Done(""), nil
		case found != nil:
			return engine.Change("remove the Node of the server that this one replaces", api.DeleteNode(found)), nil
		case restarted:
			return engine.Wait("the node to register"), nil
		}
		return engine.Change("restart the kubelet, which registers only as it starts", m.sudo("systemctl", "restart", "--no-block", kubeadm.KubeletUnit)).
			Then(func() { restarted = true }), nil
	})
}
