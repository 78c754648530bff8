package logs

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/spec"
)

// source is one log of one node: that of a static pod, or else the one that the request asks for.
type source struct {
	node  inventory.Node
	pod   string
	query node.Query
}

func staticPods(n inventory.Node) (names []string) {
	for _, component := range kubeadm.Components() {
		if !n.Cluster.Swarm() {
			names = append(names, component.Name)
		}
	}
	return names
}

// sourcesOf separates the static pods among the request's units, which log to files, from the systemd units.
func sourcesOf(targets []inventory.Node, req Request) (sources []source, err error) {
	isPod := func(name string) bool { return slices.Contains(staticPods(targets[0]), name) }
	query := req.Query
	query.Units = slices.DeleteFunc(slices.Clone(query.Units), isPod)
	pods := slices.DeleteFunc(slices.Clone(req.Query.Units), func(name string) bool { return !isPod(name) })
	switch {
	case len(pods) > 0 && query.Priority != "":
		return nil, failure.New(failure.BadInput, "%s is a static pod, whose log has no priorities", pods[0]).WithFix("Leave out --priority.")
	case len(pods) > 0 && !slices.ContainsFunc(targets, func(n inventory.Node) bool { return n.ControlPlane }):
		return nil, failure.New(failure.BadInput, "%s runs only on control-plane nodes", pods[0]).
			WithFix("Run `kcl logs %s -u %s`.", targets[0].ControlPlaneNodes[0].Name, pods[0])
	}
	for _, n := range targets {
		if len(pods) == 0 || len(query.Units) > 0 {
			sources = append(sources, source{node: n, query: query})
		}
		for _, pod := range pods {
			if n.ControlPlane {
				sources = append(sources, source{node: n, pod: pod, query: query})
			}
		}
	}
	return sources, nil
}

// checkUnits returns an error for a unit of which no line was read, and which the nodes do not know. It asks one node of each pool.
func (r *reader) checkUnits(ctx context.Context, targets []inventory.Node) error {
	known := slices.Concat(staticPods(targets[0]), slices.Collect(maps.Keys(r.seen)))
	byPool := func(a, b inventory.Node) int { return strings.Compare(a.Pool, b.Pool) }
	isUnknown := func(unit string) bool { return !isAmong(unit, known) }
	for _, n := range slices.CompactFunc(slices.SortedStableFunc(slices.Values(targets), byPool), func(a, b inventory.Node) bool { return a.Pool == b.Pool }) {
		if !slices.ContainsFunc(r.req.Query.Units, isUnknown) {
			return nil
		}
		names, err := parallel.Within(ctx, observe.Timeout, r.cluster.Clients.SSH(n.Name).Journal.UnitNames)
		if err != nil {
			return nil //nolint:nilerr // Reading the log reports a node that does not answer.
		}
		known = append(known, names...)
	}
	if i := slices.IndexFunc(r.req.Query.Units, isUnknown); i >= 0 {
		return unknownUnit(r.req.Query.Units[i], known, targets[0].Name)
	}
	return nil
}

// isAmong follows journalctl, which adds .service to a name and takes patterns.
func isAmong(unit string, known []string) bool {
	template := regexp.MustCompile(`@.*`).ReplaceAllString(unit, "@.service")
	return strings.ContainsAny(unit, "*?[") || slices.ContainsFunc(known, func(name string) bool { return name == unit || name == unit+".service" || name == template })
}

func unknownUnit(unit string, known []string, nodeName string) error {
	var services []string
	for _, name := range known {
		services = append(services, strings.TrimSuffix(name, ".service"))
	}
	err := failure.New(failure.BadInput, "there is no unit %q", unit)
	if closest := spec.Closest(strings.TrimSuffix(unit, ".service"), services); closest != "" {
		return err.WithFix("Did you mean %q?", closest)
	}
	return err.WithFix("`kcl ssh %s -- systemctl list-units` lists the units. For the log of a pod, use `kubectl logs`.", nodeName)
}
