package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/spec"
)

// component is one of the control plane's static pods.
type component struct {
	// program names the pod and its container, and key its part of kubeadm's config.
	program, key, title string
}

func apiServerComponent() component {
	return component{health.APIServer, "apiServer", "the API server"}
}

func staticPods() []component {
	return []component{
		apiServerComponent(),
		{health.ControllerManager, "controllerManager", "the controller manager"},
		{health.Scheduler, "scheduler", "the scheduler"},
	}
}

// arguments returns, as name and value, the flags that the cluster file adds to the component.
func (c component) arguments(cluster *spec.Cluster) (arguments [][2]string) {
	if c == apiServerComponent() {
		for _, name := range slices.Sorted(maps.Keys(cluster.API.ExtraArgs)) {
			arguments = append(arguments, [2]string{name, cluster.API.ExtraArgs[name]})
		}
	}
	for _, given := range setting[[]any](cluster.Kubeadm, c.key, "extraArgs") {
		argument, _ := given.(object)
		arguments = append(arguments, [2]string{setting[string](argument, "name"), setting[string](argument, "value")})
	}
	return arguments
}

// containerID is that of the component's present container, or empty if the API cannot tell.
func (c component) containerID(ctx context.Context, m Machine) string {
	api, err := m.API()
	if err != nil {
		return ""
	}
	pod, err := api.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, c.program+"-"+m.Server, metav1.GetOptions{})
	if err != nil || len(pod.Status.ContainerStatuses) == 0 {
		return ""
	}
	return pod.Status.ContainerStatuses[0].ContainerID
}

// runs checks that the component's pod is ready, and is the one that its manifest now describes.
// stopped gives the ID of a container that does not count, as the pod's status can still show it for a while.
func (c component) runs(m Machine, stopped func() string) engine.Check {
	var wanted corev1.Pod
	return orCrashing(m, c, using(m.API, func(ctx context.Context, api *API) (engine.Verdict, error) {
		if len(wanted.Spec.Containers) == 0 {
			text, err := m.SSH.Sudo(ctx, "cat", manifestDir+c.program+".yaml")
			if err != nil {
				return engine.Verdict{}, err
			}
			if err := yaml.Unmarshal([]byte(text), &wanted); err != nil || len(wanted.Spec.Containers) == 0 {
				return engine.Verdict{}, fmt.Errorf("%s%s.yaml on %s describes no pod", manifestDir, c.program, m.Name)
			}
		}
		pod, err := api.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, c.program+"-"+m.Server, metav1.GetOptions{})
		absent := apierrors.IsNotFound(err)
		isStopped := func(s corev1.ContainerStatus) bool { return s.ContainerID == stopped() }
		switch {
		case failure.Is(classify(err), failure.Transient):
			return engine.Wait("the API server to answer"), nil
		case err != nil && !absent:
			return engine.Verdict{}, err
		case absent, !sameContainer(pod.Spec.Containers[0], wanted.Spec.Containers[0]), slices.ContainsFunc(pod.Status.ContainerStatuses, isStopped):
			return engine.Wait("the kubelet to start the new %s", c.program), nil
		}
		if reason := awaited(*pod); reason != "" {
			return engine.Wait("%s", reason), nil
		}
		return engine.Done(""), nil
	}))
}

// sameContainer compares what kubeadm's settings decide, and the API server adds no default to.
func sameContainer(a, b corev1.Container) bool {
	return a.Image == b.Image && slices.Equal(a.Command, b.Command) &&
		slices.EqualFunc(a.Env, b.Env, func(a, b corev1.EnvVar) bool { return a.Name == b.Name && a.Value == b.Value }) &&
		slices.EqualFunc(a.VolumeMounts, b.VolumeMounts, func(a, b corev1.VolumeMount) bool { return a.Name == b.Name && a.MountPath == b.MountPath })
}
