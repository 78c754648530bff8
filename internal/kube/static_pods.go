package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
)

// containerID returns the ID of the component's present container, or "" if the API cannot tell.
func containerID(ctx context.Context, m Machine, c kubeadm.Component) string {
	api, err := m.API()
	if err != nil {
		return ""
	}
	pod, err := api.Core.Pods(metav1.NamespaceSystem).Get(ctx, c.Name+"-"+m.Server, metav1.GetOptions{})
	if err != nil || len(pod.Status.ContainerStatuses) == 0 {
		return ""
	}
	return pod.Status.ContainerStatuses[0].ContainerID
}

// componentRuns checks that the component's pod is ready, and is the one that its manifest now describes.
// stopped gives the ID of a container that does not count, as the pod's status can still show it for a while.
func componentRuns(m Machine, c kubeadm.Component, stopped func() string) engine.Check {
	var ready kubeapi.CheckFunc
	return supervised(m, c, m.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if ready == nil {
			text, err := m.SSH.Sudo(ctx, "cat", c.Manifest())
			if err != nil {
				return engine.Verdict{}, err
			}
			var wanted corev1.Pod
			if err := yaml.Unmarshal([]byte(text), &wanted); err != nil || len(wanted.Spec.Containers) == 0 {
				return engine.Verdict{}, fmt.Errorf("%s on %s describes no pod", c.Manifest(), m.Name)
			}
			ready = mirrorPodReady(c, m.Server, hasContainer(wanted.Spec.Containers[0]), stopped)
		}
		return ready(ctx, api)
	}))
}

// mirrorPodReady checks that a static pod's mirror in the API is the current one, and is ready.
//
// A kubelet that could not replace an outdated mirror pod, because the only API server was down, tries again up to 90 seconds later.
// Deleting the mirror pod stops no container, and makes the kubelet create the new one at once.
func mirrorPodReady(c kubeadm.Component, server string, isCurrent func(*corev1.Pod) bool, stopped func() string) kubeapi.CheckFunc {
	name, deleted := c.Name+"-"+server, false
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		pod, err := api.Core.Pods(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		absent := apierrors.IsNotFound(err)
		outdated := err == nil && !isCurrent(pod)
		isStopped := func(s corev1.ContainerStatus) bool { return s.ContainerID == stopped() }
		switch {
		case failure.Is(kubeapi.Classify(err), failure.Transient):
			return engine.Wait("the API server to answer"), nil
		case err != nil && !absent:
			return engine.Verdict{}, err
		case outdated && !deleted:
			return engine.Change("delete the outdated mirror pod "+name, func(ctx context.Context) error {
				deleted = true
				_ = api.DeletePod(*pod)(ctx) // If an admission webhook refuses this, the kubelet still gets to it.
				return nil
			}), nil
		case absent, outdated, slices.ContainsFunc(pod.Status.ContainerStatuses, isStopped):
			return engine.Wait("the kubelet to start the new %s", c.Name), nil
		}
		if reason := kubeapi.PodWaitReason(*pod); reason != "" {
			return engine.Wait("%s", reason), nil
		}
		return engine.Done(""), nil
	}
}

// hasContainer compares the fields that kubeadm's settings decide, and that the API server adds no defaults to.
func hasContainer(wanted corev1.Container) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		has := pod.Spec.Containers[0]
		return has.Image == wanted.Image && slices.Equal(has.Command, wanted.Command) &&
			slices.EqualFunc(has.Env, wanted.Env, func(a, b corev1.EnvVar) bool { return a.Name == b.Name && a.Value == b.Value }) &&
			slices.EqualFunc(has.VolumeMounts, wanted.VolumeMounts, func(a, b corev1.VolumeMount) bool { return a.Name == b.Name && a.MountPath == b.MountPath })
	}
}

// kubeletPatience is how long a kubelet gets to list its pods while the API server answers.
const kubeletPatience = time.Minute

// staticPodsAdopted checks that the control plane runs in the pods that the present kubelet wants. A static pod's UID is a hash of
// the kubelet's own Pod type, so the kubelet of another minor release usually replaces these pods, a few seconds after it has started.
func staticPodsAdopted(m Machine) engine.Check {
	var wanted map[string]types.UID
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(kubeletPatience) })
	listed := func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if verdict, err := kubeapi.ServerReady(ctx, api); err != nil || !verdict.IsDone() {
			return verdict, err
		}
		var err error
		wanted, err = api.PodsOfKubelet(ctx, m.Server)
		missing := slices.ContainsFunc(kubeadm.Components(), func(c kubeadm.Component) bool { return wanted[c.Name+"-"+m.Server] == "" })
		// A cluster whose API server cannot call the kubelets must still be able to get the settings that fix this.
		if missing && time.Now().Before(deadline()) {
			return engine.Wait("the kubelet to list its static pods (%v)", cmp.Or(err, errors.New("it is still starting"))), nil
		}
		return engine.Done(""), nil
	}
	checks := []engine.Check{engine.Once(supervised(m, kubeadm.APIServer(), m.API.Check(listed)))}
	for _, c := range kubeadm.Components() {
		isCurrent := func(mirror *corev1.Pod) bool {
			return wanted[mirror.Name] == "" || mirror.Annotations[corev1.MirrorPodAnnotationKey] == string(wanted[mirror.Name])
		}
		checks = append(checks, engine.Once(supervised(m, c, m.API.Check(mirrorPodReady(c, m.Server, isCurrent, func() string { return "" })))))
	}
	return engine.Sequence(checks...)
}

// maxHealthReply bounds what is read of a health endpoint's list of checks.
const maxHealthReply = 16 << 10

// Probe returns nil if the control-plane component at healthURL reports that it is healthy. dial must open its connections from the
// component's node. The mirror pod in the API is no substitute: it lags behind, and keeps its last status when the kubelet stops.
func Probe(ctx context.Context, dial node.DialFunc, healthURL string) error {
	client := http.Client{Timeout: kubeapi.CallTimeout, Transport: &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		DisableKeepAlives: true,
		// These components sign their own certificates. SSH has authenticated the node, and the request carries no credential.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, healthURL, nil)
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		if transport := new(url.Error); errors.As(err, &transport) {
			err = transport.Err
		}
		return fmt.Errorf("it does not answer on port %s (%w)", request.URL.Port(), err)
	}
	defer reply.Body.Close()
	// A component that admits no anonymous caller has still shown that it runs.
	if slices.Contains([]int{http.StatusOK, http.StatusUnauthorized, http.StatusForbidden}, reply.StatusCode) {
		return nil
	}
	checks, _ := io.ReadAll(io.LimitReader(reply.Body, maxHealthReply)) // The status alone is enough to report.
	return fmt.Errorf("%s answers %s%s", request.URL.Path, reply.Status, failedChecks(string(checks)))
}

// failedChecks picks the names from lines such as "[-]etcd failed: reason withheld".
func failedChecks(page string) string {
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^\[-\](\S+)`).FindAllStringSubmatch(page, -1) {
		names = append(names, match[1])
	}
	if len(names) == 0 {
		return ""
	}
	return " (failed checks: " + strings.Join(names, ", ") + ")"
}
