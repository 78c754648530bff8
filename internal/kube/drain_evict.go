package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// evicted asks, by dry runs, which of the pods may go now.
func (a *API) evicted(ctx context.Context, pods []corev1.Pod, force bool) (engine.Verdict, error) {
	var (
		free, held []corev1.Pod
		reason     string
	)
	for _, pod := range pods {
		switch why, err := a.evict(ctx, pod, metav1.DryRunAll); {
		case err != nil:
			return engine.Verdict{}, err
		case why == "":
			free = append(free, pod)
		default:
			held, reason = append(held, pod), cmp.Or(reason, why)
		}
	}
	switch {
	case len(free) > 0:
		return engine.Change("evict "+podNames(free), func(ctx context.Context) error { return a.evictAll(ctx, free) }), nil
	case force:
		return engine.Change("delete "+podNames(held[:1])+" by force ("+reason+")", a.deletePod(held[0])), nil
	}
	return engine.Wait("%s, which may not be evicted yet (%s)", podNames(held[:1]), reason), nil
}

// evictAll expects refusals: pods under one budget all pass a dry run, and the first uses the budget up.
func (a *API) evictAll(ctx context.Context, pods []corev1.Pod) error {
	var reasons []string
	for _, pod := range pods {
		why, err := a.evict(ctx, pod)
		if err != nil {
			return err
		}
		reasons = append(reasons, why)
	}
	if !slices.Contains(reasons, "") {
		return failure.New(failure.Transient, "%s", reasons[0])
	}
	return nil
}

// evict returns why the pod has to stay for now, or "" if it does not.
func (a *API) evict(ctx context.Context, pod corev1.Pod, dryRun ...string) (string, error) {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.DryRun = dryRun
	// The typed client would sleep through a refusal's Retry-After, and lose its reason to the timeout.
	err := a.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options,
		}).Do(ctx).Error()
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return cause.Message, nil
	}
	var refusal *apierrors.StatusError
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return "", nil
	case !errors.As(err, &refusal):
	// These are a webhook, a namespace that is being deleted, a namesake of the pod, and budgets that overlap.
	case apierrors.IsTooManyRequests(err), apierrors.IsForbidden(err), apierrors.IsConflict(err), strings.Contains(err.Error(), "PodDisruptionBudget"):
		return cmp.Or(refusal.Error(), "the API server refuses"), nil
	}
	return "", classify(err)
}
