package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"example.com/kcl/internal/agent/autorepair"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeapi"
)

// examinedAtOnce bounds the requests of one look at the nodes, when many have just gone down.
const examinedAtOnce = 25

// rememberLocalData notes what each worker holds when it is first seen down, and keeps that until it is Ready again or gone.
func (l *leader) rememberLocalData(ctx context.Context, latest snapshot, nodes map[string]autorepair.Node) {
	before, now, examined := l.recorder.localData(), map[string]string{}, 0
	for _, m := range latest.store.Cluster().Nodes().Members {
		server := latest.store.Cluster().Name + "-" + m.Name
		if m.ControlPlane() || m.Stage != "" || nodes[server].Ready {
			continue
		}
		if held, known := before[m.Name]; known {
			now[m.Name] = held
		} else if examined++; examined <= examinedAtOnce {
			if data, err := latest.api.NodeData(ctx, server); err == nil {
				now[m.Name] = describeData(data, true)
			}
		}
	}
	l.recorder.edit(func(report *health.AgentReport) { report.LocalData = now })
}

// describeData names one piece of a node's local data. It is empty if there is none.
func describeData(data kubeapi.NodeData, countHostPaths bool) string {
	switch {
	case len(data.Volumes) > 0:
		return "the PersistentVolume " + data.Volumes[0].Name
	case countHostPaths && len(data.HostPaths) > 0:
		return "the hostPath " + data.HostPaths[0]
	}
	return ""
}

// checkNoLocalData refuses a node whose deletion would lose users' data. The pods of a node that is down could not hand theirs over, so hostPaths count there.
func (l *leader) checkNoLocalData(ctx context.Context, n inventory.Node, isDown bool) error {
	latest, _ := l.source.current()
	data, err := latest.api.NodeData(ctx, n.Server)
	held := describeData(data, isDown)
	if isDown {
		held = cmp.Or(held, l.recorder.localData()[n.Name])
	}
	for _, name := range slices.Sorted(maps.Keys(n.Record().Resources.Volumes)) {
		if !n.Record().Resources.Volumes[name].System {
			held = cmp.Or(held, "the volume "+name)
		}
	}
	if err != nil || held == "" {
		return err
	}
	return failure.Refuse("If that data may be lost, run `kcl replace "+n.Name+"`.", "it has local data, in %s", held)
}
