package kube

import (
	"cmp"
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// KubeletUpgradePrepared does what must come before a node gets another kubelet, which may not be
// newer than its API server. The node has the new kubeadm and its config. edition tells
// one software from another.
func KubeletUpgradePrepared(m Machine, cluster *spec.Cluster, softwareDigest string) engine.Check {
	if !m.ControlPlane {
		upgraded := m.SSH.Once("kubelet-config", softwareDigest, "take the cluster's settings for the kubelet", func(ctx context.Context) error {
			if err := servesCRI(ctx, m); err != nil {
				return err
			}
			return m.SSH.Units.Run(ctx, "kubeadm-upgrade.service", kubeadm.UpgradeNodeCommand(cluster)...)
		})
		return engine.Sequence(engine.Once(hasNoRemovedFlag(m, cluster)), upgraded)
	}
	return engine.Sequence(
		engine.Once(hasNoRemovedFlag(m, cluster)),
		engine.Once(hasArgumentFiles(m, kubeadm.ArgumentFiles(cluster))),
		// The old pods serve until the new ones can start at once.
		engine.Once(m.SSH.Once("images", softwareDigest, "pull the control plane's images", func(ctx context.Context) error {
			if err := servesCRI(ctx, m); err != nil {
				return err
			}
			return m.SSH.Units.Run(ctx, "kubeadm-images.service", kubeadm.Binary, "config", "images", "pull", "--config", kubeadm.InitConfigFile)
		})),
		ManifestsWritten(m),
	)
}

// KubeletRestarted checks that the kubelet has been restarted with its new unit and with what Renewed wrote.
func KubeletRestarted(m Machine, softwareDigest string) engine.Check {
	return m.SSH.Once("kubelet-restart", softwareDigest, "restart the kubelet", func(ctx context.Context) error {
		_, err := m.SSH.Sudo(ctx, "systemctl", "restart", kubeadm.KubeletUnit)
		return err
	})
}

// ControlPlaneStopped checks that a node's control plane has stopped. An API server that is asked to
// stop takes itself out of the cluster's Service and ends its connections, so no client waits on a dead one.
func ControlPlaneStopped(m Machine) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if has, err := m.SSH.Files.Has(ctx, kubeadm.APIServer().Manifest()); err != nil {
			return engine.Verdict{}, err
		} else if has {
			return engine.Change("stop the control plane", func(ctx context.Context) error {
				_, err := m.SSH.Sudo(ctx, "sh", "-c", `rm -f "$0"kube-scheduler.yaml "$0"kube-controller-manager.yaml "$0"kube-apiserver.yaml`, kubeadm.ManifestDir)
				return err
			}), nil
		}
		// With no kubelet, nothing will stop it.
		running, err := m.SSH.Run(ctx, "sh", "-c", `! systemctl is-active --quiet "$0" || cat /proc/[0-9]*/comm 2>/dev/null | grep -x kube-apiserver || true`, kubeadm.KubeletUnit)
		if strings.Contains(running, "kube-apiserver") {
			return engine.Wait("the API server to end its connections"), err
		}
		return engine.Done(""), err
	}
}

// republished replaces the cluster's own copy of the settings in a create that was resumed with other ones.
// It deletes kube-proxy and CoreDNS, which the add-ons phase then creates from the new settings.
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
