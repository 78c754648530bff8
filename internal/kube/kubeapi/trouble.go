package kubeapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pageSize = 500
	// maxWarnings is the number of Events that a Trouble holds.
	maxWarnings = 200
)

// Trouble is what is wrong with a cluster's workloads.
type Trouble struct {
	// Pods counts all pods that have not succeeded.
	Pods      int
	Unhealthy []UnhealthyPod
	// Warnings are Events of that type, the newest first.
	Warnings []Warning
}

// UnhealthyPod is a pod that is not ready, and has not succeeded.
type UnhealthyPod struct {
	// Name is NAMESPACE/NAME. Node is empty until the pod is scheduled.
	Name, Node string
	// Status is one word, such as CrashLoopBackOff, and Message explains it.
	Status, Message string
	Restarts        int
	Created         time.Time
}

// Warning is an Event.
type Warning struct {
	Last                    time.Time
	Object, Reason, Message string
	Count                   int
}

// Trouble lists the pods and the warning Events of every namespace.
func (a *Client) Trouble(ctx context.Context) (t Trouble, err error) {
	for options := (metav1.ListOptions{Limit: pageSize, FieldSelector: "status.phase!=Succeeded"}); ; {
		page, err := a.Core.Pods(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return t, Classify(err)
		}
		for _, pod := range page.Items {
			if t.Pods++; PodWaitReason(pod) != "" {
				t.Unhealthy = append(t.Unhealthy, describeUnhealthy(pod))
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	t.Warnings, err = a.warnings(ctx)
	return t, err
}

func (a *Client) warnings(ctx context.Context) (found []Warning, _ error) {
	for options := (metav1.ListOptions{Limit: pageSize, FieldSelector: "type=" + corev1.EventTypeWarning}); ; {
		page, err := a.Core.Events(metav1.NamespaceAll).List(ctx, options)
		if err != nil {
			return nil, Classify(err)
		}
		for _, event := range page.Items {
			found = append(found, describeWarning(event))
		}
		slices.SortStableFunc(found, func(a, b Warning) int { return b.Last.Compare(a.Last) })
		found = found[:min(len(found), maxWarnings)]
		if options.Continue = page.Continue; page.Continue == "" {
			return found, nil
		}
	}
}

func describeUnhealthy(pod corev1.Pod) UnhealthyPod {
	u := UnhealthyPod{
		Name: pod.Namespace + "/" + pod.Name, Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time,
		Status: cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), Message: pod.Status.Message,
	}
	if u.Status == string(corev1.PodRunning) {
		u.Status = "NotReady"
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			u.Message = cmp.Or(u.Message, condition.Message)
		}
	}
	// The first container with a fault is the one to report, since the later ones wait for the init containers.
	for _, container := range slices.Backward(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)) {
		u.Restarts += int(container.RestartCount)
		if waiting := container.State.Waiting; waiting != nil {
			u.Status, u.Message = waiting.Reason, cmp.Or(waiting.Message, u.Message)
			if last := container.LastTerminationState.Terminated; last != nil && waiting.Reason == "CrashLoopBackOff" {
				u.Message = describeExit(container.Name, last)
			}
		} else if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 && pod.Status.Reason == "" {
			u.Status, u.Message = ended.Reason, describeExit(container.Name, ended)
		}
	}
	if pod.DeletionTimestamp != nil {
		u.Status, u.Message = "Terminating", ""
	}
	return u
}

func describeExit(container string, ended *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("container %s exited with status %d (%s)", container, ended.ExitCode, ended.Reason)
}

func describeWarning(event corev1.Event) Warning {
	about := event.InvolvedObject
	w := Warning{
		Object: strings.ToLower(about.Kind) + " " + strings.TrimPrefix(about.Namespace+"/"+about.Name, "/"),
		Reason: event.Reason, Message: strings.TrimSpace(event.Message), Count: int(max(event.Count, 1)),
		Last: cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time),
	}
	if series := event.Series; series != nil {
		w.Last, w.Count = series.LastObservedTime.Time, int(series.Count)
	}
	return w
}
