package spec

import (
	"net/netip"

	"example.com/kcl/internal/releases"
)

// Defaults returns the built-in values, which every other layer overrides.
func Defaults() *Cluster { return DefaultsFor(releases.Default().Patch) }

// DefaultsFor returns the built-in values, with the components that go with a version of Kubernetes.
func DefaultsFor(version string) *Cluster {
	// The pause image of a newer release than kcl knows stays empty, so nodes ask their kubeadm for it.
	pause := releases.For(version).Pause
	if releases.MinorOf(version) > releases.Default().Minor() {
		pause = ""
	}
	return &Cluster{
		APIVersion:   APIVersion,
		Kind:         Kind,
		Engine:       EngineKubernetes,
		Version:      releases.Default().Patch,
		AntiAffinity: AntiAffinityAuto,
		ControlPlane: ControlPlane{Count: 1},
		Workers:      []Pool{DefaultPool()},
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
			Containerd: Release{Version: "2.3.9"},
			Runc:       Release{Version: "1.4.5"},
			CNI:        Release{Version: "1.9.1"},
			Etcd:       Release{Version: "3.6.17"},
			Flannel:    Release{Version: "0.28.11"},
			Docker:     Release{Version: "29.10.1"},
			Crictl:     Release{Version: releases.For(version).Crictl},
			Pause:      Tag{Version: pause},
			Verify:     Image{Image: "registry.k8s.io/e2e-test-images/busybox:1.36.1-1"},
		},
	}
}

// DefaultPool is what each item of workers starts from.
func DefaultPool() Pool { return Pool{Name: "default", Count: 2} }
