package verify

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/testkit/kubefake"
)

const (
	claimPath = kubefake.SystemCore + "persistentvolumeclaims/" + volumeName
	podPath   = kubefake.SystemCore + "pods/" + volumeName
)

func TestTheVolumeTestPassesOnlyOnceThePodHasWritten(t *testing.T) {
	s := newStore(t, map[string]string{
		kubefake.SystemCore + "events/old": `{"lastTimestamp": "2026-01-01T00:00:00Z", "message": "an older warning"}`,
		kubefake.SystemCore + "events/new": `{"lastTimestamp": "2026-01-01T00:01:00Z", "message": "401 Unauthorized"}`,
	})
	written := func(ctx context.Context) (engine.Verdict, error) { return volumeWritten(ctx, s.Client, nil, nil) }
	for _, c := range []struct{ claim, pod, want string }{
		{"Pending", "Pending", "to create the test volume (401 Unauthorized)"},
		{"Bound", "Pending", "to be mounted on n (401 Unauthorized)"},
		{"Bound", "Failed", "a pod on n could not write"},
		{"Bound", "Succeeded", ""},
	} {
		s.JSON[claimPath] = `{"status": {"phase": "` + c.claim + `"}}`
		s.JSON[podPath] = `{"spec": {"nodeName": "n"}, "status": {"phase": "` + c.pod + `"}}`
		s.Expect(written, c.want)
	}
}

func TestTheTestHasItsOwnClassWhichDeletesVolumesAndIsNotTheDefault(t *testing.T) {
	original := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "fast", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Parameters: map[string]string{"type": "ssd"}, ReclaimPolicy: new(corev1.PersistentVolumeReclaimRetain),
	}
	class := testClass(original)
	if class.Name == original.Name || len(class.Annotations) > 0 || *class.ReclaimPolicy != corev1.PersistentVolumeReclaimDelete || class.Parameters["type"] != "ssd" {
		t.Errorf("the test's class is %+v", class)
	}
	if claimed := *volumeClaim().Spec.StorageClassName; claimed != class.Name {
		t.Errorf("the claim is of the class %s, whose volumes may hold data", claimed)
	}
}

func TestRemovalWaitsForTheTestVolumeAndChangesNoOther(t *testing.T) {
	const volumes = "/api/v1/persistentvolumes/"
	volume := func(name, class string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"storageClassName": %q, "claimRef": {"namespace": "kube-system", "name": %q}}}`, name, class, volumeName)
	}
	s := newStore(t, map[string]string{
		claimPath: "{}", podPath: "{}", "/apis/storage.k8s.io/v1/storageclasses/" + volumeName: "{}",
		volumes + "a": volume("a", "cinder"), volumes + "b": volume("b", volumeName),
	})
	s.Expect(s.check(VolumeRemoved), "to delete the test volume b", "DELETE "+volumeName, "DELETE "+volumeName, "DELETE "+volumeName)
	delete(s.JSON, volumes+"b")
	s.Expect(s.check(VolumeRemoved), "")
}

func TestTheLoadBalancerTestNeedsTheTestPodsAnswer(t *testing.T) {
	const servicePath = kubefake.SystemCore + "services/" + balancerName
	s := newStore(t, map[string]string{servicePath: "{}"})
	answers := func(page string) engine.Check {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, page) }))
		t.Cleanup(server.Close)
		dial := func(ctx context.Context, _ string) (net.Conn, error) {
			return node.Direct(ctx, server.Listener.Addr().String())
		}
		return func(ctx context.Context) (engine.Verdict, error) { return balancerAnswers(ctx, s.Client, dial) }
	}
	s.Expect(answers("ok"), "the cloud controller to create the load balancer")
	s.JSON[servicePath] = `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}`
	s.Expect(answers("Service Unavailable"), "an answer from the load balancer at 192.0.2.7:80")
	s.Expect(answers("ok"), "")
	s.Expect(s.check(TestPodsRemoved), "", "DELETE "+balancerName)
}
