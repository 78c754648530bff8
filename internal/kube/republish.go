package kube

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

// republished replaces the cluster's own copy of the settings in a create that was resumed with other ones.
// It deletes kube-proxy and CoreDNS, which the add-ons phase then creates from the new settings.
func (b Builder) republished(m Machine) engine.Check {
	return engine.Do("replace the cluster's copy of the settings", func(ctx context.Context) error {
		api, err := b.API()
		if err != nil {
			return err
		}
		if err := runPhase(ctx, m, "upload-config all"); err != nil {
			return err
		}
		return cmp.Or(
			raced(api.AppsV1().DaemonSets(metav1.NamespaceSystem).Delete(ctx, "kube-proxy", metav1.DeleteOptions{})),
			raced(api.AppsV1().Deployments(metav1.NamespaceSystem).Delete(ctx, "coredns", metav1.DeleteOptions{})),
		)
	})
}

// rejoined gives a worker the kubelet settings that republished has written, in case it joined before.
func (b Builder) rejoined(m Machine) engine.Check {
	edition := spec.Digest(b.Cluster.Software())
	return engine.Sequence(Renewed(m, b.Cluster, edition), Reloaded(m, edition))
}
