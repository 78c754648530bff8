package spec

import "net/netip"

// The Kubernetes 1.x releases that kcl's kubeadm settings suit.
const (
	oldestMinor = 33
	newestMinor = 34
)

// Defaults returns the built-in values, which every other layer overrides.
func Defaults() *Cluster {
	return &Cluster{
		APIVersion:   APIVersion,
		Kind:         Kind,
		Engine:       EngineKubernetes,
		Version:      "1.34.3",
		AntiAffinity: AntiAffinityAuto,
		ControlPlane: ControlPlane{Count: 1},
		Workers:      []Pool{defaultPool()},
		Identity:     Identity{Mode: IdentityAuto},
		Network: Network{
			Subnet:   netip.MustParsePrefix("10.0.0.0/24"),
			Services: netip.MustParsePrefix("10.96.0.0/12"),
		},
		Flannel: Flannel{
			Network:    netip.MustParsePrefix("10.244.0.0/16"),
			SubnetLen:  24,
			Backend:    BackendVXLAN,
			EtcdPrefix: "/coreos.com/network",
		},
		Addons:      Addons{NetworkPolicy: true, MetricsServer: true},
		Security:    Security{EncryptSecrets: true, Audit: true, PodSecurity: PodSecurityWarn, RestrictAnonymous: true, VerifyKubelets: true, Harden: true},
		Reliability: Reliability{ReserveResources: true, GracefulShutdown: true, SpreadDNS: true, MaintainEtcd: true, RotateLogs: true},
		Components: Components{
			Containerd: Release{Version: "2.3.8"},
			Runc:       Release{Version: "1.4.3"},
			CNI:        Release{Version: "1.9.1"},
			Etcd:       Release{Version: "3.6.17"},
			Flannel:    Release{Version: "0.28.11"},
			Docker:     Release{Version: "29.10.1"},
			Pause:      Tag{Version: "3.10.1"},
			Verify:     Image{Image: "registry.k8s.io/e2e-test-images/busybox:1.36.1-1"},
		},
	}
}

func defaultPool() Pool { return Pool{Name: "default", Count: 2} }
