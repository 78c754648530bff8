package clusterfile

import (
	"fmt"
	"regexp"
	"strings"

	"example.com/kcl/internal/spec"
)

func matches(pattern, text string) bool {
	return regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(text)
}

func validate(r *report, c, defaults *spec.Cluster) {
	if strings.EqualFold(c.Kind, spec.Kind) {
		c.Kind = spec.Kind
	}
	r.oneOf("apiVersion", c.APIVersion, "Cluster.apiVersion")
	r.oneOf("kind", c.Kind, "Cluster.kind")
	checkName(r, "name", c.Name)
	checkEngine(r, c)
	nodes := checkPools(r, c)
	checkNetwork(r, c, nodes)
	checkExternalEtcd(r, &c.Flannel, defaults.Flannel, c.Network.Services)
	checkFlannel(r, &c.Flannel, nodes)
	checkAccess(r, c.Access, defaults.Access)
	checkProxy(r, c.Proxy, defaults.Proxy)
	checkAPI(r, c.API)
	checkIdentity(r, c.Identity)
	checkAddons(r, c)
	checkAgent(r, c)
	checkSecurity(r, c)
	checkCustom(r, c)
	checkInfra(r, c)
	checkRegistries(r, c)
	checkDownloads(r, c)
	checkBackup(r, c)
	checkReservedSettings(r, c)
	checkHarmfulSettings(r, c)
}

// checkName is strict because Nova rewrites other host names, and a node whose name
// differs from its server's is not recognised.
func checkName(r *report, field, name string) {
	switch {
	case name == "":
		r.add(field, "Add a name, such as `name: demo`.", "a name is required")
	case !spec.ValidName(name):
		r.add(field, fmt.Sprintf("Use up to %d of a-z, 0-9 and -, starting with a letter and not ending with -.", spec.MaxNameLength),
			"%q cannot be part of a host name", name)
	}
}

// checkPools returns the most nodes that the cluster can have, or 0 if that exceeds the limit.
func checkPools(r *report, c *spec.Cluster) int {
	checkMachine(r, "", c.Machine)
	r.oneOf("antiAffinity", c.AntiAffinity, "Cluster.antiAffinity")
	checkPoolMachine(r, c.Machine, "controlPlane", c.ControlPlane.Machine)
	total, names := max(c.ControlPlane.Count, 1), map[string]bool{spec.ControlPlanePool: true}
	for i, pool := range c.Workers {
		field := fmt.Sprintf("workers[%d]", i)
		checkName(r, field+".name", pool.Name)
		if names[pool.Name] {
			r.add(field+".name", "Give each pool its own name.", "the pool name %q is taken", pool.Name)
		}
		names[pool.Name] = true
		if pool.Count < 0 && !pool.IsAutoscaled() {
			r.add(field+".count", "Write 0 or more.", "a pool cannot have %d nodes", pool.Count)
		}
		if _, valid := spec.SurgeOf(pool.MaxSurge, pool.Count); pool.MaxSurge != "" && !valid {
			r.add(field+".maxSurge", spec.SurgeFix, "%q is neither a number of nodes nor a percentage of the pool", pool.MaxSurge)
		}
		checkPoolMachine(r, c.Machine, field, pool.Machine)
		if total += max(pool.MaxSize(), 0); total > spec.MaxNodes {
			key := ".count"
			if pool.IsAutoscaled() {
				key = ".autoscale.max"
			}
			r.add(field+key, "Use fewer nodes.", "this adds up to %d nodes, and the limit is %d", total, spec.MaxNodes)
			return 0
		}
	}
	return total
}

func checkPoolMachine(r *report, inherited spec.Machine, pool string, m spec.Machine) {
	checkMachine(r, pool+".", m)
	if m.Image == "" && inherited.Image == "" {
		r.add("image", "Add the name or ID of a stock image; `openstack image list` shows them.", "an image is required")
	}
	if m.Flavor == "" && inherited.Flavor == "" {
		r.add("flavor", "Add the name or ID of a flavor; `openstack flavor list` shows them.", "a flavor is required")
	}
}

// checkMachine checks the values that a machine sets itself, and not those that it inherits.
func checkMachine(r *report, prefix string, m spec.Machine) {
	if m.OS != "" {
		r.oneOf(prefix+"os", m.OS, "Machine.os")
	}
	if m.Arch != "" {
		r.oneOf(prefix+"arch", m.Arch, "Machine.arch")
	}
	if m.ServerType != "" {
		r.oneOf(prefix+"serverType", m.ServerType, "Machine.serverType")
	}
	if m.BootVolume.Size < 0 {
		r.add(prefix+"bootVolume.size", "Write the size in GB.", "a volume cannot have %d GB", m.BootVolume.Size)
	}
	r.names(prefix+"zones", m.Zones)
}

func checkIdentity(r *report, id spec.Identity) {
	r.oneOf("identity.mode", id.Mode, "Identity.mode")
	if id.Mode == spec.IdentityTrust && id.Trustee == "" && id.TrusteeAdmin == "" {
		r.add("identity.mode", "Set identity.trustee, or identity.trusteeAdmin and identity.trusteeDomain; or use application-credential.",
			"a trust needs a trustee")
	}
	if id.TrusteeAdmin != "" && id.TrusteeDomain == "" {
		r.add("identity.trusteeAdmin", "Add identity.trusteeDomain.", "the domain for the cluster's trustee is missing")
	}
	if id.Mode == spec.IdentitySupplied && id.Credential == "" {
		r.add("identity.mode", "Set identity.credential to a clouds.yaml entry.", "no credential is supplied")
	}
}

// checkReservedSettings refuses extra settings that would undo kcl's own work.
func checkReservedSettings(r *report, c *spec.Cluster) {
	refuse := func(field string, settings spec.Settings, keys ...string) {
		for _, key := range keys {
			if _, set := settings[key]; set {
				r.add(field+"."+key, "Remove it.", "kcl sets this itself, from the rest of the file")
			}
		}
	}
	refuse("kubeadm", c.Kubeadm, "apiVersion", "kind", "certificatesDir", "controlPlaneEndpoint", "etcd", "kubernetesVersion", "networking")
	refuse("kubelet", c.Kubelet, "apiVersion", "kind", "providerID")
	refuse("kubeProxy", c.KubeProxy, "apiVersion", "kind", "clusterCIDR")
	refuse("containerd", c.Containerd, "version")
	for i, pool := range c.Pools() {
		refuse(spec.PoolPrefix(i)+"kubelet", pool.Kubelet, "apiVersion", "kind", "providerID")
		refuse(spec.PoolPrefix(i)+"containerd", pool.Containerd, "version")
		for _, key := range []string{"failCgroupV1", "port", "serverTLSBootstrap", "tlsCertFile", "tlsPrivateKeyFile"} {
			if pool.Kubelet[key] != nil {
				r.add(spec.PoolPrefix(i)+"kubelet."+key, "Move it to the cluster's `kubelet` key.", "this must be the same on every node")
			}
		}
	}
}
