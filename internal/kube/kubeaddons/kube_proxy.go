package kubeaddons

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

const proxyLabel = "k8s-app=kube-proxy"

func proxyDaemonSet() kubeapi.Ref { return kubeapi.DaemonSets.InSystem("kube-proxy") }
func proxyConfigMap() kubeapi.Ref { return kubeapi.ConfigMaps.InSystem("kube-proxy") }

// reachesServices is done once kube-proxy has written a node's rules. A node is Ready
// before that, and a pod that a drain had moved to it would find no Service.
func (b Installer) reachesServices(m kube.Machine) *engine.Step {
	own := "https://" + b.Cluster.Network.Services.Masked().Addr().Next().String() + "/livez"
	step := m.Step(b.Graph, "services", "Services answer", func(ctx context.Context) (engine.Verdict, error) {
		_, err := m.SSH.Run(ctx, "curl", "--silent", "--insecure", "--noproxy", "*", "--max-time", "3", "--output", "/dev/null", own)
		if errors.As(err, new(*node.ExitError)) {
			return engine.Wait("kube-proxy to lead to the API's Service"), nil
		}
		return engine.Done(""), err
	})
	step.Fix = "See `kubectl -n kube-system get pods -o wide -l k8s-app=kube-proxy`, then run the same command again."
	return step
}

// proxyRolledOut restarts kube-proxy for other settings, which its pods read only at their start.
func proxyRolledOut(ctx context.Context, api *kubeapi.Client, settings spec.Settings) (engine.Verdict, error) {
	const annotation = "kcl/settings"
	sets := api.Apps.DaemonSets(metav1.NamespaceSystem)
	set, err := sets.Get(ctx, "kube-proxy", metav1.GetOptions{})
	if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	if digest := spec.Digest(settings); len(settings) > 0 && set.Spec.Template.Annotations[annotation] != digest {
		patch := fmt.Sprintf(`{"spec": {"template": {"metadata": {"annotations": {%q: %q}}}}}`, annotation, digest)
		return engine.Change("restart kube-proxy", func(ctx context.Context) error {
			_, err := sets.Patch(ctx, set.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			return kubeapi.Classify(err)
		}), nil
	}
	s := set.Status
	if current := min(s.UpdatedNumberScheduled, s.NumberAvailable); s.ObservedGeneration < set.Generation || current < s.DesiredNumberScheduled {
		nodes, err := api.Nodes(ctx)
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
