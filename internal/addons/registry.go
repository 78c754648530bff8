package addons

import (
	"cmp"
	"slices"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Addon names an add-on. It is also the name of its manifest, and the value of its objects' Label.
type Addon string

// The add-ons of the registry.
const (
	NetworkPolicy     Addon = "network-policy"
	MetricsServer     Addon = "metrics-server"
	CoreDNSPDB        Addon = "dns-budget"
	ClusterAutoscaler Addon = "cluster-autoscaler"
	CloudController   Addon = "cloud-controller"
	CinderCSI         Addon = "cinder-csi"
	Ingress           Addon = "octavia-ingress"
)

// Entry is all that kcl knows about an add-on, besides its manifest.
type Entry struct {
	Addon Addon
	// Title names the add-on for people, and Field is its key in the cluster file.
	Title, Field string
	// Wanted reports whether the cluster file enables the add-on. An add-on that calls the cloud also needs a cloud that supports it.
	Wanted func(*spec.Cluster) bool
	// CallsCloud is set if its pods read cloud.conf.
	CallsCloud bool
	// Loss says what its removal destroys, and is empty if the removal is harmless.
	Loss string
	// VersionField is the key that chooses the release of its image.
	VersionField string
	// nodesPerRequest, if set, is the number of nodes that the resource requests in its manifest are enough for.
	nodesPerRequest int
	obstacle        func(*spec.Cluster) string
	replacedBy      func(*Object) bool
	// image completes the name that an image has in the manifest.
	image func(name string, cluster *spec.Cluster) string
	// record locates the add-on's own fields in the state. Without it, the state lists the add-on in Enabled or Leaving.
	record func(*state.Addons) record
}

// Obstacle says why the rest of the cluster file keeps the add-on from working, or returns "".
func (e Entry) Obstacle(c *spec.Cluster) string {
	if e.obstacle == nil {
		return ""
	}
	return e.obstacle(c)
}

// IsReplacedBy reports whether an object shows that the user brings their own version of the add-on.
func (e Entry) IsReplacedBy(o *Object) bool { return e.replacedBy != nil && e.replacedBy(o) }

type record struct {
	on, ran *bool
	removal *state.Removal
}

// Registry lists every add-on, in the order in which plans and health name them.
func Registry() []Entry {
	const deleted, providerVersion = "its objects are deleted from the cluster", "components.cloudProvider.version"
	return []Entry{{
		Addon: NetworkPolicy, Title: "NetworkPolicy controller", Field: "addons.networkPolicy", VersionField: "components.kubeRouter.version",
		Wanted:     func(c *spec.Cluster) bool { return c.Addons.NetworkPolicy },
		replacedBy: is("DaemonSet", "kube-router"),
		Loss:       "NetworkPolicy objects are no longer enforced, so every pod can reach every other",
		image: func(name string, c *spec.Cluster) string {
			return name + ":v" + cmp.Or(c.Components.KubeRouter.Version, releases.For(c.Version).KubeRouter)
		},
	}, {
		Addon: MetricsServer, Title: "metrics-server", Field: "addons.metricsServer", VersionField: "components.metricsServer.version",
		Wanted:   func(c *spec.Cluster) bool { return c.Addons.MetricsServer },
		obstacle: unverifiedKubelets, nodesPerRequest: 100,
		replacedBy: is("APIService", "v1beta1.metrics.k8s.io"),
		image: func(name string, c *spec.Cluster) string {
			return name + ":v" + cmp.Or(c.Components.MetricsServer.Version, releases.For(c.Version).MetricsServer)
		},
	}, {
		Addon: CoreDNSPDB, Title: "CoreDNS's PDB", Field: "reliability.spreadDNS",
		Wanted:     func(c *spec.Cluster) bool { return c.Reliability.SpreadDNS },
		obstacle:   oneNodeForDNS,
		replacedBy: coversCoreDNS,
	}, {
		Addon: ClusterAutoscaler, Title: "Cluster Autoscaler", Field: "addons.clusterAutoscaler", VersionField: "components.clusterAutoscaler.version",
		Wanted: func(c *spec.Cluster) bool {
			return c.Autoscales() && (c.Addons.ClusterAutoscaler == nil || *c.Addons.ClusterAutoscaler)
		},
		nodesPerRequest: 100, replacedBy: is("Deployment", "cluster-autoscaler"),
		image: func(name string, c *spec.Cluster) string {
			return name + ":v" + cmp.Or(c.Components.ClusterAutoscaler.Version, releases.For(c.Version).ClusterAutoscaler)
		},
	}, {
		Addon: CloudController, Title: "Cloud controller", Field: "addons.cloudController", VersionField: providerVersion,
		Wanted:     func(c *spec.Cluster) bool { return c.Addons.CloudController == nil || *c.Addons.CloudController },
		CallsCloud: true, image: providerImage,
		// It is never removed, so the state records neither its start nor its removal.
		record: func(a *state.Addons) record { return record{&a.CloudController, new(bool), new(state.Removal)} },
	}, {
		Addon: CinderCSI, Title: "Cinder CSI", Field: "addons.cinderCSI", VersionField: providerVersion,
		Wanted:     func(c *spec.Cluster) bool { return c.Addons.CinderCSI == nil || *c.Addons.CinderCSI },
		CallsCloud: true, Loss: deleted, image: providerImage,
		record: func(a *state.Addons) record { return record{&a.CinderCSI, &a.CinderCSIRan, &a.CinderCSIRemoval} },
	}, {
		Addon: Ingress, Title: "Octavia ingress", Field: "addons.ingress", VersionField: providerVersion,
		Wanted:     func(c *spec.Cluster) bool { return c.Addons.Ingress == spec.IngressOctavia },
		CallsCloud: true, Loss: deleted, image: providerImage,
		record: func(a *state.Addons) record { return record{&a.Ingress, &a.IngressRan, &a.IngressRemoval} },
	}}
}

// Entry returns the add-on's entry in the registry.
func (a Addon) Entry() Entry {
	all := Registry()
	return all[slices.IndexFunc(all, func(e Entry) bool { return e.Addon == a })]
}

// Title names the add-on for people.
func (a Addon) Title() string { return a.Entry().Title }

// Selector is the label selector of the add-on's objects and pods.
func (a Addon) Selector() string { return Label + "=" + string(a) }

// CallsCloud reports whether the add-on's pods read cloud.conf.
func (a Addon) CallsCloud() bool { return a.Entry().CallsCloud }

func where(keep func(Entry) bool) (found []Addon) {
	for _, e := range Registry() {
		if keep(e) {
			found = append(found, e.Addon)
		}
	}
	return found
}

// Possible lists the add-ons that the cluster file does not rule out.
func Possible(c *spec.Cluster) []Addon {
	return where(func(e Entry) bool {
		return c.Engine == spec.EngineKubernetes && e.Wanted(c) && (!e.CallsCloud || c.Identity.Mode != spec.IdentityNone)
	})
}

// Enabled lists the add-ons that are turned on.
func Enabled(chosen state.Addons) []Addon {
	return where(func(e Entry) bool {
		return slices.Contains(chosen.Enabled, string(e.Addon)) || e.record != nil && *e.record(&chosen).on
	})
}

// Removing lists the add-ons that were turned off, and may still have objects.
func Removing(chosen state.Addons) []Addon {
	return where(func(e Entry) bool {
		return slices.Contains(chosen.Leaving, string(e.Addon)) || e.record != nil && *e.record(&chosen).removal == state.Removing
	})
}

// Removal returns the field in which the state tracks the removal of an add-on that calls the cloud.
func (a Addon) Removal(in *state.Addons) *state.Removal { return a.Entry().record(in).removal }

// RecordStarted records in the state that the add-on's pods have run.
func (a Addon) RecordStarted(in *state.Addons) {
	if own := a.Entry().record; own != nil {
		*own(in).ran = true
	}
}

// RecordRemoved records in the state that nothing is left of the add-on.
func (a Addon) RecordRemoved(in *state.Addons) {
	if own := a.Entry().record; own != nil {
		*own(in).removal = state.Removed
	}
	in.Leaving = slices.DeleteFunc(slices.Clone(in.Leaving), func(name string) bool { return name == string(a) })
}
