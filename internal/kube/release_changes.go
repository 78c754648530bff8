package kube

import (
	"context"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// This file has what kcl must do differently from a certain release of Kubernetes on.

const (
	kubeletFlagsFile = "/var/lib/kubelet/kubeadm-flags.env"
	// podInfraFlag is written by kubeadm up to 1.34, and keeps a kubelet of podInfraRemoved or later from starting.
	podInfraFlag    = "--pod-infra-container-image"
	podInfraRemoved = 35
	// dropPodInfraFlag is the sed script that removes it.
	dropPodInfraFlag = `s/ *` + podInfraFlag + `=[^ "]*//`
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

// KubeletClientBound checks that the API server's client certificate for kubelets is authorized by its name. A newer kubeadm issues that
// certificate with no group, and makes the binding only once every API server is upgraded, which is too late for a node that is added before then.
func KubeletClientBound(m Machine) engine.Check {
	return m.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if has, err := api.Objects.Exist(ctx, kubeapi.ClusterRoleBindings.Ref("", kubeletClientBinding)); err != nil || has {
			return engine.Done(""), err
		}
		return engine.Change("create the ClusterRoleBinding "+kubeletClientBinding, func(ctx context.Context) error {
			_, err := api.RBAC.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: kubeletClientBinding},
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "system:kubelet-api-admin"},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "kube-apiserver-kubelet-client"}},
			}, metav1.CreateOptions{})
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
			return kubeapi.Classify(err)
		}), nil
	})
}
