package kubeapi

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/health"
)

type object = map[string]any

// Node returns nil if the node has not registered.
func (a *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	found, err := a.Core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, Classify(err)
}

// StatusOf reads a Node's status.
func StatusOf(n *corev1.Node) health.NodeState {
	status := health.NodeState{Reason: "it has not reported yet", Version: n.Status.NodeInfo.KubeletVersion, BootID: n.Status.NodeInfo.BootID}
	status.Cordoned, status.Unschedulable = n.Annotations[cordonedByKcl] != "", n.Spec.Unschedulable
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status.Ready, status.Reason = condition.Status == corev1.ConditionTrue, condition.Message
		}
	}
	return status
}

// Nodes returns the status of every node, by name.
func (a *Client) Nodes(ctx context.Context) (map[string]health.NodeState, error) {
	list, err := a.Core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, Classify(err)
	}
	nodes := map[string]health.NodeState{}
	for i := range list.Items {
		nodes[list.Items[i].Name] = StatusOf(&list.Items[i])
	}
	return nodes, nil
}

// PatchNode returns a change that patches a Node, but only if the Node is still as it was read.
func (a *Client) PatchNode(n *corev1.Node, metadata, nodeSpec object) func(context.Context) error {
	return func(ctx context.Context) error {
		metadata["resourceVersion"] = n.ResourceVersion
		patch, err := json.Marshal(object{"metadata": metadata, "spec": nodeSpec})
		if err == nil {
			_, err = a.Core.Nodes().Patch(ctx, n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return ClassifyWrite(err)
	}
}

// DeleteNode returns a change that deletes this very Node, and not a later one of the same name.
func (a *Client) DeleteNode(n *corev1.Node) func(context.Context) error {
	return func(ctx context.Context) error {
		return ClassifyWrite(a.Core.Nodes().Delete(ctx, n.Name, *metav1.NewPreconditionDeleteOptions(string(n.UID))))
	}
}

// NodeRemoved checks that the cluster has no Node of that name.
func (a *Client) NodeRemoved(ctx context.Context, name string) (engine.Verdict, error) {
	n, err := a.Node(ctx, name)
	switch {
	case err != nil || n == nil:
		return engine.Done("removed"), err
	case n.DeletionTimestamp != nil:
		return engine.Wait("the Node to be deleted (its finalizers: %s)", strings.Join(n.Finalizers, ", ")), nil
	}
	return engine.Change("remove the Node "+name, a.DeleteNode(n)), nil
}

// NodesPruned checks that the cluster has no Node for whose name unwanted returns true.
func (a *Client) NodesPruned(ctx context.Context, unwanted func(name string) bool) (engine.Verdict, error) {
	nodes, err := a.Nodes(ctx)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if unwanted(name) {
			names = append(names, name)
		}
	}
	if err != nil || len(names) == 0 {
		return engine.Done(""), err
	}
	return engine.Change("remove the Nodes of servers that are gone: "+strings.Join(names, ", "), func(ctx context.Context) error {
		for _, name := range names {
			if err := ClassifyWrite(a.Core.Nodes().Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
				return err
			}
		}
		return nil
	}), nil
}
