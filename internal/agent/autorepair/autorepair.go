// Package autorepair decides which worker to repair next, and says why it leaves the others alone. It changes nothing.
package autorepair

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/ops/repair"
	"example.com/kcl/internal/state"
)

const (
	// Annotation keeps the agent away from a Node, whatever its value.
	Annotation = "kcl/no-repair"

	// The pause before a node is tried again doubles with each try.
	firstPause, longestPause = 5 * time.Minute, 6 * time.Hour
)

// Node is what Kubernetes says of a node.
type Node struct {
	Ready bool
	// Hold says what a person has done to keep the agent away from it.
	Hold string
}

// NodeOf reads a Node.
func NodeOf(n *corev1.Node) Node {
	status := kubeapi.StatusOf(n)
	seen := Node{Ready: status.Ready}
	if _, annotated := n.Annotations[Annotation]; annotated {
		seen.Hold = "it has the annotation " + Annotation
	} else if n.Spec.Unschedulable && !status.Cordoned {
		seen.Hold = "it is cordoned"
	}
	return seen
}

// Decision is the outcome of one look at the nodes.
type Decision struct {
	// Repair is the worker to repair now, or nil.
	Repair *state.Member
	// Declined says, by node name, why a node that has been down for long enough is left alone. The empty name stands for all of them.
	Declined map[string]string
	// Down counts the nodes that are down, for however long.
	Down int
}

// Policy remembers since when each node is down. A new leader starts afresh, and so waits a whole grace period.
type Policy struct {
	outages map[string]*outage
	// holds keeps the last hold of each node, since the cloud controller deletes the Node of a server that is gone.
	holds map[string]string
}

type outage struct {
	since, nextTry time.Time
	pause          time.Duration
}

// Decide takes the cluster's Nodes by their names in Kubernetes, and the times at which the last hour's repairs began.
func (p *Policy) Decide(now time.Time, record state.Cluster, nodes map[string]Node, repairs []time.Time) Decision {
	members, settings := record.Nodes().Members, record.Spec.Agent
	p.observe(now, record, nodes)
	d := Decision{Declined: map[string]string{}, Down: len(p.outages)}
	var due []state.Member
	for _, m := range members {
		switch down := p.outages[m.Name]; {
		case down == nil || now.Sub(down.since) < settings.GracePeriod():
		case m.ControlPlane():
			d.Declined[m.Name] = "it is in the control plane, which only `kcl repair` repairs"
		case p.holds[m.Name] != "":
			d.Declined[m.Name] = p.holds[m.Name]
		case !now.Before(down.nextTry):
			due = append(due, m)
		}
	}
	switch limit := repair.DefaultMaxDown(len(members)); {
	case len(due) == 0:
	case d.Down > limit:
		d.Declined[""] = fmt.Sprintf("more than %d of the %d nodes are down, which points to a common cause; see `kcl doctor`", limit, len(members))
	case len(repairs) >= settings.RepairLimit():
		d.Declined[""] = fmt.Sprintf("the last hour has had as many repairs as agent.repairsPerHour allows (%d)", settings.RepairLimit())
	default:
		d.Repair = new(slices.MinFunc(due, func(a, b state.Member) int { return p.outages[a.Name].since.Compare(p.outages[b.Name].since) }))
	}
	return d
}

// observe counts only nodes in service. The others belong to an operation.
func (p *Policy) observe(now time.Time, record state.Cluster, nodes map[string]Node) {
	outages, holds := map[string]*outage{}, map[string]string{}
	for _, m := range record.Nodes().Members {
		n, listed := nodes[record.Name+"-"+m.Name]
		if holds[m.Name] = n.Hold; !listed {
			holds[m.Name] = p.holds[m.Name]
		}
		if m.Stage == "" && !n.Ready {
			outages[m.Name] = cmp.Or(p.outages[m.Name], &outage{since: now})
		}
	}
	maps.DeleteFunc(holds, func(_, hold string) bool { return hold == "" })
	p.outages, p.holds = outages, holds
}

// Restart gives every node a whole grace period again, as after a pause for maintenance.
func (p *Policy) Restart() { p.outages = nil }

// Tried notes that a repair of the node has ended or was refused. If it stays down, it gets the next one after a pause.
func (p *Policy) Tried(now time.Time, name string) {
	if down := p.outages[name]; down != nil {
		down.pause = min(max(2*down.pause, firstPause), longestPause)
		down.nextTry = now.Add(down.pause)
	}
}
