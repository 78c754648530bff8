package state

import (
	"slices"

	"example.com/kcl/internal/engine"
)

// Milestone is a point that a cluster has reached, and that later decisions depend on. Its value is stored.
type Milestone = engine.Milestone

// Steps declare these. Each is saved just before such a step attempts a change, so that change may or may not have taken effect.
const (
	ServerRequested       Milestone = "server"
	BootVolumeRequested   Milestone = "volume"
	LoadBalancerRequested Milestone = "load-balancer"
	DataVolumeRequested   Milestone = "data-volume"
	FirewallRequested     Milestone = "firewall"
	WorkerIPRequested     Milestone = "worker-ip"
	EtcdStarted           Milestone = "etcd-data"
	FlannelSeeded         Milestone = "flannel-config"
	// FlannelPrefixClaimed means that the nodes may hold leases in an external etcd.
	FlannelPrefixClaimed Milestone = "flannel-prefix"
	KubeadmStarted       Milestone = "kubeadm"
	// KubeadmConfigUploaded means that the cluster holds its own copy of the settings, and may hold Secrets.
	KubeadmConfigUploaded Milestone = "kubeadm-config"
	WorkerJoined          Milestone = "join"
	DockerStarted         Milestone = "docker"
	SwarmFormed           Milestone = "swarm"
	AddonApplied          Milestone = "addon"
)

const (
	// SettingsChanged means that the create was resumed with settings that differ from those that kubeadm had uploaded.
	SettingsChanged Milestone = "settings-changed"
	// CreateFinished means that the cluster has passed verify at least once.
	CreateFinished Milestone = "create-finished"
)

// Reached reports whether the cluster has reached any of the milestones.
func (c Cluster) Reached(milestones ...Milestone) bool {
	return slices.ContainsFunc(milestones, func(m Milestone) bool { return c.Milestones[m] })
}

// HasVolumes reports whether kcl may have created a volume for the cluster.
func (c Cluster) HasVolumes() bool { return c.Reached(BootVolumeRequested, DataVolumeRequested) }

// IsCreated reports whether the cluster's create has finished.
func (c Cluster) IsCreated() bool { return c.Reached(CreateFinished) }

// Reach saves a milestone, unless the cluster has reached it already.
func (s *Store) Reach(milestone Milestone) error {
	if s.Cluster().Reached(milestone) {
		return nil
	}
	return s.Update(func(c *Cluster) { c.Milestones[milestone] = true })
}
