package nodegroups

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/autoscalertest"
	"example.com/kcl/internal/testkit/fixture"
)

// served is a cluster whose pool batch has node-4, node-5 and node-6. Each server's ID is its node's name, and node-6 must stay.
type served struct {
	autoscalertest.Client
	groups *Groups
	store  *state.Store
}

func serve(t *testing.T) served {
	store := fixture.Store(fixture.FinishedCluster(t, `workers:
  - {name: fixed, count: 1}
  - {name: batch, count: 3, autoscale: {min: 2, max: 5, resources: {nvidia.com/gpu: 2}}, labels: {tier: batch}, taints: ["gpu=yes:NoSchedule"], kubelet: {maxPods: 50}}`)[0])
	groups := New(func(_ context.Context, n inventory.Node) error {
		return map[string]error{"node-6": errors.New("it has local data")}[n.Name]
	})
	fixture.Must(0, store.Update(func(c *state.Cluster) {
		c.Choices.Flavors = map[string]state.Flavor{"m": {VCPUs: 4, RAM: 8192}}
		c.Choices.Pools = map[string]state.Pool{"batch": {RootDisk: 100}}
	}))
	groups.Update(store, NoHold)
	ca, listener := store.Cluster().Keys[state.KubernetesCA], bufconn.Listen(1<<16)
	server := externalgrpc.NewServer(groups.Provider(), func() pki.Pair { return ca }, addons.AutoscalerUser)
	go server.Serve(listener) //nolint:errcheck // It ends when it is stopped.
	t.Cleanup(server.Stop)
	return served{autoscalertest.New(ca, "batch", func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }), groups, store}
}

func TestOnlyTheAutoscalerMayCall(t *testing.T) {
	s := serve(t)
	if size, err := s.TargetSize(); err != nil || size != 3 {
		t.Fatalf("the autoscaler is told %d: %v", size, err)
	}
	kubelet, stranger := s.Client, s.Client
	kubelet.User = "system:node:demo-node-4"
	// The stranger trusts the agent, and has the right name from another of the cluster's CAs.
	other := s.store.Cluster().Keys[state.EtcdCA]
	stranger.CA = pki.Pair{Cert: other.Cert + s.CA.Cert, Key: other.Key}
	for _, c := range []autoscalertest.Client{kubelet, stranger} {
		if err := c.Increase(1); status.Code(err) != codes.Unavailable || s.groups.Pending("batch").Add != 0 {
			t.Errorf("%s was not refused: %v", c.User, err)
		}
	}
}

func TestARefusedRequestChangesNothing(t *testing.T) {
	s := serve(t)
	fixed := s.Client
	fixed.Pool = "fixed"
	for i, c := range []struct {
		err  error
		want codes.Code
	}{
		{s.Increase(3), codes.InvalidArgument},
		{s.Increase(-1), codes.InvalidArgument},
		{fixed.Increase(1), codes.NotFound},
		{s.Delete("openstack:///node-0"), codes.NotFound},
		{s.Delete("openstack:///node-4", "openstack:///node-3"), codes.NotFound},
		{s.Delete("openstack:///node-4", "openstack:///node-5"), codes.InvalidArgument},
		{s.Delete("openstack:///node-6"), codes.FailedPrecondition},
		{s.Call("NodeGroupDecreaseTargetSize", &externalgrpc.ResizeRequest{ID: "batch", Delta: -1}, &externalgrpc.Empty{}), codes.InvalidArgument},
	} {
		if status.Code(c.err) != c.want {
			t.Errorf("request %d: want %s, got %v", i, c.want, c.err)
		}
	}
	if pending := s.groups.Pending("batch"); pending.Add != 0 || pending.Remove != nil {
		t.Errorf("%+v is queued", pending)
	}
}

