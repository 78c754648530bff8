package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

type object = map[string]any

// managedKeysAnnotation holds a Node's managedKeys as JSON.
const managedKeysAnnotation = "kcl/marks"

// managedKeys names the labels and taints that a node has from the cluster file. kcl removes no others.
type managedKeys struct {
	Labels []string `json:"labels,omitempty"`
	// Taints holds key:effect, which identifies a taint on its node.
	Taints []string `json:"taints,omitempty"`
}

func managedKeysOf(c spec.Custom) managedKeys {
	m := managedKeys{Labels: slices.Sorted(maps.Keys(c.Labels))}
	for _, text := range c.Taints {
		m.Taints = append(m.Taints, taintID(parseTaint(text)))
	}
	slices.Sort(m.Taints)
	return m
}

func recordedKeys(n *corev1.Node, former spec.Custom) managedKeys {
	var m managedKeys
	if json.Unmarshal([]byte(n.Annotations[managedKeysAnnotation]), &m) != nil {
		return managedKeysOf(former)
	}
	return m
}

func (m managedKeys) String() string {
	text, _ := json.Marshal(m) // It holds only text.
	return string(text)
}

func parseTaint(text string) corev1.Taint {
	t := spec.ParseTaint(text)
	return corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
}

func taintID(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

// LabelsAndTaintsSet checks that a node's labels and taints match the cluster file, and that a control-plane node has
// its NoSchedule taint if, and only if, there are workers. former is Machine.Former.
func LabelsAndTaintsSet(cluster *spec.Cluster, n spec.Node, former spec.Custom) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		found, err := api.Node(ctx, n.Server)
		if err != nil || found == nil {
			return engine.Wait("the node to register"), err
		}
		had, has := recordedKeys(found, former), managedKeysOf(n.Custom)
		labels, labelEdits := relabel(found, n.Labels, had.Labels)
		wanted, own := n.Taints, had.Taints
		if role := spec.ControlPlaneRole + ":NoSchedule"; n.ControlPlane && !slices.Contains(has.Taints, role) {
			if own = append(slices.Clone(own), role); !kubeadm.HasNoWorkers(cluster) {
				wanted = append(slices.Clone(wanted), role)
			}
		}
		taints, taintEdits := retaint(found.Spec.Taints, wanted, own)
		edits := slices.Concat(labelEdits, taintEdits)
		if len(edits) == 0 {
			if had.String() == has.String() {
				return engine.Done(""), nil
			}
			edits = []string{"record which labels and taints come from the cluster file"}
		}
		metadata := object{"labels": labels, "annotations": object{managedKeysAnnotation: has.String()}}
		return engine.Change(strings.Join(edits, ", ")+" on "+n.Server, api.PatchNode(found, metadata, object{"taints": taints})), nil
	}
}

// relabel returns a merge patch of a node's labels, and a description of each edit.
func relabel(n *corev1.Node, wanted map[string]string, own []string) (patch object, edits []string) {
	patch = object{}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, has := n.Labels[key]; !has || value != wanted[key] {
			patch[key], edits = wanted[key], append(edits, "set the label "+key+"="+wanted[key])
		}
	}
	for _, key := range own {
		_, has := n.Labels[key]
		if _, stays := wanted[key]; has && !stays {
			patch[key], edits = nil, append(edits, "remove the label "+key)
		}
	}
	return patch, edits
}

// retaint returns all the taints that a node should have, and a description of each edit.
func retaint(have []corev1.Taint, wanted, own []string) (taints []corev1.Taint, edits []string) {
	for _, t := range have {
		stays := slices.ContainsFunc(wanted, func(text string) bool { return taintID(parseTaint(text)) == taintID(t) })
		if stays || !slices.Contains(own, taintID(t)) {
			taints = append(taints, t)
		} else {
			edits = append(edits, "remove the taint "+t.ToString())
		}
	}
	for _, text := range wanted {
		t := parseTaint(text)
		switch i := slices.IndexFunc(taints, func(other corev1.Taint) bool { return t.MatchTaint(&other) }); {
		case i < 0:
			taints = append(taints, t)
		case taints[i].Value != t.Value:
			taints[i] = t
		default:
			continue
		}
		edits = append(edits, "set the taint "+text)
	}
	return taints, edits
}
