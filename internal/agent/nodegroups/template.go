package nodegroups

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	mebibyte, gibibyte = 1 << 20, 1 << 30
	cinderZoneLabel    = "topology.cinder.csi.openstack.org/zone"
)

// templateNode describes a pool's next node. The autoscaler uses it only until it has seen a real one. Where a figure is not
// known, the estimate is low, since the autoscaler would otherwise add a node on which the pending pod does not fit.
func templateNode(record state.Cluster, pool spec.Pool) *corev1.Node {
	name, build := record.Name+"-"+pool.Name+"-template", record.Choices.BuildOf(pool)
	labels := map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: build.Image.Arch, spec.PoolLabel: pool.Name}
	zone := nextZone(record, pool)
	if record.Choices.Addons.CloudController {
		labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelTopologyRegion] = build.Flavor.Name, record.Cloud.Region
		if zone != "" {
			labels[corev1.LabelTopologyZone] = zone
		}
	}
	if record.Choices.Addons.CinderCSI && zone != "" {
		labels[cinderZoneLabel] = zone
	}
	maps.Copy(labels, pool.Labels)

	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	for _, text := range pool.Taints {
		t := spec.ParseTaint(text)
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	n.Status.Capacity, n.Status.Allocatable = resources(record, pool)
	return n
}

// nextZone asks the planner where the pool's next node goes. It is empty if Nova chooses.
func nextZone(record state.Cluster, pool spec.Pool) (zone string) {
	grown := record.Spec.WithSizes(func(p spec.Pool) int {
		if p.Name == pool.Name {
			return p.Count + 1
		}
		return p.Count
	})
	for _, member := range rollout.NewPlan(record.Nodes(), rollout.Desired{File: grown, Choices: record.Choices, OnlyPool: pool.Name}).Added() {
		zone = member.Zone
	}
	return zone
}

func resources(record state.Cluster, pool spec.Pool) (capacity, allocatable corev1.ResourceList) {
	flavor, disk, settings := record.Choices.Flavors[pool.Flavor], int64(record.Choices.Pools[pool.Name].RootDisk), record.Spec.ForPool(pool.Name)
	for _, v := range pool.Volumes {
		if v.Mount == "/var/lib/kubelet" {
			disk = int64(v.Size)
		}
	}
	// The kernel keeps some memory, and the filesystem and the other partitions some of the disk.
	memory := int64(flavor.RAM) - 100 - int64(flavor.RAM)*3/100
	capacity = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(flavor.VCPUs), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(memory*mebibyte, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk*gibibyte*9/10, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(110, resource.DecimalSI),
	}
	if pods, err := resource.ParseQuantity(fmt.Sprint(settings.Kubelet["maxPods"])); err == nil {
		capacity[corev1.ResourcePods] = pods
	}
	for name, amount := range pool.Autoscale.Resources {
		capacity[corev1.ResourceName(name)], _ = resource.ParseQuantity(amount) // The file has been validated.
	}

	allocatable = capacity.DeepCopy()
	subtract := func(name corev1.ResourceName, amount resource.Quantity) {
		if left, has := allocatable[name]; has {
			left.Sub(amount)
			allocatable[name] = left
		}
	}
	// These are the kubelet's default thresholds for eviction.
	subtract(corev1.ResourceMemory, *resource.NewQuantity(100*mebibyte, resource.BinarySI))
	subtract(corev1.ResourceEphemeralStorage, *resource.NewQuantity(capacity.StorageEphemeral().Value()/10, resource.BinarySI))
	for _, reserved := range kubeadm.WorkerReservations(settings, int64(flavor.VCPUs), memory) {
		for name, text := range reserved {
			amount, _ := resource.ParseQuantity(fmt.Sprint(text)) // What the kubelet would refuse counts as zero.
			subtract(corev1.ResourceName(name), amount)
		}
	}
	return capacity, allocatable
}
