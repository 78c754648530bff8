package spec

// The values of security.podSecurity.
const (
	PodSecurityNone       = "none"
	PodSecurityWarn       = "warn"
	PodSecurityBaseline   = "baseline"
	PodSecurityRestricted = "restricted"
)

// Security holds the protections that a new cluster has by default. A cluster that was created before one of these keys existed
// has its zero value, which turns it off.
type Security struct {
	EncryptSecrets bool `json:"encryptSecrets,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	Audit          bool `json:"audit,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	// PodSecurity is empty for none.
	PodSecurity       string `json:"podSecurity,omitempty" read:"fold" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	RestrictAnonymous bool   `json:"restrictAnonymous,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	VerifyKubelets    bool   `json:"verifyKubelets,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	Harden            bool   `json:"harden,omitempty" change:"rolling" until:"verified"`
}

// Reliability holds the settings that keep a cluster working under load and over time. Like those of Security, they are off when zero.
type Reliability struct {
	ReserveResources bool `json:"reserveResources,omitempty" engine:"kubernetes" change:"rolling" until:"verified"`
	GracefulShutdown bool `json:"gracefulShutdown,omitempty" engine:"kubernetes" change:"rolling" until:"verified"`
	SpreadDNS        bool `json:"spreadDNS,omitempty" engine:"kubernetes" change:"live" until:"verified"`
	MaintainEtcd     bool `json:"maintainEtcd,omitempty" change:"rolling-control-plane" until:"verified"`
	RotateLogs       bool `json:"rotateLogs,omitempty" engine:"swarm" change:"rolling" until:"verified"`
	// UpstreamControllerRate and UpstreamDNSProbe keep kubeadm's own values, where kcl otherwise sets faster ones.
	UpstreamControllerRate bool `json:"upstreamControllerRate,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	UpstreamDNSProbe       bool `json:"upstreamDNSProbe,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
}
