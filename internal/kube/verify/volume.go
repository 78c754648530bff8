package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	// volumeName is the name of the test's StorageClass, claim and pod.
	volumeName = kubeaddons.TestClass
	// volumeTimeout allows for creating, attaching and formatting a volume, and then for detaching and deleting it.
	volumeTimeout = 10 * time.Minute
)

// volume adds the step that binds a claim of a copy of the default StorageClass, writes to it and removes it.
func (v Builder) volume() *engine.Step {
	var nodes []string
	// The claim is tested where the user's pods will run.
	machines := v.Machines[kube.ControlPlaneSize(v.Machines):]
	if len(machines) == 0 {
		machines = v.Machines
	}
	for _, m := range machines {
		if !m.BareMetal() {
			nodes = append(nodes, m.Server)
		}
	}
	class := v.Cluster.Addons.DefaultStorageClass()
	test := engine.Sequence(
		// What an earlier run has left, or a restore has brought back, proves nothing.
		engine.Once(v.API.Check(VolumeRemoved)),
		engine.Once(v.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return classCopied(ctx, api, class)
		})),
		engine.Once(v.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return volumeWritten(ctx, api, volumeClaim(), volumePod(v.Cluster.Components.Verify.Image, nodes))
		})),
		v.API.Check(VolumeRemoved),
	)
	step := v.step("volume", "A volume of StorageClass "+class, func(ctx context.Context) (engine.Verdict, error) {
		switch {
		case v.Record.Passed():
			return engine.Done(notRepeated), nil
		case len(nodes) == 0:
			return engine.Done("skipped: pods run on bare metal"), nil
		}
		return test(ctx)
	})
	step.Timeout = volumeTimeout
	step.Fix = "`kcl doctor` tests the cluster's credential, `kcl cloud check` shows Cinder's quota, and `kubectl -n kube-system logs -l " +
		addons.CinderCSI.Selector() + " --all-containers` shows the driver's log. To run without volumes, set addons.cinderCSI to false."
	return step
}

// classCopied checks that the test has its own StorageClass. A claim of the user's class could be bound to
// an existing volume that is Available, which may hold data.
func classCopied(ctx context.Context, api *kubeapi.Client, name string) (engine.Verdict, error) {
	classes := api.Storage.StorageClasses()
	if _, err := classes.Get(ctx, volumeName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return engine.Done(""), kubeapi.Classify(err)
	}
	original, err := classes.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return engine.Verdict{}, failure.New(failure.Failed, "the cluster has no StorageClass %s", name).WithFix("Run `kcl apply`, which creates it again.")
	} else if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	return engine.Change("copy StorageClass "+name+" for the test", func(ctx context.Context) error {
		_, err := classes.Create(ctx, testClass(original), metav1.CreateOptions{})
		return kubeapi.Classify(err)
	}), nil
}

// testClass has the settings of the original, except that it is not the default and its volumes are deleted with their claims.
func testClass(original *storagev1.StorageClass) *storagev1.StorageClass {
	class := original.DeepCopy()
	class.ObjectMeta, class.ReclaimPolicy = metaOf(volumeName), new(corev1.PersistentVolumeReclaimDelete)
	return class
}

func volumeWritten(ctx context.Context, api *kubeapi.Client, claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) (engine.Verdict, error) {
	claims, pods := api.Core.PersistentVolumeClaims(metav1.NamespaceSystem), api.Core.Pods(metav1.NamespaceSystem)
	liveClaim, err := claims.Get(ctx, volumeName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return engine.Change("claim a test volume", func(ctx context.Context) error {
			_, err := claims.Create(ctx, claim, metav1.CreateOptions{})
			return kubeapi.Classify(err)
		}), nil
	} else if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	livePod, err := pods.Get(ctx, volumeName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return engine.Change("start a pod that writes to the test volume", func(ctx context.Context) error {
			_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
			return kubeapi.Classify(err)
		}), nil
	case err != nil:
		return engine.Verdict{}, kubeapi.Classify(err)
	case livePod.Status.Phase == corev1.PodSucceeded:
		return engine.Done(""), nil
	case livePod.Status.Phase == corev1.PodFailed:
		return engine.Verdict{}, failure.New(failure.Failed, "a pod on %s could not write to the test volume", livePod.Spec.NodeName).WithEvidence(lastWords(livePod))
	// The scheduler assigns the pod once its claim is bound.
	case liveClaim.Status.Phase != corev1.ClaimBound, livePod.Spec.NodeName == "":
		return engine.Wait("Cinder CSI to create the test volume%s", latestWarning(ctx, api, liveClaim.UID, livePod.UID)), nil
	}
	return engine.Wait("the test volume to be mounted on %s%s", livePod.Spec.NodeName, latestWarning(ctx, api, livePod.UID)), nil
}

func lastWords(pod *corev1.Pod) []string {
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Terminated != nil && c.State.Terminated.Message != "" {
			return []string{c.State.Terminated.Message}
		}
	}
	return []string{pod.Status.Message}
}

// latestWarning returns, in parentheses, the newest warning about the first of the objects that has one. Without any, it returns "".
func latestWarning(ctx context.Context, api *kubeapi.Client, objects ...types.UID) string {
	for _, uid := range objects {
		list, err := api.Core.Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(uid)})
		if err == nil && len(list.Items) > 0 {
			return " (" + slices.MaxFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message + ")"
		}
	}
	return ""
}

// volumeObjects lists what the test creates, in the order of deletion.
func volumeObjects() []kubeapi.Ref {
	return []kubeapi.Ref{kubeapi.Pod.InSystem(volumeName), kubeapi.PersistentVolumeClaim.InSystem(volumeName), kubeapi.StorageClass.Ref("", volumeName)}
}

// VolumeRemoved checks that the test's objects are gone, and that Cinder CSI has deleted its volume.
func VolumeRemoved(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	for _, ref := range volumeObjects() {
		if verdict, err := removed(ctx, api, ref); err != nil || !verdict.IsDone() {
			return verdict, err
		}
	}
	volumes, err := api.Core.PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	i := slices.IndexFunc(volumes.Items, kubeaddons.IsTestVolume)
	if i < 0 {
		return engine.Done(""), nil
	}
	name := volumes.Items[i].Name
	return engine.Wait("Cinder CSI to delete the test volume %s", name).WithFix(fmt.Sprintf("See `kubectl describe pv %[1]s`. If the driver cannot delete it, run "+
		"`kubectl delete pv %[1]s --wait=false`, `kubectl patch pv %[1]s -p '{\"metadata\": {\"finalizers\": null}}'` and `openstack volume delete %[1]s`. "+
		"Then run the same command again.", name)), nil
}

func volumeClaim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metaOf(volumeName), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(volumeName),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// volumePod leaves the choice among the nodes to the scheduler, without which no volume is created.
func volumePod(image string, nodes []string) *corev1.Pod {
	onNodes := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: nodes}
	return &corev1.Pod{ObjectMeta: metaOf(volumeName), Spec: corev1.PodSpec{
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNodes}}},
		}}},
		Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		RestartPolicy:                 corev1.RestartPolicyNever,
		AutomountServiceAccountToken:  new(false),
		TerminationGracePeriodSeconds: new(int64(1)),
		Containers: []corev1.Container{{
			Name: "verify", Image: image, Command: []string{"sh", "-ec", "echo ok >/data/test; sync; grep -qx ok /data/test"},
			VolumeMounts:             []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
		Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volumeName}}}},
	}}
}