func TestAFailedInstanceCountsUntilTheAutoscalerDeletesIt(t *testing.T) {
	s := serve(t)
	fixture.Must(0, s.Increase(2))
	s.groups.Fail(Request{Pool: "batch", Add: 1}, &externalgrpc.InstanceError{Code: "QuotaExceeded", Class: externalgrpc.OutOfResources})
	failed := fixture.Must(s.Instances())[3]
	if size := fixture.Must(s.TargetSize()); size != 5 || failed.Status.State != externalgrpc.Creating || failed.Status.Error.Code != "QuotaExceeded" {
		t.Fatalf("the target size is %d, and the instance has %+v", size, *failed.Status)
	}
	var owner externalgrpc.GroupOfNode
	if fixture.Must(0, s.Call("NodeGroupForNode", &externalgrpc.NodeRequest{Node: &externalgrpc.Node{ProviderID: failed.ID}}, &owner)); owner.Group == nil {
		t.Error("the failed instance is in no group")
	}
	fixture.Must(0, s.Delete(failed.ID))
	if size := fixture.Must(s.TargetSize()); size != 4 || s.groups.Pending("batch").Add != 1 {
		t.Errorf("the target size is %d, and %+v is queued", size, s.groups.Pending("batch"))
	}
}

// The autoscaler gives up its whole loop if a decrease fails.
func TestNodesThatOnlyTheStateAsksForCanBeWithdrawn(t *testing.T) {
	s := serve(t)
	fixture.Must(0, s.store.Update(func(c *state.Cluster) {
		c.Inventory = c.Nodes()
		c.Spec = c.Spec.WithSizes(func(p spec.Pool) int { return p.MaxSize() })
	}))
	s.groups.Update(s.store, NoHold)
	decrease := func(delta int32) error {
		return s.Call("NodeGroupDecreaseTargetSize", &externalgrpc.ResizeRequest{ID: "batch", Delta: delta}, &externalgrpc.Empty{})
	}
	if decrease(-3) == nil {
		t.Error("a node that exists was withdrawn")
	}
	fixture.Must(0, decrease(-2))
	if size := fixture.Must(s.TargetSize()); size != 3 || s.groups.Pending("batch").Add != -2 {
		t.Errorf("the target size is %d, and %+v is queued", size, s.groups.Pending("batch"))
	}
}

func TestAHoldShowsInTheBounds(t *testing.T) {
	for hold, want := range map[Hold]string{NoHold: "2 5 true true", HoldRemovals: "3 5 false true", HoldAll: "3 3 false false"} {
		s := serve(t)
		s.groups.Update(s.store, hold)
		var reply externalgrpc.NodeGroups
		fixture.Must(0, s.Call("NodeGroups", &externalgrpc.Empty{}, &reply))
		if got := fmt.Sprint(reply.Groups[0].MinSize, reply.Groups[0].MaxSize, s.Delete("openstack:///node-4") == nil, s.Increase(1) == nil); got != want {
			t.Errorf("hold %d: the bounds, and whether the pool may shrink and grow, are %s, want %s", hold, got, want)
		}
	}
}

func TestTheTemplateHasThePoolsFlavorLabelsAndTaints(t *testing.T) {
	var reply externalgrpc.Template
	var n corev1.Node
	fixture.Must(0, serve(t).Call("NodeGroupTemplateNodeInfo", &externalgrpc.GroupRequest{ID: "batch"}, &reply))
	fixture.Must(0, n.Unmarshal(reply.NodeBytes))
	has, gpus := n.Status.Allocatable, n.Status.Allocatable["nvidia.com/gpu"]
	got := fmt.Sprintln(n.Labels[spec.GPULabel], n.Labels["tier"], n.Labels["kcl/pool"], n.Labels["kubernetes.io/arch"], n.Spec.Taints[0].ToString(), has.Cpu(), has.Memory(), has.StorageEphemeral(), has.Pods(), &gpus)
	if want := "true batch batch amd64 gpu=yes:NoSchedule 3900m 6992Mi 81Gi 50 2\n"; got != want {
		t.Errorf("the template has %s, want %s", got, want)
	}
}
