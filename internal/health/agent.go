package health

import (
	"cmp"
	"fmt"
	"time"
)

// Agent is the name of the condition of the agent that autoscales and repairs a cluster.
const Agent = "agent"

// AgentReport is what the leading agent says of itself.
type AgentReport struct {
	// Leader is the name of its node.
	Leader  string `json:"leader"`
	Version string `json:"version"`
	// Activity describes the operation that it is running.
	Activity string `json:"activity,omitempty"`
	// Problem says why it can do nothing, and Fix what a person can do about that.
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
	// HeldBy repeats AgentStatus.PausedBy once the agent has seen that, and runs no operation.
	HeldBy string `json:"heldBy,omitempty"`
	// Events are the latest, oldest first.
	Events []AgentEvent `json:"events,omitempty"`
	// Repairs holds the times at which the last hour's repairs began, so that the limit outlives a change of leader.
	Repairs []time.Time `json:"repairs,omitempty"`
	// LocalData holds, by name, what each worker that is down held when it went down. Kubernetes soon evicts the pods that show it.
	LocalData map[string]string `json:"localData,omitempty"`
}

// AgentEvent is one thing that the agent has done, or has declined to do.
type AgentEvent struct {
	Time time.Time `json:"time"`
	// Reason is one word, as in a Kubernetes Event.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Node is empty for an event that concerns no single node.
	Node    string `json:"node,omitempty"`
	Warning bool   `json:"warning,omitempty"`
}

// AgentStatus is what was seen of a cluster's agent.
type AgentStatus struct {
	AgentReport
	// Leading is true if the agent that wrote the report holds the Lease.
	Leading bool `json:"leading"`
	// PausedBy says who has paused the agent, and when.
	PausedBy string `json:"pausedBy,omitempty"`
	// Err says why the agent's objects could not be read.
	Err error `json:"-"`
}

// Condition says whether the agent can do its work. An agent that was paused on purpose is healthy.
func (a AgentStatus) Condition() Condition {
	switch {
	case a.Err != nil:
		return unknown("the agent", a.Err)
	case !a.Leading:
		return failing("no agent is running, so nothing is autoscaled or repaired").
			withFix("See `kcl logs --all -u kcl-agent`. `kcl apply` installs, updates and starts the agent.")
	case a.Problem != "":
		return failing("the agent on %s cannot work: %s", a.Leader, a.Problem).withFix("%s", cmp.Or(a.Fix, AskDoctor))
	}
	return ok("%s", a)
}

func (a AgentStatus) String() string {
	switch {
	case a.Err != nil:
		return "unknown"
	case !a.Leading:
		return "not running"
	case a.Problem != "":
		return "cannot work, on " + a.Leader
	case a.PausedBy != "" && a.Activity == "":
		return fmt.Sprintf("paused by %s, on %s", a.PausedBy, a.Leader)
	}
	return cmp.Or(a.Activity, "idle") + ", on " + a.Leader
}
