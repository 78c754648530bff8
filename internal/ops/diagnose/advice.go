package diagnose

import (
	"fmt"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// featureAdvice lists what a new cluster has by default and this one could gain.
func featureAdvice(record state.Cluster) []doctor.Advice {
	advice := doctor.Advice{
		Subject: "features", Detail: "this cluster lacks features that kcl turns on by default",
		Fix: "Run `kcl config > cluster.yaml`, add the keys that you want, and run `kcl apply -f cluster.yaml`.",
	}
	for _, feature := range clusterfile.MissingFeatures(record.Spec, record.Defaults) {
		if feature.Field != "security.encryptSecrets" || !kubeadm.HasOwnEncryption(record.Spec) {
			advice.Items = append(advice.Items, fmt.Sprintf("%s: %s (%s)", feature.Field, feature.Value, feature.Gain))
		}
	}
	if len(advice.Items) == 0 {
		return nil
	}
	return []doctor.Advice{advice}
}

// endOfLifeAdvice is for the doctor. It is no finding, since the cluster works as before.
func endOfLifeAdvice(cluster *spec.Cluster, now time.Time) []doctor.Advice {
	notice, successor := rollout.EndOfLife(cluster, now)
	if notice == "" {
		return nil
	}
	return []doctor.Advice{{Subject: "version", Detail: notice, Fix: rollout.UpgradeAdvice(successor)}}
}
