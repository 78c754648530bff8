package state

import (
	"cmp"
	"maps"
	"strings"

	"example.com/kcl/internal/spec"
)

// removedFields are the fields of older formats that only a migration reads.
type removedFields struct {
	// QuickControllers and QuickDNS are false if the cluster was created without that tuning in kubeadm's config.
	QuickControllers, QuickDNS bool
	Choices                    struct {
		// Addons.Offered is false if the cluster was created by a release that had no add-ons.
		Addons struct{ Offered bool }
	}
}

// migrate brings a record to the current format, so that it says what the cluster has.
func migrate(c *Cluster, nodes map[string]Node, removed removedFields) {
	migrateVerified(c)
	if c.Inventory == nil && c.IsCreated() {
		addInventoryOnceCreated(c, nodes)
		c.Inventory.InitialLabels = labelsByPool(c.Spec)
	}
	if c.Format == Format {
		return
	}
	c.Format = Format
	for _, file := range []*spec.Cluster{c.Spec, c.Defaults} {
		file.AntiAffinity = cmp.Or(file.AntiAffinity, spec.AntiAffinityNone)
	}
	// A release without add-ons accepted these keys and ignored them.
	if !removed.Choices.Addons.Offered && c.Reached(KubeadmStarted, WorkerJoined) {
		dropIfIgnored(c.Choices.Addons.CloudController, &c.Spec.Addons.CloudController, &c.Defaults.Addons.CloudController)
		dropIfIgnored(c.Choices.Addons.CinderCSI, &c.Spec.Addons.CinderCSI, &c.Defaults.Addons.CinderCSI)
	}
	// The key could not change, so every node has the file's value.
	if c.Spec.Network.DNS != nil {
		editSoftware(c, func(s *spec.Software) { s.DNS = c.Spec.Network.DNS })
	}
	// Any change to kubeadm's config would restart the control plane.
	if !c.Spec.Swarm() && (!removed.QuickControllers || !removed.QuickDNS) {
		setReliability(c, func(r *spec.Reliability) {
			r.UpstreamControllerRate, r.UpstreamDNSProbe = !removed.QuickControllers, !removed.QuickDNS
		})
	}
}

// migrateVerified separates the three meanings that the field "verified" had: the digest of the servers, that the create
// had finished, and that an update or a restore had asked for another verify.
func migrateVerified(c *Cluster) {
	if c.VerifiedServers != "" {
		c.Milestones = cloneOrEmpty(c.Milestones)
		c.Milestones[CreateFinished] = true
	}
	if c.VerifiedServers == "outdated" || strings.HasPrefix(c.VerifiedServers, "restore ") {
		c.VerifiedServers = ""
	}
}

func labelsByPool(file *spec.Cluster) map[string]spec.Custom {
	labels := map[string]spec.Custom{}
	for _, pool := range file.Pools() {
		if pool.Count > 0 && len(pool.Labels)+len(pool.Taints) > 0 {
			labels[pool.Name] = spec.Custom{Labels: pool.Labels, Taints: pool.Taints}
		}
	}
	return labels
}

// dropIfIgnored unsets a key that asks for an add-on which is not installed, in the file and in its defaults.
func dropIfIgnored(installed bool, inFile, inDefaults **bool) {
	if installed || *inFile == nil || !**inFile {
		return
	}
	if *inDefaults != nil && **inDefaults {
		*inDefaults = nil
	}
	*inFile = *inDefaults
}

// setReliability makes the same edit in the file, in its defaults and in the software of every node, so that no
// rolling update follows from it.
func setReliability(c *Cluster, edit func(*spec.Reliability)) {
	edit(&c.Spec.Reliability)
	edit(&c.Defaults.Reliability)
	editSoftware(c, func(s *spec.Software) { edit(&s.Reliability) })
}

// editSoftware edits the software of every node. It is stored under its digest, so each reference to it changes too.
func editSoftware(c *Cluster, edit func(*spec.Software)) {
	nodes := c.Inventory
	if nodes == nil {
		return
	}
	before, newKey := maps.Clone(nodes.Software), map[string]string{}
	clear(nodes.Software)
	for key, software := range before {
		edit(&software)
		newKey[key] = nodes.AddSoftware(software)
	}
	nodes.Published, c.Restore.Settings = newKey[nodes.Published], cmp.Or(newKey[c.Restore.Settings], c.Restore.Settings)
	for i, m := range nodes.Members {
		nodes.Members[i].Software = newKey[m.Software]
	}
}
