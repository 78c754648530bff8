package clusterfile

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"example.com/kcl/internal/spec"
)

func checkNetwork(r *report, c *spec.Cluster, nodes int) {
	n := c.Network
	if n.Existing == "" {
		checkSubnet(r, c, nodes)
	}
	if n.Services.Bits() < 12 || n.Services.Bits() > 28 {
		r.add("network.services", "Use a CIDR from /12 to /28.", "Kubernetes does not accept %s for Services", n.Services)
	}
	checkNoOverlap(r, "flannel.network", c.Flannel.Network, "network.services", n.Services)
	r.names("network.additional", n.Additional)
	for i, server := range n.DNS {
		if c.Flannel.Network.Contains(server) || n.Services.Contains(server) {
			r.add(fmt.Sprintf("network.dns[%d]", i), "Move flannel.network or network.services.", "%s is inside the cluster's own CIDRs, so nodes would not reach it", server)
		}
	}
	for i, server := range n.NTP {
		r.host(fmt.Sprintf("network.ntp[%d]", i), server)
	}
}

func checkSubnet(r *report, c *spec.Cluster, nodes int) {
	subnet := c.Network.Subnet
	if room := c.Network.NodeLimit(); room < nodes {
		r.addCIDRProblem("network.subnet", "Use a larger CIDR.", "%s has room for %d nodes, not %d", subnet, room, nodes)
	}
	checkNoOverlap(r, "network.subnet", subnet, "flannel.network", c.Flannel.Network)
	checkNoOverlap(r, "network.subnet", subnet, "network.services", c.Network.Services)
}

// checkNoOverlap reports an overlap at whichever of the two fields the user wrote.
func checkNoOverlap(r *report, fieldA string, a netip.Prefix, fieldB string, b netip.Prefix) {
	if !a.Overlaps(b) {
		return
	}
	if !r.positions.has(fieldA) {
		fieldA, a, fieldB, b = fieldB, b, fieldA, a
	}
	r.addCIDRProblem(fieldA, "Change one of the two.", "%s overlaps %s (%s)", a, fieldB, b)
}

func checkFlannel(r *report, f *spec.Flannel, nodes int) {
	r.oneOf("flannel.backend", f.Backend, "Flannel.backend")
	if f.SubnetLen > 30 || f.SubnetLen < f.Network.Bits()+2 {
		r.add("flannel.subnetLen", "Use a larger flannel.network, or a flannel.subnetLen at least 2 above its length and at most 30.",
			"flannel cannot divide %s into /%d subnets", f.Network, f.SubnetLen)
	} else if room := f.NodeLimit(); room < nodes {
		r.addCIDRProblem("flannel.network", "Use a larger CIDR or a greater flannel.subnetLen.",
			"%s has room for %d nodes, not %d", f.Network, room, nodes)
	}

	if len(f.EtcdPrefix) > 1 {
		f.EtcdPrefix = strings.TrimSuffix(f.EtcdPrefix, "/")
	}
	const fix = "Write a path like /coreos.com/network."
	switch {
	case !matches(`(/[A-Za-z0-9._-]+)+`, f.EtcdPrefix) || path.Clean(f.EtcdPrefix) != f.EtcdPrefix:
		r.add("flannel.etcdPrefix", fix, "%q is not a path of letters, digits, dots, dashes and underscores", f.EtcdPrefix)
	case strings.HasPrefix(f.EtcdPrefix+"/", "/registry/"):
		r.add("flannel.etcdPrefix", fix, "/registry holds Kubernetes' own data, which workers must not reach")
	}
}

func checkExternalEtcd(r *report, f *spec.Flannel, site spec.Flannel, services netip.Prefix) {
	const field = "flannel.etcdEndpoints"
	endpoints, err := spec.ParseEndpoints(f.EtcdEndpoints)
	if err != nil {
		r.add(field, spec.EndpointForm, "%s", err)
		return
	}
	f.EtcdEndpoints = endpoints
	for _, endpoint := range endpoints {
		u, _ := url.Parse(endpoint) // ParseEndpoints wrote it.
		switch address, _ := netip.ParseAddr(u.Hostname()); {
		case address.IsLoopback(), address.IsUnspecified(), strings.EqualFold(u.Hostname(), "localhost"):
			r.add(field, "Use an address that the nodes reach, or write `etcdEndpoints: []` under flannel for the cluster's own etcd.",
				"on a node, %s is that node itself", u.Hostname())
		case f.Network.Contains(address), services.Contains(address):
			r.add(field, "Move flannel.network or network.services.", "%s is inside the cluster's own CIDRs, so nodes would not reach it", address)
		}
	}
	checkExternalEtcdLogin(r, f, site)
}

func checkExternalEtcdLogin(r *report, f *spec.Flannel, site spec.Flannel) {
	for _, file := range []struct {
		field    string
		path     *string
		fromSite string
	}{
		{"flannel.etcdCAFile", &f.EtcdCAFile, site.EtcdCAFile},
		{"flannel.etcdCertFile", &f.EtcdCertFile, site.EtcdCertFile},
		{"flannel.etcdKeyFile", &f.EtcdKeyFile, site.EtcdKeyFile},
	} {
		switch {
		case strings.ContainsAny(*file.path, "\r\n") || strings.Contains(*file.path, "-----BEGIN"):
			r.add(file.field, "Write the path of the file, not its content.", "this is not a path, and a cluster file must not contain secrets")
		case *file.path == "", f.HasExternalEtcd() && !spec.Plaintext(f.EtcdEndpoints):
		case *file.path == file.fromSite:
			*file.path = "" // It belongs to endpoints that the file has replaced.
		default:
			r.add(file.field, "Remove it, or list https addresses in flannel.etcdEndpoints.", "this is only for an external etcd with TLS")
		}
	}
	if (f.EtcdCertFile == "") != (f.EtcdKeyFile == "") && f.HasExternalEtcd() {
		r.add("flannel.etcdKeyFile", "Set both, or neither.", "flannel.etcdCertFile and flannel.etcdKeyFile must be set together")
	}
}
