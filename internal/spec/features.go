package spec

import "cmp"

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
	return Security{VerifyKubelets: s.VerifyKubelets, Harden: s.Harden}
}

func (r Reliability) ofWorkers() Reliability {
	r.SpreadDNS, r.MaintainEtcd = false, false
	return r
}

func (v *validator) security() {
	v.oneOf("security.podSecurity", cmp.Or(v.Security.PodSecurity, PodSecurityNone), "Security.podSecurity")
	if v.Addons.MetricsServer && !v.Security.VerifyKubelets {
		v.report("addons.metricsServer", "Set security.verifyKubelets to true, or addons.metricsServer to false.",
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
