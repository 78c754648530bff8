package fakecluster

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// scheduler places the replicas of Kubernetes' Deployments, and of Swarm's replicated services.
type scheduler struct {
	pods   []pod
	serial int
}

type pod struct {
	owner, name string
	// node is empty while the pod is pending.
	node string
	// endsAt is set once the pod has been told to stop.
	endsAt time.Time
}

func (p pod) stopping() bool { return !p.endsAt.IsZero() }

// reconcile keeps each owner's number of replicas, on the emptiest of its candidates. It takes pods off the nodes that are lost.
func (s *scheduler) reconcile(replicas map[string]int, candidates func(owner string) []string, lost func(node string) bool) {
	s.pods = slices.DeleteFunc(s.pods, func(p pod) bool {
		return replicas[p.owner] == 0 || p.stopping() && !time.Now().Before(p.endsAt) || p.node != "" && lost(p.node)
	})
	for _, owner := range slices.Sorted(maps.Keys(replicas)) {
		for s.count(func(p pod) bool { return p.owner == owner && !p.stopping() }) < replicas[owner] {
			s.serial++
			s.pods = append(s.pods, pod{owner: owner, name: fmt.Sprint("pod-", s.serial)})
		}
	}
	for i, pending := range s.pods {
		if pending.node != "" {
			continue
		}
		load := func(node string) int {
			return s.count(func(p pod) bool { return p.node == node && p.owner == pending.owner })
		}
		if nodes := candidates(pending.owner); len(nodes) > 0 {
			s.pods[i].node = slices.MinFunc(nodes, func(a, b string) int { return load(a) - load(b) })
		}
	}
}

func (s *scheduler) count(match func(pod) bool) (n int) {
	for _, p := range s.pods {
		if match(p) {
			n++
		}
	}
	return n
}

// on counts the pods that still run on a node.
func (s *scheduler) on(node string) int {
	return s.count(func(p pod) bool { return p.node == node && (!p.stopping() || time.Now().Before(p.endsAt)) })
}

func (s *scheduler) stop(after time.Duration, match func(pod) bool) {
	for i, p := range s.pods {
		if match(p) && !p.stopping() {
			s.pods[i].endsAt = time.Now().Add(after)
		}
	}
}

// isLost is true of a node that is down, and not just restarting. Real orchestrators take some time to decide that.
func isLost(nodes []Node, name string) bool {
	i := slices.IndexFunc(nodes, func(n Node) bool { return n.Name == name })
	return i < 0 || nodes[i].Server == nil || !nodes[i].Server.Up() && !nodes[i].Server.Restarting()
}
