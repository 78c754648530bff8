package kubeagent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	// Name is that of the agent's Lease and ConfigMap in kube-system, and the source of its Events.
	Name = "kcl-agent"
	// LeaderLabel is on the leader's Node. The Cluster Autoscaler runs there, and reaches the agent over loopback.
	LeaderLabel = "kcl/agent-leader"

	reportKey, pausedKey = "report", "paused"
	// silentAfter is far longer than the Lease lasts, since it is measured by another machine's clock.
	silentAfter = 2 * time.Minute
)

// ReadStatus reads the agent's report, and whether it is running and paused.
func ReadStatus(ctx context.Context, api *kubeapi.Client, now time.Time) (health.AgentStatus, error) {
	status, err := ReadConfigMap(ctx, api)
	if err != nil {
		return status, err
	}
	lease, err := api.Coordination.Leases(metav1.NamespaceSystem).Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return status, nil
	} else if err != nil {
		return status, kubeapi.Classify(err)
	}
	holder, renewed := lease.Spec.HolderIdentity, lease.Spec.RenewTime
	status.Leading = holder != nil && renewed != nil && status.Leader != "" && *holder == status.Leader && now.Sub(renewed.Time) < silentAfter
	return status, nil
}

// ReadConfigMap is ReadStatus without the Lease.
func ReadConfigMap(ctx context.Context, api *kubeapi.Client) (status health.AgentStatus, err error) {
	found, err := api.Core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return status, nil
	} else if err != nil {
		return status, kubeapi.Classify(err)
	}
	// The leader overwrites a report that is missing or damaged.
	_ = json.Unmarshal([]byte(found.Data[reportKey]), &status.AgentReport)
	status.PausedBy = found.Data[pausedKey]
	return status, nil
}

// WriteReport replaces the agent's report.
func WriteReport(ctx context.Context, api *kubeapi.Client, report health.AgentReport) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return setKey(ctx, api, reportKey, string(text))
}

// SetPaused pauses the agent, with a text that says who did so and when. An empty text resumes it.
func SetPaused(ctx context.Context, api *kubeapi.Client, by string) error {
	return setKey(ctx, api, pausedKey, by)
}

// setKey leaves the ConfigMap's other key alone, since a person and the leader may write at the same time.
func setKey(ctx context.Context, api *kubeapi.Client, key, value string) error {
	configMaps, data := api.Core.ConfigMaps(metav1.NamespaceSystem), map[string]string{key: value}
	patch, err := json.Marshal(map[string]any{"data": data})
	if err != nil {
		return err
	}
	if _, err = configMaps.Patch(ctx, Name, types.MergePatchType, patch, metav1.PatchOptions{}); apierrors.IsNotFound(err) {
		_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Name}, Data: data}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		_, err = configMaps.Patch(ctx, Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return kubeapi.Classify(err)
}

// RecordEvent creates a Kubernetes Event about the Node of that name or, if the name is empty, about the agent's Lease.
func RecordEvent(ctx context.Context, api *kubeapi.Client, e health.AgentEvent, nodeName, id string) error {
	subject := corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: metav1.NamespaceSystem, Name: Name}
	namespace, kind := metav1.NamespaceSystem, corev1.EventTypeNormal
	if nodeName != "" {
		// kubectl finds the Events of a Node in this namespace, and by its name in place of its UID.
		namespace, subject = metav1.NamespaceDefault, corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: nodeName, UID: types.UID(nodeName)}
	}
	if e.Warning {
		kind = corev1.EventTypeWarning
	}
	_, err := api.Core.Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%s", Name, id)}, InvolvedObject: subject, Source: corev1.EventSource{Component: Name},
		Type: kind, Reason: e.Reason, Message: e.Message, Count: 1, FirstTimestamp: metav1.NewTime(e.Time), LastTimestamp: metav1.NewTime(e.Time),
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return kubeapi.Classify(err)
}

func labelledNodes(ctx context.Context, api *kubeapi.Client) ([]corev1.Node, error) {
	list, err := api.Core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: LeaderLabel + "=true"})
	if err != nil {
		return nil, kubeapi.Classify(err)
	}
	return list.Items, nil
}

// MoveLabel puts LeaderLabel on the named Node, and takes it off every other. With an empty name, no Node keeps it.
func MoveLabel(ctx context.Context, api *kubeapi.Client, to string) error {
	labelled, err := labelledNodes(ctx, api)
	set := func(name, value string) {
		if err == nil {
			patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, LeaderLabel, value)
			_, err = api.Core.Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
			err = kubeapi.ClassifyWrite(err)
		}
	}
	if to != "" && !slices.ContainsFunc(labelled, func(n corev1.Node) bool { return n.Name == to }) {
		set(to, `"true"`)
	}
	for _, n := range labelled {
		if n.Name != to {
			set(n.Name, "null")
		}
	}
	return err
}

// SomeNodeLabelled checks that a Ready Node has LeaderLabel, so that the Cluster Autoscaler is seen to start before any agent leads.
func SomeNodeLabelled(fallback string) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		labelled, err := labelledNodes(ctx, api)
		if err != nil || slices.ContainsFunc(labelled, func(n corev1.Node) bool { return n.Name == fallback || kubeapi.StatusOf(&n).Ready }) {
			return engine.Done(""), err
		}
		return engine.Change("label "+fallback+" for the Cluster Autoscaler", func(ctx context.Context) error { return MoveLabel(ctx, api, fallback) }), nil
	}
}

// ObjectsRemoved checks that nothing is left in the cluster of an agent that has been uninstalled.
func ObjectsRemoved(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	configMap := kubeapi.ConfigMap.InSystem(Name)
	if found, err := api.Objects.Exist(ctx, configMap); err != nil || !found {
		return engine.Done(""), err
	}
	return engine.Change("delete the agent's objects", func(ctx context.Context) error {
		err := cmp.Or(MoveLabel(ctx, api, ""), kubeapi.ClassifyWrite(api.Coordination.Leases(metav1.NamespaceSystem).Delete(ctx, Name, metav1.DeleteOptions{})))
		if err != nil {
			return err
		}
		return api.Objects.Delete(ctx, configMap, metav1.DeleteOptions{})
	}), nil
}
