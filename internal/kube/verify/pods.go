package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	verifyName     = "kcl-verify"
	verifyLabel    = "app.kubernetes.io/name"
	verifyPods     = verifyLabel + "=" + verifyName
	scriptVariable = "KCL_VERIFY"
)

// testPods are one ready pod for each node, and a Service in front of them.
type testPods struct {
	pods      []corev1.Pod
	serviceIP string
}

// peer is the address at which a pod reaches the next one. A single pod uses the Service, since traffic to its own address never leaves it.
func (t *testPods) peer(i int) string {
	if len(t.pods) == 1 {
		return t.serviceIP
	}
	return t.pods[(i+1)%len(t.pods)].Status.PodIP + ":8080"
}

func (v Builder) pods(after []*engine.Step) engine.Out[testPods] {
	step := v.step("pods", "Test pods", nil).After(after...)
	step.Timeout = kube.ImagePullTimeout
	step.Fix = "See `kubectl -n kube-system describe pods -l " + verifyPods + "`. components.verify.image sets the image."
	return engine.Output(step, func(ctx context.Context) (found testPods, verdict engine.Verdict, err error) {
		if v.Record.Passed() {
			return found, engine.Done("not needed"), nil
		}
		verdict, err = engine.Sequence(
			v.API.Check(v.testPodsAllowed),
			v.API.Check(v.daemonSet),
			v.API.Check(found.findService),
			v.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
				return found.findPods(ctx, api, v.Machines)
			}),
		)(ctx)
		return found, verdict, err
	})
}

func (v Builder) daemonSet(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	sets, image := api.Apps.DaemonSets(metav1.NamespaceSystem), v.Cluster.Components.Verify.Image
	set, err := sets.Get(ctx, verifyName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return engine.Change("start a test pod on each node", func(ctx context.Context) error {
			_, err := sets.Create(ctx, verifyDaemonSet(image), metav1.CreateOptions{})
			return kubeapi.Classify(err)
		}), nil
	case err == nil && !sameTestContainer(set.Spec.Template.Spec.Containers[0], verifyDaemonSet(image).Spec.Template.Spec.Containers[0]):
		return engine.Change("remove test pods that have another image or script", func(ctx context.Context) error {
			return kubeapi.Classify(sets.Delete(ctx, verifyName, metav1.DeleteOptions{}))
		}), nil
	}
	return engine.Done(""), kubeapi.Classify(err)
}

func sameTestContainer(a, b corev1.Container) bool {
	return a.Image == b.Image && slices.Equal(a.Env, b.Env)
}

func (t *testPods) findService(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	services := api.Core.Services(metav1.NamespaceSystem)
	service, err := services.Get(ctx, verifyName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return engine.Change("put a Service in front of the test pods", func(ctx context.Context) error {
			_, err := services.Create(ctx, verifyService(), metav1.CreateOptions{})
			return kubeapi.Classify(err)
		}), nil
	}
	if err == nil {
		t.serviceIP = service.Spec.ClusterIP
	}
	return engine.Done(""), kubeapi.Classify(err)
}

func (t *testPods) findPods(ctx context.Context, api *kubeapi.Client, machines []kube.Machine) (engine.Verdict, error) {
	pods, err := api.SystemPods(ctx, verifyPods)
	if err != nil {
		return engine.Verdict{}, err
	}
	byNode := map[string]corev1.Pod{}
	for _, pod := range slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil }) {
		byNode[pod.Spec.NodeName] = pod
	}
	for _, m := range machines {
		pod, found := byNode[m.Server]
		if !found {
			return engine.Wait("a test pod on %s", m.Server), nil
		}
		if reason := kubeapi.PodWaitReason(pod); reason != "" {
			return engine.Wait("%s on %s", reason, m.Server), nil
		}
		t.pods = append(t.pods, pod)
	}
	return engine.Done(fmt.Sprintf("on %d nodes", len(machines))), nil
}

// cleanUp records the result first, so that the next run finishes an interrupted clean-up without testing again.
func (v Builder) cleanUp(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	if !v.Record.Passed() {
		return engine.Change("record that the cluster passed", func(context.Context) error { return v.Record.MarkPassed() }), nil
	}
	return TestPodsRemoved(ctx, api)
}

// TestPodsRemoved checks that the objects of the verify phase are gone. It does not wait for the cloud to delete the
// volume or the load balancer of a test that failed, since the fault that failed the test may prevent that.
func TestPodsRemoved(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	for _, ref := range append(volumeObjects(),
		kubeapi.Service.InSystem(balancerName), kubeapi.Service.InSystem(verifyName),
		kubeapi.DaemonSet.InSystem(verifyName), kubeapi.NetworkPolicy.InSystem(verifyName),
	) {
		if verdict, _, err := deletionRequested(ctx, api, ref); err != nil || !verdict.IsDone() {
			return verdict, err
		}
	}
	pods, err := api.SystemPods(ctx, verifyPods)
	if len(pods) > 0 {
		return engine.Wait("the test pods to be deleted"), nil
	}
	return engine.Done(""), err
}

// deletionRequested checks that an object is gone or is being deleted, and reports whether it still exists.
func deletionRequested(ctx context.Context, api *kubeapi.Client, ref kubeapi.Ref) (_ engine.Verdict, exists bool, err error) {
	var live metav1.PartialObjectMetadata
	if exists, err = api.Objects.Get(ctx, ref, &live); err != nil || !exists || live.DeletionTimestamp != nil {
		return engine.Done(""), exists, err
	}
	return engine.Change("remove the test "+ref.Kind, func(ctx context.Context) error { return api.Objects.Delete(ctx, ref, metav1.DeleteOptions{}) }), true, nil
}

// removed checks that an object is gone.
func removed(ctx context.Context, api *kubeapi.Client, ref kubeapi.Ref) (engine.Verdict, error) {
	verdict, exists, err := deletionRequested(ctx, api, ref)
	if err == nil && exists && verdict.IsDone() {
		return engine.Wait("the test %s to be deleted", ref.Kind), nil
	}
	return verdict, err
}

func verifyMeta() metav1.ObjectMeta { return metaOf(verifyName) }

func metaOf(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{verifyLabel: name}}
}

func verifyDaemonSet(image string) *appsv1.DaemonSet {
	labels := verifyMeta().Labels
	return &appsv1.DaemonSet{ObjectMeta: verifyMeta(), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{
				Name: "verify", Image: image,
				Command: []string{"sh", "-c", `eval "$` + scriptVariable + `"`, "verify", "serve"},
				// Kubernetes expands $(NAME) in values, and reads $$ as $.
				Env: []corev1.EnvVar{{Name: scriptVariable, Value: strings.ReplaceAll(verifyScript, "$", "$$")}},
			}},
		}},
	}}
}

func verifyService() *corev1.Service {
	return &corev1.Service{ObjectMeta: verifyMeta(), Spec: corev1.ServiceSpec{
		Selector: verifyMeta().Labels,
		Ports:    []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
	}}
}
