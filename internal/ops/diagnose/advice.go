package diagnose

import (
	"fmt"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// advice lists what could be better about a cluster that works: a release near its end of life, and features that new clusters have by default.
func advice(record state.Cluster, now time.Time) (all []doctor.Advice) {
	if notice, successor := rollout.EndOfLife(record.Spec, now); notice != "" {
		all = append(all, doctor.Advice{Subject: "version", Detail: notice, Fix: rollout.UpgradeAdvice(successor)})
	}
	var missing []string
	for _, feature := range clusterfile.MissingFeatures(record.Spec, record.Defaults) {
		if feature.Field != "security.encryptSecrets" || !kubeadm.HasOwnEncryption(record.Spec) {
			missing = append(missing, fmt.Sprintf("%s: %s (%s)", feature.Field, feature.Value, feature.Gain))
		}
	}
	if len(missing) == 0 {
		return all
	}
	return append(all, doctor.Advice{
		Subject: "features", Detail: "this cluster lacks features that kcl turns on by default", Items: missing,
		Fix: "Run `kcl config > cluster.yaml`, add the keys that you want, and run `kcl apply -f cluster.yaml`.",
	})
}
