package kube

import (
	"cmp"
	"context"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// KubeletUpgradePrepared does what must happen before a node gets another kubelet, which must not be newer than its API server. The node
// must already have the new kubeadm and its config. softwareDigest identifies the new versions and settings.
func KubeletUpgradePrepared(m Machine, cluster *spec.Cluster, softwareDigest string) engine.Check {
	runKubeadm := func(unit string, command ...string) func(context.Context) error {
		return func(ctx context.Context) error {
			if err := servesCRI(ctx, m); err != nil {
				return err
			}
			return m.SSH.Units.Run(ctx, unit, command...)
		}
	}
	if !m.ControlPlane {
		upgrade := runKubeadm("kubeadm-upgrade.service", kubeadm.UpgradeNodeCommand(cluster)...)
		return engine.Sequence(engine.Once(hasNoRemovedFlag(m, cluster)), m.SSH.Once("kubelet-config", softwareDigest, "apply the cluster's settings for the kubelet", upgrade))
	}
	// The images are pulled while the old pods still serve, so that the new pods can start at once.
	pull := runKubeadm("kubeadm-images.service", kubeadm.Binary, "config", "images", "pull", "--config", kubeadm.InitConfigFile)
	return engine.Sequence(
		engine.Once(hasNoRemovedFlag(m, cluster)),
		engine.Once(hasArgumentFiles(m, kubeadm.ArgumentFiles(cluster))),
		engine.Once(m.SSH.Once("images", softwareDigest, "pull the control plane's images", pull)),
		manifestsWritten(m),
	)
}

// KubeletRestarted checks that the kubelet has been restarted with its new unit, and with what KubeletUpgradePrepared wrote.
// On the control plane, it also waits for any restart of the static pods that follows from that.
func KubeletRestarted(m Machine, softwareDigest string) engine.Check {
	restarted := m.SSH.Once("kubelet-restart", softwareDigest, "restart the kubelet", m.sudo("systemctl", "restart", kubeadm.KubeletUnit))
	if !m.ControlPlane {
		return restarted
	}
	return engine.Sequence(restarted, staticPodsAdopted(m))
}

// ControlPlaneStopped checks that a node's control plane has stopped. An API server that stops gracefully removes itself from
// the cluster's Service and closes its connections, so that no client waits on a dead server.
func ControlPlaneStopped(m Machine) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if has, err := m.SSH.Files.Has(ctx, kubeadm.APIServer().Manifest()); err != nil {
			return engine.Verdict{}, err
		} else if has {
			return engine.Change("stop the control plane", m.sudo("sh", "-c", `rm -f "$0"kube-scheduler.yaml "$0"kube-controller-manager.yaml "$0"kube-apiserver.yaml`, kubeadm.ManifestDir)), nil
		}
		// If the kubelet is not running, nothing will stop the API server, so there is nothing to wait for.
		running, err := m.SSH.Run(ctx, "sh", "-c", `! systemctl is-active --quiet "$0" || cat /proc/[0-9]*/comm 2>/dev/null | grep -x kube-apiserver || true`, kubeadm.KubeletUnit)
		if strings.Contains(running, "kube-apiserver") {
			return engine.Wait("the API server to close its connections"), err
		}
		return engine.Done(""), err
	}
}

// republished uploads the settings again in a create that was resumed with different ones. It deletes
// kube-proxy and CoreDNS, which the add-ons phase then creates from the new settings.
func (b Builder) republished(m Machine) engine.Check {
	return engine.Do("replace the cluster's copy of the settings", func(ctx context.Context) error {
		api, err := b.API()
		if err != nil {
			return err
		}
		if err := RunPhase(ctx, m, "upload-config all"); err != nil {
			return err
		}
		return cmp.Or(
			kubeapi.ClassifyWrite(api.Apps.DaemonSets(metav1.NamespaceSystem).Delete(ctx, "kube-proxy", metav1.DeleteOptions{})),
			kubeapi.ClassifyWrite(api.Apps.Deployments(metav1.NamespaceSystem).Delete(ctx, "coredns", metav1.DeleteOptions{})),
		)
	})
}

// rejoined gives a worker the kubelet settings that republished has written, in case it joined before.
func (b Builder) rejoined(m Machine) engine.Check {
	softwareDigest := spec.Digest(b.Cluster.Software())
	return engine.Sequence(KubeletUpgradePrepared(m, b.Cluster, softwareDigest), KubeletRestarted(m, softwareDigest))
}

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
		return engine.Change("remove "+podInfraFlag+" from the kubelet's flags", m.sudo("sed", "-i", dropPodInfraFlag, kubeletFlagsFile)), nil
	}
}

// KubeletClientBound checks that the API server's client certificate for kubelets is authorized by its name. A newer kubeadm issues that
// certificate with no group, and makes the binding only once every API server is upgraded, which is too late for a node that is added before then.
func KubeletClientBound(m Machine) engine.Check {
	return m.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if has, err := api.Objects.Exist(ctx, kubeapi.ClusterRoleBinding.Ref("", kubeletClientBinding)); err != nil || has {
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
