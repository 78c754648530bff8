package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/state"
)

// apiServerStartTimeout is what kubeadm itself allows a control-plane component to become healthy.
const apiServerStartTimeout = 4 * time.Minute

// controlPlane returns the step that is done when the node's API server is ready.
func (b Builder) controlPlane(m Machine) *engine.Step {
	runtime := b.runtime(m)
	checked := m.Step(b.Graph, "kubeadm-preflight", "kubeadm's checks and images",
		preflight(m, hasFiles(m, frontProxyCert))).After(runtime, m.EtcdReady)

	issued, served := apiServerCertificate(m)
	started := m.Step(b.Graph, KindControlPlane, "Control plane", engine.Sequence(
		engine.Once(hasArgumentFiles(m, kubeadm.ArgumentFiles(b.Cluster))),
		issued,
		engine.Once(Phase(m, "kubeconfig all", hasFiles(m, kubeconfigFiles()...))),
		manifestsWritten(m),
		kubeletConfigured(m),
		engine.Once(rootHasKubeconfig(m)),
	)).Reaches(state.KubeadmStarted).After(checked, m.Networked)

	serving := m.Step(b.Graph, KindAPIServer, "API server", engine.Sequence(m.SSH.Units.StillRunning(kubeadm.RuntimeUnit, kubeadm.KubeletUnit), supervised(m, kubeadm.APIServer(), m.API.Check(kubeapi.ServerReady)),
		served, NewControlPlaneFiles(m, b.Cluster).BackedUp())).After(started)
	serving.Timeout = apiServerStartTimeout
	serving.Fix = "See `kcl logs " + m.Name + " -u kube-apiserver` and `kcl logs " + m.Name + " -u kubelet`."
	return serving
}

// manifestsWritten checks that a control-plane node has the static pods that its kubeadm config describes.
func manifestsWritten(m Machine) engine.Check {
	return localPhase(m, "control-plane all", hasFiles(m, manifestFiles()...))
}

// kubeletConfigured checks that a control-plane node's kubelet has the settings in its kubeadm config. Any change to that config restarts the kubelet.
func kubeletConfigured(m Machine) engine.Check {
	return localPhase(m, "kubelet-start", hasFiles(m, kubeletFiles()...))
}

// preflight runs kubeadm's preflight phase. That leaves nothing behind but images, and fails on a node that
// kubeadm has begun to set up, so it counts as done once the next phase has run.
func preflight(m Machine, begun func(context.Context) (bool, error)) engine.Check {
	passed := false
	return func(ctx context.Context) (engine.Verdict, error) {
		if done, err := begun(ctx); err != nil || done || passed {
			return engine.Done(""), err
		}
		return engine.Change("check the node and pull the control plane's images", func(ctx context.Context) error {
			err := servesCRI(ctx, m)
			if err == nil {
				err = RunPhase(ctx, m, "preflight")
			}
			passed = err == nil
			return err
		}), nil
	}
}

// hasArgumentFiles fails at once for a missing file that api.extraArgs names. The kubelet would wait forever to mount it.
func hasArgumentFiles(m Machine, files []string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		for _, file := range files {
			if has, err := m.SSH.Files.Has(ctx, file); err != nil {
				return engine.Verdict{}, err
			} else if !has {
				return engine.Verdict{}, failure.New(failure.Failed, "api.extraArgs names %s, which %s does not have", file, m.Name).
					WithFix("Add it to controlPlane.files, and run the same command again.")
			}
		}
		return engine.Done(""), nil
	}
}

// rootHasKubeconfig makes `sudo kubectl` work on the node.
func rootHasKubeconfig(m Machine) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if has, err := m.SSH.Files.Has(ctx, rootKubeconfig); err != nil || has {
			return engine.Done(""), err
		}
		return engine.Change("link root's kubeconfig", m.sudo("sh", "-c", `mkdir -p "${1%/*}" && ln -sf "$0" "$1"`, kubeadm.ConfigDir+"admin.conf", rootKubeconfig)), nil
	}
}

// joinable runs the cluster-wide phases that joining needs. Each is checked by the first and the last object that it creates.
func (b Builder) joinable(m Machine, serving *engine.Step) *engine.Step {
	step := m.Step(b.Graph, "kubeadm-config", "Settings for joining", engine.Sequence(
		Phase(m, "upload-config all",
			b.API.HasObjects(kubeapi.ConfigMap.InSystem("kubeadm-config"), kubeapi.RoleBinding.InSystem("kubeadm:kubelet-config"))),
		Phase(m, "bootstrap-token",
			b.API.HasObjects(kubeapi.ClusterRoleBinding.Ref("", "kubeadm:kubelet-bootstrap"), kubeapi.RoleBinding.Ref(metav1.NamespacePublic, "kubeadm:bootstrap-signer-clusterinfo")),
			"--skip-token-print"),
	)).Reaches(state.KubeadmConfigUploaded).After(serving)
	if b.Republish {
		step.Check = engine.Sequence(step.Check, b.republished(m))
	}
	return step
}

// controllers holds workers back until their certificates can be signed. A kubelet that starts sooner backs off for longer than this wait takes.
func (b Builder) controllers(m Machine, joinable *engine.Step) *engine.Step {
	working := b.API.HasObjects(kubeapi.ServiceAccount.Ref(metav1.NamespaceDefault, "default"))
	step := m.Step(b.Graph, "controllers", "Controller manager", func(ctx context.Context) (engine.Verdict, error) {
		if done, err := working(ctx); err != nil || done {
			return engine.Done(""), err
		}
		return engine.Wait("the controller manager"), nil
	}).After(joinable)
	step.Timeout = engine.DefaultTimeout
	step.Fix = "See `kcl ssh " + m.Name + " -- sudo kubectl -n kube-system logs kube-controller-manager-" + m.Server + "`."
	return step
}

func (b Builder) finishControlPlane(m Machine, joinable *engine.Step) *engine.Step {
	marked := func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		found, err := api.Node(ctx, m.Server)
		if err != nil || found == nil {
			return engine.Wait("the node to register"), err
		}
		_, labelled := found.Labels["node-role.kubernetes.io/control-plane"]
		return Phase(m, "mark-control-plane", func(context.Context) (bool, error) { return labelled, nil })(ctx)
	}
	return m.Step(b.Graph, "kubeadm-finish", "Control-plane role",
		engine.Sequence(engine.Once(b.API.Check(marked)), rotatingCertificate(m))).After(joinable)
}

// rotatingCertificate moves the kubelet from the certificate that kubeadm issued, which expires in a year, to the one that it renews itself.
func rotatingCertificate(m Machine) engine.Check {
	inUse := func(ctx context.Context) (bool, error) {
		lines, err := m.SSH.Sudo(ctx, "sed", "-n", `\|`+kubeadm.KubeletClientCertFile+`|=`, kubeletConf)
		return lines != "", err
	}
	return func(ctx context.Context) (engine.Verdict, error) {
		if has, err := m.SSH.Files.Has(ctx, kubeadm.KubeletClientCertFile); err != nil || !has {
			return engine.Wait("the kubelet's own certificate"), err
		}
		return Phase(m, "kubelet-finalize all", inUse)(ctx)
	}
}
