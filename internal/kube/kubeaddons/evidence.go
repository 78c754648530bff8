package kubeaddons

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/kube/kubeapi"
)

const (
	shownEvents   = 8
	shownLogLines = 15
	// logTimeout keeps a kubelet that does not answer from using up a step's last seconds.
	logTimeout = 3 * time.Second
)

// evidence fetches the events and logs that explain why a pod does not start.
type evidence struct{ core kubeapi.Core }

// ofWorkload returns the evidence of a pod that is not ready, or else of any pod. With no pods, it returns the workload's events.
func (e evidence) ofWorkload(ctx context.Context, w workload) []string {
	if i := slices.IndexFunc(w.pods, func(p corev1.Pod) bool { return kubeapi.PodWaitReason(p) != "" }); i >= 0 {
		return e.ofPod(ctx, w.pods[i])
	}
	if len(w.pods) > 0 {
		return e.ofPod(ctx, w.pods[0])
	}
	return e.events(ctx, w.name, w.uid)
}

// ofPod returns a pod's events, and the log of each container that is not ready. For a ready pod, it returns the logs of all.
func (e evidence) ofPod(ctx context.Context, pod corev1.Pod) []string {
	lines := e.events(ctx, "pod "+pod.Name, pod.UID)
	for _, c := range pod.Status.ContainerStatuses {
		if !c.Ready || kubeapi.PodWaitReason(pod) == "" {
			lines = append(lines, e.log(ctx, pod, c)...)
		}
	}
	return lines
}

func (e evidence) events(ctx context.Context, of string, uid types.UID) []string {
	if uid == "" {
		return nil
	}
	list, err := e.core.Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(uid)})
	if err != nil {
		return []string{fmt.Sprintf("The events of %s cannot be fetched: %v", of, kubeapi.Classify(err))}
	}
	when := func(event corev1.Event) time.Time { return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time) }
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return when(a).Compare(when(b)) })
	lines := []string{"Events of " + of + ":"}
	for _, event := range list.Items[max(0, len(list.Items)-shownEvents):] {
		lines = append(lines, "  "+event.Reason+": "+event.Message)
	}
	return lines
}

func (e evidence) log(ctx context.Context, pod corev1.Pod, c corev1.ContainerStatus) []string {
	of, last := "Log of "+c.Name+" ("+c.Image+")", c.LastTerminationState.Terminated
	if c.State.Waiting != nil && last == nil {
		return []string{of + ": none, as it has never started"}
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{Container: c.Name, TailLines: new(int64(shownLogLines)), LimitBytes: new(int64(16 << 10))}
	data, err := e.core.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	text := string(data)
	if err != nil || text == "" {
		if last = cmp.Or(c.State.Terminated, last); last != nil {
			text = last.Message
		} else if err != nil {
			return []string{fmt.Sprintf("%s cannot be fetched: %v", of, kubeapi.Classify(err))}
		}
	}
	lines := []string{of + ":"}
	for line := range strings.Lines(text) {
		lines = append(lines, "  "+strings.TrimRight(line, "\r\n"))
	}
	return lines
}
