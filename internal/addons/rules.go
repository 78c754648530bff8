package addons

import (
	"cmp"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// This file has the functions that the registry's entries name.

func is(kind, name string) func(*Object) bool {
	return func(o *Object) bool { return o.GetKind() == kind && o.GetName() == name }
}

func providerImage(name string, cluster *spec.Cluster) string {
	release := releases.For(cluster.Version)
	if version, isSidecar := release.CSISidecars[name]; isSidecar {
		return "registry.k8s.io/sig-storage/" + name + ":v" + version
	}
	if name == "cinder-csi-plugin" {
		release.CloudProvider = cmp.Or(release.CinderCSI, release.CloudProvider)
	}
	return "registry.k8s.io/provider-os/" + name + ":v" + cmp.Or(cluster.Components.CloudProvider.Version, release.CloudProvider)
}

func unverifiedKubelets(cluster *spec.Cluster) string {
	if cluster.VerifiesKubelets() {
		return ""
	}
	return "the kubelets have no certificates from the cluster's CA for it to verify"
}

// oneNodeForDNS keeps the PDB out of a cluster in which it would block every drain of CoreDNS's node.
func oneNodeForDNS(cluster *spec.Cluster) string {
	count := 0
	for _, pool := range cluster.Pools() {
		if !slices.ContainsFunc(pool.Taints, func(text string) bool { return BlocksCoreDNS(spec.ParseTaint(text)) }) {
			count += pool.MinSize()
		}
	}
	if count > 1 {
		return ""
	}
	return "fewer than two nodes can run CoreDNS"
}

// BlocksCoreDNS reports whether a taint keeps kubeadm's CoreDNS off a node.
func BlocksCoreDNS(t spec.Taint) bool {
	tolerated := t.Key == "CriticalAddonsOnly" || t.Key == spec.ControlPlaneRole && t.Effect == "NoSchedule"
	return !tolerated && t.Effect != "PreferNoSchedule"
}

// coversCoreDNS reports whether an object is a PDB that covers CoreDNS's pods. Kubernetes evicts no pod that two PDBs cover.
func coversCoreDNS(o *Object) bool {
	var pdb policyv1.PodDisruptionBudget
	if o.GetKind() != "PodDisruptionBudget" || o.GetNamespace() != metav1.NamespaceSystem || runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &pdb) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	return err == nil && selector.Matches(labels.Set{"k8s-app": "kube-dns"})
}
