package health

import "time"

// Observation is what was seen of a cluster at one moment. An error field says why a question had no answer.
type Observation struct {
	Name, ID string
	// Orchestrator is "Kubernetes" or "Docker".
	Orchestrator string
	// Created is true once a create has finished, and Tested if the pod, Service and DNS test has passed on the current servers.
	Created, Tested bool
	// Running is the operation that holds the cluster's lock, if there is one.
	Running *Run
	// Unfinished describes work that an operation began and has not finished. Restoring is true if that is a restore.
	Unfinished error
	Restoring  bool

	// Cloud names the cloud, project and region.
	Cloud    string
	CloudErr error
	// Gone is true if the cloud no longer has any resource of the cluster.
	Gone bool
	// Stopped is true if `kcl stop` has stopped the cluster.
	Stopped bool

	Nodes  []Node
	APIErr error
	// Etcd is nil for a cluster that runs no etcd of its own.
	Etcd *EtcdCluster
	// Leased lists the nodes that have a flannel lease.
	Leased    []string
	LeasesErr error
	// Workloads is nil for Swarm.
	Workloads *Workloads
	// Agent is nil for a cluster that has none.
	Agent *AgentStatus
}

// Run is an operation that is in progress.
type Run struct {
	Operation string `json:"operation,omitempty"`
	// Holder is user@host. It is empty for a process on this machine that holds no lock in the cloud, such as a first create.
	Holder string `json:"holder,omitempty"`
}

func (r Run) String() string {
	if r.Holder == "" {
		return "another kcl on this machine is changing the cluster"
	}
	return r.Holder + " is running `kcl " + r.Operation + "`"
}

// Advice replaces other advice while the operation runs, since no other command could take the lock.
func (r Run) Advice() string { return "Wait, and then check again: " + r.String() + "." }

// Probe is the result of a check that is made on a node, over SSH.
type Probe struct {
	// Unreachable says why the check could not be made, and Err why it failed.
	Unreachable, Err error
}

// ServerUnknown is the status of a server when Nova could not be asked.
const ServerUnknown = "unknown"

// Node is what was seen of one node.
type Node struct {
	// Name is kcl's name for the node. Server is its name in Nova and in the orchestrator.
	Name, Server            string
	ControlPlane, BareMetal bool
	// Changing is true while an operation adds, updates or removes the node.
	Changing bool

	ServerID string
	// ServerStatus is Nova's status, ServerUnknown, or empty if Nova does not list the server.
	ServerStatus string
	// ServerErr says why a server that is not listed cannot simply be created again.
	ServerErr error

	Registered, Ready, Unschedulable bool
	NotReadyReason, Version          string
	// UnregisteredFix and NotReadyFix are the orchestrator's advice.
	UnregisteredFix, NotReadyFix string

	// Components holds a probe of each control-plane component, by the name of its condition.
	Components map[string]Probe
	// ReachesEtcd is nil for a node from which no connection to etcd was tried.
	ReachesEtcd *Probe
}

// EtcdCluster is what was seen of etcd.
type EtcdCluster struct {
	// Unreachable says why no control-plane node could be reached.
	Unreachable error
	// QuorumErr says why a linearizable read failed. ID comes from that read, and RecordedID from the state.
	QuorumErr      error
	ID, RecordedID string
	Members        []EtcdMember
}

// EtcdMember is what one etcd member reported.
type EtcdMember struct {
	Node string
	// Err says why the member did not answer, or what it reports other than the NOSPACE alarm.
	Err     error
	Leader  bool
	Version string
	NoSpace bool
	// Bytes is the size of the database file. Quota is 0 if this release of etcd does not report it.
	Bytes, Quota int64
	// Latency is how long the member took to answer kcl, the way through SSH included.
	Latency time.Duration
}

// Workloads are the pods that a Kubernetes cluster needs.
type Workloads struct {
	CoreDNS, KubeProxy Workload
	// Addons is nil for a cluster without add-ons.
	Addons *Workload
}

// Workload is what was seen of a Deployment or a DaemonSet, or of several.
type Workload struct {
	Err error
	// Defect describes an object that is missing or scaled to 0. No fault of a node explains that.
	Defect string
	// Waiting says what a pod that is not ready waits for.
	Waiting string
	// ReadyOn lists the server of each ready pod. It may be left empty if Everywhere is set: every node has a ready pod.
	ReadyOn    []string
	Everywhere bool
}

// RecoveryTime is how long a cluster may stay unhealthy after a fault was fixed.
// The kubelet waits up to five minutes before it restarts a container that has been crashing.
const RecoveryTime = 6 * time.Minute

// NodeState is a node as its orchestrator lists it.
type NodeState struct {
	Ready bool
	// Reason says why the node is not ready.
	Reason  string
	Version string
	// BootID identifies the boot in which the node last reported. Swarm does not say.
	BootID string
	// Cordoned is set if kcl has cordoned the node. A cordon by somebody else does not count.
	Cordoned bool
	// Unschedulable is set if anybody has cordoned the node.
	Unschedulable bool
}
