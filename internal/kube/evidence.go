package kube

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
)

const (
	shownEvents   = 8
	shownLogLines = 15
	// logTimeout keeps a kubelet that does not answer from using up a step's last seconds.
	logTimeout = 3 * time.Second
)

// workloadEvidence is that of the pod that is awaited or, with none, of the workload and any pod.
func (a *API) workloadEvidence(ctx context.Context, w workload) []string {
	if i := slices.IndexFunc(w.pods, func(p corev1.Pod) bool { return awaited(p) != "" }); i >= 0 {
		return a.podEvidence(ctx, w.pods[i])
	}
	if len(w.pods) > 0 {
		return a.podEvidence(ctx, w.pods[0])
	}
	return a.events(ctx, w.name, w.uid)
}

// podEvidence is a pod's events, and the log of each container that is not ready, or of all if the pod is.
func (a *API) podEvidence(ctx context.Context, pod corev1.Pod) []string {
	lines := a.events(ctx, "pod "+pod.Name, pod.UID)
	for _, c := range pod.Status.ContainerStatuses {
		if !c.Ready || awaited(pod) == "" {
			lines = append(lines, a.log(ctx, pod, c)...)
		}
	}
	return lines
}

func (a *API) events(ctx context.Context, of string, uid types.UID) []string {
	if uid == "" {
		return nil
	}
	list, err := a.CoreV1().Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(uid)})
	if err != nil {
		return []string{fmt.Sprintf("The events of %s cannot be had: %v", of, classify(err))}
	}
	when := func(e corev1.Event) time.Time { return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time) }
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return when(a).Compare(when(b)) })
	lines := []string{"Events of " + of + ":"}
	for _, e := range list.Items[max(0, len(list.Items)-shownEvents):] {
		lines = append(lines, "  "+e.Reason+": "+e.Message)
	}
	return lines
}

func (a *API) log(ctx context.Context, pod corev1.Pod, c corev1.ContainerStatus) []string {
	of, last := "Log of "+c.Name+" ("+c.Image+")", c.LastTerminationState.Terminated
	if c.State.Waiting != nil && last == nil {
		return []string{of + ": none, as it has never started"}
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{Container: c.Name, TailLines: new(int64(shownLogLines)), LimitBytes: new(int64(16 << 10))}
	data, err := a.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	text := string(data)
	if err != nil || text == "" {
		if last = cmp.Or(c.State.Terminated, last); last != nil {
			text = last.Message
		} else if err != nil {
			return []string{fmt.Sprintf("%s cannot be had: %v", of, classify(err))}
		}
	}
	lines := []string{of + ":"}
	for line := range strings.Lines(text) {
		lines = append(lines, "  "+strings.TrimRight(line, "\r\n"))
	}
	return lines
}
