package kube

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

// Renewed does what must come before a node gets another kubelet, which may not be
// newer than its API server. The node has the new kubeadm and its config. edition tells
// one software from another.
func Renewed(m Machine, cluster *spec.Cluster, edition string) engine.Check {
	if !m.ControlPlane {
		upgraded := m.SSH.Once("kubelet-config", edition, "take the cluster's settings for the kubelet", func(ctx context.Context) error {
			if err := servesCRI(ctx, m); err != nil {
				return err
			}
			return m.SSH.RunUnit(ctx, "kubeadm-upgrade.service", upgradeNodeCommand(cluster)...)
		})
		return engine.Sequence(engine.Once(hasNoRemovedFlag(m, cluster)), upgraded)
	}
	return engine.Sequence(
		engine.Once(hasNoRemovedFlag(m, cluster)),
		engine.Once(hasArgumentFiles(m, argumentFiles(cluster))),
		// The old pods serve until the new ones can start at once.
		engine.Once(m.SSH.Once("images", edition, "pull the control plane's images", func(ctx context.Context) error {
			if err := servesCRI(ctx, m); err != nil {
				return err
			}
			return m.SSH.RunUnit(ctx, "kubeadm-images.service", kubeadmPath, "config", "images", "pull", "--config", initConfig)
		})),
		Manifests(m),
	)
}

func upgradeNodeCommand(cluster *spec.Cluster) []string {
	command := []string{kubeadmPath, "upgrade", "node"}
	if skipsSystemCheck(cluster) {
		command = append(command, "--ignore-preflight-errors=SystemVerification")
	}
	return command
}

// Reloaded checks that the kubelet has been restarted with its new unit and with what Renewed wrote.
func Reloaded(m Machine, edition string) engine.Check {
	return m.SSH.Once("kubelet-restart", edition, "restart the kubelet", func(ctx context.Context) error {
		_, err := m.SSH.Sudo(ctx, "systemctl", "restart", kubeletUnit)
		return err
	})
}

// Published checks that the cluster-wide settings, kube-proxy and CoreDNS are those of a
// control-plane node's config. Every API server must have its version by then.
func Published(m Machine, cluster *spec.Cluster) engine.Check {
	run := func(name string, flags ...string) engine.Check {
		return engine.Do("run kubeadm's phase "+name, func(ctx context.Context) error { return runPhase(ctx, m, name, flags...) })
	}
	dns := run("addon coredns")
	// kubeadm migrates the Corefile, and stops at a release that it does not know.
	if image := pinnedDNS(cluster); image != "" {
		dns = using(m.API, func(ctx context.Context, api *API) (engine.Verdict, error) { return api.dnsHasImage(ctx, image) })
	}
	return engine.Sequence(
		run("upload-config all"), run("bootstrap-token", "--skip-token-print"), run("addon kube-proxy"),
		using(m.API, func(ctx context.Context, api *API) (engine.Verdict, error) {
			return api.proxyRolled(ctx, cluster.KubeProxy)
		}),
		dns, using(m.API, dnsRolled),
	)
}

// proxyRolled restarts kube-proxy for other settings, which its pods read only at their start.
func (a *API) proxyRolled(ctx context.Context, settings spec.Settings) (engine.Verdict, error) {
	const annotation = "kcl/settings"
	sets := a.AppsV1().DaemonSets(metav1.NamespaceSystem)
	set, err := sets.Get(ctx, "kube-proxy", metav1.GetOptions{})
	if err != nil {
		return engine.Verdict{}, classify(err)
	}
	if digest := spec.Digest(settings); len(settings) > 0 && set.Spec.Template.Annotations[annotation] != digest {
		patch := fmt.Sprintf(`{"spec": {"template": {"metadata": {"annotations": {%q: %q}}}}}`, annotation, digest)
		return engine.Change("restart kube-proxy", func(ctx context.Context) error {
			_, err := sets.Patch(ctx, set.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			return classify(err)
		}), nil
	}
	s := set.Status
	if current := min(s.UpdatedNumberScheduled, s.NumberAvailable); s.ObservedGeneration < set.Generation || current < s.DesiredNumberScheduled {
		nodes, err := a.Nodes(ctx)
		for name, n := range nodes {
			// Its pod holds the rest of the roll up, which Kubernetes takes on when the node is back or gone.
			if !n.Ready {
				return engine.Done("kube-proxy follows once " + name + " is Ready"), nil
			}
		}
		return engine.Wait("the new kube-proxy on every node (%d of %d)", current, s.DesiredNumberScheduled), err
	}
	return engine.Done(""), nil
}

// Retired checks that a node's control plane has stopped. An API server that is asked to
// stop takes itself out of the cluster's Service and ends its connections, so no client waits on a dead one.
func Retired(m Machine) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if has, err := m.SSH.Has(ctx, manifestDir+"kube-apiserver.yaml"); err != nil {
			return engine.Verdict{}, err
		} else if has {
			return engine.Change("stop the control plane", func(ctx context.Context) error {
				_, err := m.SSH.Sudo(ctx, "sh", "-c", `rm -f "$0"kube-scheduler.yaml "$0"kube-controller-manager.yaml "$0"kube-apiserver.yaml`, manifestDir)
				return err
			}), nil
		}
		// With no kubelet, nothing will stop it.
		running, err := m.SSH.Run(ctx, "sh", "-c", `! systemctl is-active --quiet "$0" || cat /proc/[0-9]*/comm 2>/dev/null | grep -x kube-apiserver || true`, kubeletUnit)
		if strings.Contains(running, "kube-apiserver") {
			return engine.Wait("the API server to end its connections"), err
		}
		return engine.Done(""), err
	}
}
