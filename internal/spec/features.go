package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// The values of security.podSecurity.
const (
	PodSecurityNone       = "none"
	PodSecurityWarn       = "warn"
	PodSecurityBaseline   = "baseline"
	PodSecurityRestricted = "restricted"
)

// Security holds the protections that a new cluster has by default. A cluster
// that is older than one of these keys has its zero value, which turns it off.
type Security struct {
	EncryptSecrets bool `json:"encryptSecrets,omitempty"`
	Audit          bool `json:"audit,omitempty"`
	// PodSecurity is empty for none.
	PodSecurity       string `json:"podSecurity,omitempty" read:"fold"`
	RestrictAnonymous bool   `json:"restrictAnonymous,omitempty"`
	VerifyKubelets    bool   `json:"verifyKubelets,omitempty"`
	Harden            bool   `json:"harden,omitempty"`
}

// Reliability holds the settings that keep a cluster working under load and over time. Like those of Security, they are off when zero.
type Reliability struct {
	ReserveResources bool `json:"reserveResources,omitempty"`
	GracefulShutdown bool `json:"gracefulShutdown,omitempty"`
	SpreadDNS        bool `json:"spreadDNS,omitempty"`
	MaintainEtcd     bool `json:"maintainEtcd,omitempty"`
	RotateLogs       bool `json:"rotateLogs,omitempty"`
}

// ofWorkers leaves out what only the control plane's components read.
func (s Security) ofWorkers() Security {
	return Security{Harden: s.Harden}
}

func (r Reliability) ofWorkers() Reliability {
	r.MaintainEtcd = false
	return r
}

func (v *validator) security() {
	v.oneOf("security.podSecurity", cmp.Or(v.Security.PodSecurity, PodSecurityNone), "Security.podSecurity")
	if v.Addons.MetricsServer && !v.Security.VerifyKubelets {
		v.reportWritten("addons.metricsServer", "Set security.verifyKubelets to true, or addons.metricsServer to false.",
			"metrics-server verifies the kubelets' certificates, which only security.verifyKubelets gives them")
	}
}

// dropKubernetesFeatures leaves a swarm the features that apply to it.
func (v *validator) dropKubernetesFeatures() {
	const remove = "Remove it."
	drop(v, "security.podSecurity", &v.Security.PodSecurity, remove)
	for field, value := range map[string]*bool{
		"security.encryptSecrets": &v.Security.EncryptSecrets, "security.audit": &v.Security.Audit,
		"security.restrictAnonymous": &v.Security.RestrictAnonymous, "security.verifyKubelets": &v.Security.VerifyKubelets,
		"reliability.reserveResources": &v.Reliability.ReserveResources, "reliability.gracefulShutdown": &v.Reliability.GracefulShutdown,
		"reliability.spreadDNS": &v.Reliability.SpreadDNS,
	} {
		drop(v, field, value, remove)
	}
}

// Feature is a key that a new cluster has on by default.
type Feature struct {
	// Field is the key, Value what turns it on, and Gain what the cluster then has.
	Field, Value, Gain string
}

// MissingFeatures lists the features of the cluster's engine that are off, both in the file and in the defaults that the
// cluster was created with. One that the file itself turns off was the user's choice, and is not listed.
func (c *Cluster) MissingFeatures(frozen *Cluster) (missing []Feature) {
	today := defaultsFor(c.Version)
	today.Engine = c.Engine
	(&validator{Resolved: &Resolved{Cluster: today}}).engine()
	for _, f := range []struct{ field, gain string }{
		{"addons.networkPolicy", "NetworkPolicy objects are enforced"},
		{"addons.metricsServer", "`kubectl top` and the HorizontalPodAutoscaler work"},
		{"security.encryptSecrets", "Secrets are encrypted in etcd and in snapshots"},
		{"security.audit", "the API server keeps an audit log"},
		{"security.podSecurity", "pods that violate the baseline Pod Security Standard get a warning"},
		{"security.restrictAnonymous", "anonymous callers reach only the health endpoints"},
		{"security.verifyKubelets", "the API server verifies the kubelets' certificates"},
		{"security.harden", "sshd accepts only keys, file modes are tight, and etcd has its own user"},
		{"reliability.reserveResources", "pods cannot take all of a node's CPU and memory"},
		{"reliability.gracefulShutdown", "a node that shuts down stops its pods first"},
		{"reliability.spreadDNS", "CoreDNS survives the loss of a node"},
		{"reliability.maintainEtcd", "etcd is checked for corruption, and defragmented on a timer"},
		{"reliability.rotateLogs", "containers' logs cannot fill the disk"},
		{"components.crictl.version", "nodes have crictl"},
	} {
		if value := today.valueOf(f.field); !value.IsZero() && c.valueOf(f.field).IsZero() && frozen.valueOf(f.field).IsZero() {
			missing = append(missing, Feature{Field: f.field, Value: fmt.Sprint(value), Gain: f.gain})
		}
	}
	return missing
}

// valueOf returns the value of a field, such as "security.audit".
func (c *Cluster) valueOf(field string) reflect.Value {
	value := reflect.ValueOf(*c)
	for key := range strings.SplitSeq(field, ".") {
		fields := fileFields(value.Type())
		value = value.FieldByIndex(fields[slices.IndexFunc(fields, func(f reflect.StructField) bool { return keyOf(f) == key })].Index)
	}
	return value
}
