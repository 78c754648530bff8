package kube

import (
	"context"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// This file has what kcl must do differently from one release of Kubernetes on.

const (
	kubeletFlagsFile = "/var/lib/kubelet/kubeadm-flags.env"
	// podInfraFlag is written by kubeadm up to 1.34, and keeps a kubelet of podInfraRemoved or later from starting.
	podInfraFlag    = "--pod-infra-container-image"
	podInfraRemoved = 35
	// dropPodInfraFlag is the sed script that removes it.
	dropPodInfraFlag = `s/ *` + podInfraFlag + `=[^ "]*//`
	// explicitProxyMode is the first release whose kube-proxy is told its mode. An older cluster's kubeadm config must not change.
	explicitProxyMode = 35
	// kubeletClientBinding lets the API server call kubelets, for logs and exec.
	kubeletClientBinding = "kubeadm:apiserver-kubelet-client"
)

// hasNoRemovedFlag checks that the kubelet's flags suit the version that the node is about to get. kubeadm removes
// the flag only from workers and only in 1.35, and on the control plane the new kubelet starts before kubeadm rewrites the file.
func hasNoRemovedFlag(m Machine, cluster *spec.Cluster) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if releases.MinorOf(cluster.Version) < podInfraRemoved {
			return engine.Done(""), nil
		}
		flags, err := m.SSH.Sudo(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, kubeletFlagsFile)
		if err != nil || !strings.Contains(flags, podInfraFlag+"=") {
			return engine.Done(""), err
		}
		return engine.Change("remove "+podInfraFlag+" from the kubelet's flags", func(ctx context.Context) error {
			_, err := m.SSH.Sudo(ctx, "sed", "-i", dropPodInfraFlag, kubeletFlagsFile)
			return err
		}), nil
	}
}

// kubeProxyConfiguration names the mode, so that a change of upstream's default does not switch a cluster at an upgrade.
func kubeProxyConfiguration(cluster *spec.Cluster) object {
	own := object{"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}
	if releases.MinorOf(cluster.Version) >= explicitProxyMode {
		own["mode"] = "iptables"
	}
	return cluster.KubeProxy.Over(own)
}

// RefusesCgroupV1 reports whether the cluster's kubelet would not start on a node with cgroup v1.
func RefusesCgroupV1(cluster *spec.Cluster) bool {
	if fails, set := cluster.Kubelet["failCgroupV1"].(bool); set {
		return fails
	}
	return releases.For(cluster.Version).NeedsCgroupV2
}

// KubeletClientBound checks that the API server's client certificate for kubelets is authorized by its name. A newer kubeadm issues that
// certificate with no group, and makes the binding only once every API server is upgraded, which is too late for a node that is added before then.
func KubeletClientBound(m Machine) engine.Check {
	return using(m.API, func(ctx context.Context, api *API) (engine.Verdict, error) {
		if has, err := api.exists(ctx, rbac+"clusterrolebindings/"+kubeletClientBinding); err != nil || has {
			return engine.Done(""), err
		}
		return engine.Change("create the ClusterRoleBinding "+kubeletClientBinding, func(ctx context.Context) error {
			_, err := api.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: kubeletClientBinding},
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "system:kubelet-api-admin"},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "kube-apiserver-kubelet-client"}},
			}, metav1.CreateOptions{})
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
			return classify(err)
		}), nil
	})
}
