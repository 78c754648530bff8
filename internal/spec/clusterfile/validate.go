package clusterfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

type validator struct {
	*Resolved
	problems Problems
	// misfits counts the problems that are of ranges.
	misfits int
}

// report skips a field that already has a problem, in itself or in a parent:
// its value is then a default that the user never wrote.
func (v *validator) report(field, fix, format string, args ...any) {
	for _, p := range v.problems {
		if field == p.Field || strings.HasPrefix(field, p.Field+".") {
			return
		}
	}
	v.problems = append(v.problems, v.Problem(field, fmt.Sprintf(format, args...), fix))
}

func matches(pattern, text string) bool {
	return regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(text)
}

func (v *validator) validate() {
	if strings.EqualFold(v.Kind, spec.Kind) {
		v.Kind = spec.Kind
	}
	v.oneOf("apiVersion", v.APIVersion, "Cluster.apiVersion")
	v.oneOf("kind", v.Kind, "Cluster.kind")
	v.name("name", v.Name)
	v.engine()
	v.network(v.pools())
	v.access()
	v.api()
	v.identity()
	v.addons()
	v.security()
	v.custom()
	v.downloads()
	v.backup()
	v.reservedSettings()
	v.harmfulSettings()
}

// oneOf holds a value to the choices of a key, which is named by its type.
func (v *validator) oneOf(field, value, key string) {
	if known := choices()[key]; !slices.Contains(known, value) {
		v.report(field, spec.Suggest(value, known), "this release does not know %q", value)
	}
}

// name is strict because Nova rewrites other host names, and a node whose name
// differs from its server's is not recognised.
func (v *validator) name(field, name string) {
	switch {
	case name == "":
		v.report(field, "Add one, such as `name: demo`.", "a name is required")
	case !spec.ValidName(name):
		v.report(field, fmt.Sprintf("Use up to %d of a-z, 0-9 and -, starting with a letter and not ending with -.", spec.MaxNameLength),
			"%q cannot be part of a host name", name)
	}
}

// pools returns the number of nodes, or 0 if it is out of range.
func (v *validator) pools() int {
	v.ownValues("", v.Machine)
	if v.AntiAffinity != "" {
		v.oneOf("antiAffinity", v.AntiAffinity, "Cluster.antiAffinity")
	}
	v.machine("controlPlane", v.ControlPlane.Machine)
	total, names := max(v.ControlPlane.Count, 1), map[string]bool{spec.ControlPlanePool: true}
	for i, pool := range v.Workers {
		field := fmt.Sprintf("workers[%d]", i)
		v.name(field+".name", pool.Name)
		if names[pool.Name] {
			v.report(field+".name", "Give each pool its own name.", "the pool name %q is taken", pool.Name)
		}
		names[pool.Name] = true
		if pool.Count < 0 {
			v.report(field+".count", "Write 0 or more.", "a pool cannot have %d nodes", pool.Count)
		}
		v.machine(field, pool.Machine)
		if total += max(pool.Count, 0); total > spec.MaxNodes {
			v.report(field+".count", "Use fewer nodes.", "this makes %d nodes, and the limit is %d", total, spec.MaxNodes)
			return 0
		}
	}
	return total
}

func (v *validator) machine(pool string, m spec.Machine) {
	v.ownValues(pool+".", m)
	if m.Image == "" && v.Image == "" {
		v.report("image", "Add the name or ID of a stock image; `openstack image list` shows them.", "an image is required")
	}
	if m.Flavor == "" && v.Flavor == "" {
		v.report("flavor", "Add the name or ID of a flavor; `openstack flavor list` shows them.", "a flavor is required")
	}
}

// ownValues checks what a machine says itself, and not what it inherits.
func (v *validator) ownValues(prefix string, m spec.Machine) {
	if m.OS != "" {
		v.oneOf(prefix+"os", m.OS, "Machine.os")
	}
	if m.ServerType != "" {
		v.oneOf(prefix+"serverType", m.ServerType, "Machine.serverType")
	}
	if m.BootVolume.Size < 0 {
		v.report(prefix+"bootVolume.size", "Write the size in GB.", "a volume cannot have %d GB", m.BootVolume.Size)
	}
	v.names(prefix+"zones", m.Zones)
}

// names checks a list of things that only the cloud can judge further.
func (v *validator) names(field string, names []string) {
	for i, name := range names {
		if item := fmt.Sprintf("%s[%d]", field, i); name == "" {
			v.report(item, "Fill it in or remove it.", "this item is empty")
		} else if slices.Index(names, name) < i {
			v.report(item, "Keep one of the two.", "%q is listed twice", name)
		}
	}
}

func (v *validator) identity() {
	id := v.Identity
	v.oneOf("identity.mode", id.Mode, "Identity.mode")
	if id.Mode == spec.IdentityTrust && id.Trustee == "" && id.TrusteeAdmin == "" {
		v.report("identity.mode", "Set identity.trustee, or identity.trusteeAdmin and identity.trusteeDomain; or use application-credential.",
			"a trust needs a trustee")
	}
	if id.TrusteeAdmin != "" && id.TrusteeDomain == "" {
		v.report("identity.trusteeAdmin", "Add identity.trusteeDomain.", "the domain for the cluster's trustee is missing")
	}
	if id.Mode == spec.IdentitySupplied && id.Credential == "" {
		v.report("identity.mode", "Set identity.credential to a clouds.yaml entry.", "no credential is supplied")
	}
}

// reservedSettings refuses extra settings that would undo kcl's own work.
func (v *validator) reservedSettings() {
	refuse := func(field string, settings spec.Settings, keys ...string) {
		for _, key := range keys {
			if _, set := settings[key]; set {
				v.report(field+"."+key, "Remove it.", "kcl sets this itself, from the rest of the file")
			}
		}
	}
	refuse("kubeadm", v.Kubeadm, "apiVersion", "kind", "certificatesDir", "controlPlaneEndpoint", "etcd", "kubernetesVersion", "networking")
	refuse("kubelet", v.Kubelet, "apiVersion", "kind", "providerID")
	refuse("kubeProxy", v.KubeProxy, "apiVersion", "kind", "clusterCIDR")
	refuse("containerd", v.Containerd, "version")
}
