// Package swarm has the steps that form, verify and drain a Docker Swarm on nodes that have flannel, and a small client of Docker's API.
package swarm

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm/dockerd"
)

// These are the phases of the steps in this package.
const (
	PhaseCluster engine.Phase = "cluster"
	PhaseVerify  engine.Phase = "verify"
)

const (
	// poolLabel has no slash, because a placement constraint could not name such a label.
	poolLabel = "kcl.pool"
	mtuOption = "com.docker.network.driver.mtu"
	// gatewayBridge carries the traffic that leaves overlay networks.
	gatewayBridge = "docker_gwbridge"
)

// Machine is a node to make part of the swarm.
type Machine struct {
	spec.Node
	// Former has the labels of the previous cluster file. It is used for a node that has no record of the labels that kcl manages.
	Former spec.Custom
	SSH    *node.Client
	// API and Host may be called by any step that comes after Networked.
	API  func() (*API, error)
	Host func() dockerd.Host
	// Networked is done when the node has its binaries and its secrets, and flannel runs on it.
	Networked *engine.Step
}

// Record keeps the ID of the cluster's swarm, which is empty until there is one.
type Record interface {
	SwarmID() (string, error)
	SaveSwarmID(id string) error
}

// Builder adds the steps that make a swarm to a graph.
type Builder struct {
	Graph   *engine.Graph
	Cluster *spec.Cluster
	// Machines has the managers first.
	Machines []Machine
	// OtherManagers get no steps. They are asked only if none of the machines manages the swarm.
	OtherManagers []Machine
	Record        Record
	// Logins holds those of the cluster's registries, by host.
	Logins map[string]state.RegistryLogin
	// EndpointAPI connects directly to the cluster's API endpoint.
	EndpointAPI func() (*API, error)
}

// Swarm holds the steps of the cluster phase.
type Swarm struct {
	Builder
	// manager is the step that finds a working manager.
	manager engine.Out[Machine]
	// Ready holds, for each node, the step that finds its node's ID once it is ready.
	Ready []engine.Out[string]
}

// Build adds the steps of the cluster phase.
func (b Builder) Build() Swarm {
	var running []*engine.Step
	for _, m := range b.Machines {
		docker := b.nodeStep(m, "docker", "Docker", engine.Sequence(m.SSH.Units.Running(dockerd.Services()...), m.gateway))
		running = append(running, docker.Reaches(state.DockerStarted).After(m.Networked))
	}
	s := Swarm{Builder: b, manager: b.form(running[:len(b.managers())])}
	var earlier []*engine.Step
	for i, m := range b.Machines {
		ready := s.ready(m)
		ready.Step.After(s.join(m).After(running[i]).After(earlier...))
		s.Ready = append(s.Ready, ready)
		if m.ControlPlane {
			// Raft adds one member at a time, and has no quorum until the second member answers.
			earlier = []*engine.Step{ready.Step}
		}
	}
	return s
}

func (b Builder) nodeStep(m Machine, kind, title string, check engine.Check) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: kind + "/" + m.Name, Title: title, Phase: PhaseCluster, Node: m.Name, Check: check,
		Fix: "See `kcl logs " + m.Name + " -u docker`, then run the same command again.",
	})
}

// connectManager makes a step wait for the swarm, and returns a function that connects to a manager.
func (s Swarm) connectManager(step *engine.Step) func() (*API, error) {
	manager := engine.Input(step, s.manager)
	return func() (*API, error) { return manager().API() }
}

// call sends one request to the node's Docker API.
func (m Machine) call(ctx context.Context, method, path string, body, reply any) error {
	api, err := m.API()
	if err != nil {
		return err
	}
	return api.call(ctx, method, path, body, reply)
}

// nicMTU returns the MTU of the node's own network, which dockerd-start has recorded.
func (m Machine) nicMTU(ctx context.Context) (string, error) {
	out, err := m.SSH.Run(ctx, "cat", "/run/docker-nic-mtu")
	return strings.TrimSpace(out), err
}

// gateway creates the gateway bridge before Docker does, because Docker would give it an MTU of 1500.
func (m Machine) gateway(ctx context.Context) (engine.Verdict, error) {
	if err := m.call(ctx, http.MethodGet, "/networks/"+gatewayBridge, nil, nil); !errors.Is(err, errNotFound) {
		return engine.Done(""), err
	}
	return engine.Change("create "+gatewayBridge, func(ctx context.Context) error {
		mtu, err := m.nicMTU(ctx)
		if err != nil {
			return err
		}
		return m.call(ctx, http.MethodPost, "/networks/create", object{"Name": gatewayBridge, "Driver": "bridge", "CheckDuplicate": true, "Options": object{
			"com.docker.network.bridge.name":                 gatewayBridge,
			"com.docker.network.bridge.enable_icc":           "false",
			"com.docker.network.bridge.enable_ip_masquerade": "true",
			mtuOption: mtu,
		}}, nil)
	}), nil
}

func (s Swarm) ready(m Machine) engine.Out[string] {
	step := s.nodeStep(m, "ready", "Node Ready", nil)
	connectManager := s.connectManager(step)
	return engine.Output(step, func(ctx context.Context) (string, engine.Verdict, error) {
		v, err := observe(ctx, m, connectManager)
		if err != nil {
			return "", engine.Verdict{}, err
		}
		n, listed := v.listing()
		if !listed {
			return "", engine.Wait("the managers to list the node"), nil
		}
		if status := n.status(); !status.Ready {
			return "", engine.Wait("the node to be ready (%s)", status.Reason), nil
		}
		return n.ID, m.label(v.manager, n), nil
	})
}
