package kube

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

// readinessLag is how long after its first report a restarted kubelet may still report pods as not ready, before it has probed them again.
const readinessLag = 5 * time.Second

// kubeletRestart follows one restart of a kubelet, which can take the node's pods out of their Services for a moment.
type kubeletRestart struct {
	m Machine
	// ready and heartbeat are the node's ready pods and its last report before the restart. heartbeat is nil if this run has restarted nothing.
	ready     []string
	heartbeat *metav1.Time
	// reported is when the restarted kubelet was first seen to have reported.
	reported time.Time
}

// KubeletUsesCA restarts a kubelet so that it trusts the CA's bundle, and has certificates that the CA's present key has signed.
// It is done once the kubelet has reported, and the node's pods are ready again.
func KubeletUsesCA(m Machine, cluster *spec.Cluster, api kubeapi.Connector, ca pki.Pair) engine.Check {
	r := &kubeletRestart{m: m}
	restart := m.SSH.Once("kubelet-ca", spec.Digest(ca.Cert), "give the kubelet the CAs and a new certificate, and restart it", func(ctx context.Context) error {
		found, err := m.SSH.Files.Certificates(ctx, map[string]string{"requested": requestedCertFile})
		var stale []string
		if requested, has := found["requested"]; has && !requested.SignedBy(ca) {
			stale = append(stale, requestedCertFile)
		}
		if err := cmp.Or(err, r.noteBefore(ctx, api)); err != nil {
			return err
		}
		return restartKubeletWithCA(ctx, m.SSH, m.Server, ca, stale...)
	})
	checks := []engine.Check{restart, m.SSH.Units.Running(kubeadm.KubeletUnit), api.Check(r.podsAreBack), NodeIsReady(api, m.Server)}
	if cluster.KubeletsRequestCertificates() {
		checks = append(checks, api.Check(servingRequestsApproved(m, hasFiles(m, requestedCertFile))))
	}
	return engine.Sequence(checks...)
}

func (r *kubeletRestart) noteBefore(ctx context.Context, connect kubeapi.Connector) error {
	api, err := connect()
	if err == nil {
		r.ready, _, err = api.PodsByReadiness(ctx, r.m.Server)
	}
	if err == nil {
		r.heartbeat, err = r.lastHeartbeat(ctx, api)
	}
	// A heartbeat's time has whole seconds, and the next one must differ.
	return cmp.Or(err, backoff.Sleep(ctx, time.Second))
}

func (r *kubeletRestart) lastHeartbeat(ctx context.Context, api *kubeapi.Client) (*metav1.Time, error) {
	found, err := api.Node(ctx, r.m.Server)
	if found != nil {
		for _, condition := range found.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				return &condition.LastHeartbeatTime, nil
			}
		}
	}
	return &metav1.Time{}, err
}

func (r *kubeletRestart) podsAreBack(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	if r.heartbeat == nil {
		return engine.Done(""), nil
	}
	if r.reported.IsZero() {
		if now, err := r.lastHeartbeat(ctx, api); err != nil || now.Equal(r.heartbeat) {
			return engine.Wait("the restarted kubelet to report"), err
		}
		r.reported = time.Now()
	}
	if time.Since(r.reported) < readinessLag {
		return engine.Wait("the kubelet to report on its pods"), nil
	}
	_, unready, err := api.PodsByReadiness(ctx, r.m.Server)
	if i := slices.IndexFunc(unready, func(pod string) bool { return slices.Contains(r.ready, pod) }); i >= 0 {
		return engine.Wait("pod %s to be ready again", unready[i]), nil
	}
	return engine.Done(""), err
}

// TokensReplaced waits until no pod on a node has a projected service account token that one of the public keys verifies.
// A kubelet requests new tokens when it has restarted.
func TokensReplaced(ssh *node.Client, publicKeys string) engine.Check {
	// Only the header of each token leaves the node.
	const headers = `grep -rsoE '^eyJ[A-Za-z0-9_-]+\.' /var/lib/kubelet/pods/*/volumes/kubernetes.io~projected || true`
	return func(ctx context.Context) (engine.Verdict, error) {
		out, err := ssh.Sudo(ctx, "sh", "-c", headers)
		for _, match := range regexp.MustCompile(`(?m)^/var/lib/kubelet/pods/([^/]+)/.*:(eyJ.*)$`).FindAllStringSubmatch(out, -1) {
			if slices.Contains(pki.KeyIDs(publicKeys), pki.TokenKeyID(match[2])) {
				return engine.Wait("the pod with the UID %s to get a new service account token", match[1]), nil
			}
		}
		return engine.Done(""), err
	}
}
