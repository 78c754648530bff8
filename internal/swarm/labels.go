package swarm

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"example.com/kcl/internal/engine"
)

// ownLabels is the label that lists those from the cluster file, which are the only ones that kcl takes off.
const ownLabels = "kcl.labels"

// label makes a node's labels follow the file, and leaves alone those that others have set.
func (m Machine) label(manager *API, n swarmNode) engine.Verdict {
	var own []string
	recorded := json.Unmarshal([]byte(n.Spec.Labels[ownLabels]), &own) == nil
	if !recorded {
		own = slices.Sorted(maps.Keys(m.Former.Labels))
	}
	wanted := n.labels()
	maps.DeleteFunc(wanted, func(key, _ string) bool { return slices.Contains(own, key) })
	maps.Copy(wanted, m.Labels)
	wanted[poolLabel] = m.Pool
	if keys := slices.Sorted(maps.Keys(m.Labels)); recorded || !slices.Equal(keys, own) {
		list, _ := json.Marshal(append([]string{}, keys...)) // It holds only text.
		wanted[ownLabels] = string(list)
	}
	if maps.Equal(wanted, n.Spec.Labels) {
		return engine.Done(n.status().Version)
	}
	n.Spec.Labels = wanted
	return engine.Change("label the node", func(ctx context.Context) error { return manager.update(ctx, n) })
}

// labels returns a copy that may be written to.
func (n swarmNode) labels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, n.Spec.Labels)
	return labels
}
