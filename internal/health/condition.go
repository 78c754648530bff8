// Package health decides whether a cluster is healthy. Evaluate is a pure function from an Observation to a list of named
// conditions. Status, doctor, the dashboard, verify and repair all use it, so they cannot disagree.
package health

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/kcl/internal/failure"
)

// Status is the outcome of a condition.
type Status string

// The outcomes of a condition. Unknown means that it could not be observed, which does not count as healthy.
const (
	OK      Status = "ok"
	Failing Status = "failing"
	Unknown Status = "unknown"
)

// The names of the conditions. Server, Ready and the components have one condition for each node: see OnNode.
const (
	Cloud         = "cloud"
	Operation     = "operation"
	Server        = "server"
	Etcd          = "etcd"
	EtcdSpace     = "etcd-space"
	FlannelLeases = "flannel-leases"
	FlannelEtcd   = "flannel-etcd"
	API           = "api"
	Ready         = "ready"
	CoreDNS       = "coredns"
	KubeProxy     = "kube-proxy"
	Addons        = "addons"
	Verified      = "verified"

	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	SwarmManager      = "manager"
)

// AskDoctor is the fix of a condition that has no better one.
const AskDoctor = "Run `kcl doctor`, which looks for the cause."

// OnNode returns the name of one node's condition.
func OnNode(kind, node string) string { return kind + "/" + node }

// Condition is one thing that must hold in a healthy cluster.
type Condition struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason says what is wrong or, for a condition that holds, what was seen.
	Reason   string   `json:"reason,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
	Fix      string   `json:"fix,omitempty"`
	// Because names the root cause, if this condition is only a symptom of another.
	Because string `json:"because,omitempty"`
}

// Err returns nil if the condition holds, and otherwise an error with its reason, evidence and fix.
func (c Condition) Err() error {
	if c.Status == OK {
		return nil
	}
	return failure.New(failure.Failed, "%s", c.Reason).WithEvidence(c.Evidence).WithFix("%s", c.Fix)
}

func ok(format string, args ...any) Condition {
	return Condition{Status: OK, Reason: fmt.Sprintf(format, args...)}
}

func failing(format string, args ...any) Condition {
	return Condition{Status: Failing, Reason: fmt.Sprintf(format, args...)}
}

// fromError keeps the fix and the evidence that an error carries.
func fromError(status Status, err error) Condition {
	described := failure.Describe(err)
	return Condition{Status: status, Reason: err.Error(), Evidence: described.Evidence, Fix: cmp.Or(described.Fix, AskDoctor)}
}

func unknown(subject string, err error) Condition {
	return fromError(Unknown, fmt.Errorf("%s could not be checked: %w", subject, err))
}

func (c Condition) withFix(format string, args ...any) Condition {
	c.Fix = fmt.Sprintf(format, args...)
	return c
}

func (c Condition) withEvidence(lines ...string) Condition {
	c.Evidence = lines
	return c
}

// Conditions is the health of a cluster.
type Conditions []Condition

// Healthy reports whether every condition was observed, and holds.
func (all Conditions) Healthy() bool {
	return len(all) > 0 && !slices.ContainsFunc(all, func(c Condition) bool { return c.Status != OK })
}

// Failing reports whether a fault was observed, as opposed to something that could not be checked.
func (all Conditions) Failing() bool {
	return slices.ContainsFunc(all, func(c Condition) bool { return c.Status == Failing })
}

// Causes returns the conditions that do not hold and are not symptoms of others.
func (all Conditions) Causes() Conditions {
	return slices.DeleteFunc(slices.Clone(all), func(c Condition) bool { return c.Status == OK || c.Because != "" })
}

// Find returns the condition with that name, if it applies to the cluster.
func (all Conditions) Find(name string) (Condition, bool) {
	if i := slices.IndexFunc(all, func(c Condition) bool { return c.Name == name }); i >= 0 {
		return all[i], true
	}
	return Condition{}, false
}
