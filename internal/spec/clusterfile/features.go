package clusterfile

import (
	"fmt"
	"reflect"

	"example.com/kcl/internal/spec"
)

// Feature is a key that a new cluster has on by default.
type Feature struct {
	// Field is the key, Value turns it on, and Gain describes the benefit.
	Field, Value, Gain string
}

// MissingFeatures lists the features of the cluster's orchestrator that are off, both in the file and in the defaults that the
// cluster was created with. A feature that the file itself turns off was the user's choice, and is not listed.
func MissingFeatures(c, frozen *spec.Cluster) (missing []Feature) {
	today := spec.DefaultsFor(c.Version)
	today.Engine = c.Engine
	checkEngine(&report{}, today)
	for _, f := range []struct{ field, gain string }{
		{"addons.networkPolicy", "NetworkPolicy objects are enforced"},
		{"addons.metricsServer", "`kubectl top` and the HorizontalPodAutoscaler work"},
		{"security.encryptSecrets", "Secrets are encrypted in etcd and in snapshots"},
		{"security.audit", "the API server keeps an audit log"},
		{"security.podSecurity", "pods that violate the baseline Pod Security Standard get a warning"},
		{"security.restrictAnonymous", "anonymous requests can reach only the health endpoints"},
		{"security.verifyKubelets", "the API server verifies the kubelets' certificates"},
		{"security.harden", "sshd accepts only keys, file modes are restrictive, and etcd has its own user"},
		{"reliability.reserveResources", "pods cannot use all of a node's CPU and memory"},
		{"reliability.gracefulShutdown", "a node that shuts down stops its pods first"},
		{"reliability.spreadDNS", "CoreDNS survives the loss of a node"},
		{"reliability.maintainEtcd", "etcd is checked for corruption, and defragmented on a timer"},
		{"reliability.rotateLogs", "containers' logs cannot fill the disk"},
		{"components.crictl.version", "nodes have crictl"},
	} {
		if value := valueOf(today, f.field); !value.IsZero() && valueOf(c, f.field).IsZero() && valueOf(frozen, f.field).IsZero() {
			missing = append(missing, Feature{Field: f.field, Value: fmt.Sprint(value), Gain: f.gain})
		}
	}
	return missing
}

// valueOf returns the value of a field, such as "security.audit".
func valueOf(c *spec.Cluster, field string) reflect.Value {
	value := reflect.ValueOf(*c)
	for _, f := range spec.FieldPath(field) {
		value = value.FieldByIndex(f.Index)
	}
	return value
}
