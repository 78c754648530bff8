package clusterfile

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"example.com/kcl/internal/spec"
)

// subnetOverhead counts the addresses that are not for nodes: network,
// broadcast, gateway, and up to three DHCP servers.
const subnetOverhead = 6

func (v *validator) network(nodes int) {
	n := v.Network
	if n.Existing == "" {
		v.ownSubnet(nodes)
	}
	if n.Services.Bits() < 12 || n.Services.Bits() > 28 {
		v.report("network.services", "Use a range from /12 to /28.", "Kubernetes does not accept %s for Services", n.Services)
	}
	v.apart("flannel.network", v.Flannel.Network, "network.services", n.Services)
	v.names("network.additional", n.Additional)
	for i, server := range n.DNS {
		if v.Flannel.Network.Contains(server) || n.Services.Contains(server) {
			v.report(fmt.Sprintf("network.dns[%d]", i), "Move flannel.network or network.services.", "%s is inside the cluster's own ranges, so nodes would not reach it", server)
		}
	}
	for i, server := range n.NTP {
		v.host(fmt.Sprintf("network.ntp[%d]", i), server)
	}
	v.flannel(nodes)
}

func (v *validator) ownSubnet(nodes int) {
	subnet := v.Network.Subnet
	if room := max(int64(1)<<(32-subnet.Bits())-subnetOverhead, 0); room < int64(nodes) {
		v.misfit("network.subnet", "Use a wider range.", "%s has room for %d nodes, not %d", subnet, room, nodes)
	}
	v.apart("network.subnet", subnet, "flannel.network", v.Flannel.Network)
	v.apart("network.subnet", subnet, "network.services", v.Network.Services)
}

func (v *validator) misfit(field, fix, format string, args ...any) {
	before := len(v.problems)
	v.report(field, fix, format, args...)
	v.misfits += len(v.problems) - before
}

// apart reports an overlap at whichever of the two fields the user wrote.
func (v *validator) apart(fieldA string, a netip.Prefix, fieldB string, b netip.Prefix) {
	if !a.Overlaps(b) {
		return
	}
	if _, written := v.positions[fieldA]; !written {
		fieldA, a, fieldB, b = fieldB, b, fieldA, a
	}
	v.misfit(fieldA, "Change one of the two.", "%s overlaps %s (%s)", a, fieldB, b)
}

func (v *validator) flannel(nodes int) {
	f := &v.Flannel
	v.oneOf("flannel.backend", f.Backend, "Flannel.backend")
	v.outsideEtcd()
	if f.SubnetLen > 30 || f.SubnetLen < f.Network.Bits()+2 {
		v.report("flannel.subnetLen", "Use a wider flannel.network, or a flannel.subnetLen at least 2 above its length and at most 30.",
			"flannel cannot cut %s into /%d subnets", f.Network, f.SubnetLen)
	} else if room := 1<<(f.SubnetLen-f.Network.Bits()) - 1; room < nodes {
		// flannel never hands out the first subnet.
		v.misfit("flannel.network", "Use a wider range or a greater flannel.subnetLen.",
			"%s has room for %d nodes, not %d", f.Network, room, nodes)
	}

	if len(f.EtcdPrefix) > 1 {
		f.EtcdPrefix = strings.TrimSuffix(f.EtcdPrefix, "/")
	}
	const fix = "Write one like /coreos.com/network."
	switch {
	case !matches(`(/[A-Za-z0-9._-]+)+`, f.EtcdPrefix) || path.Clean(f.EtcdPrefix) != f.EtcdPrefix:
		v.report("flannel.etcdPrefix", fix, "%q is not a path of letters, digits, dots, dashes and underscores", f.EtcdPrefix)
	case strings.HasPrefix(f.EtcdPrefix+"/", "/registry/"):
		v.report("flannel.etcdPrefix", fix, "/registry holds Kubernetes' own data, which workers must not reach")
	}
}

func (v *validator) outsideEtcd() {
	const field = "flannel.etcdEndpoints"
	f := &v.Flannel
	endpoints, err := spec.ParseEndpoints(f.EtcdEndpoints)
	if err != nil {
		v.report(field, spec.EndpointForm, "%s", err)
		return
	}
	f.EtcdEndpoints = endpoints
	for _, endpoint := range endpoints {
		u, _ := url.Parse(endpoint) // ParseEndpoints wrote it.
		switch address, _ := netip.ParseAddr(u.Hostname()); {
		case address.IsLoopback(), address.IsUnspecified(), strings.EqualFold(u.Hostname(), "localhost"):
			v.report(field, "Use an address that the nodes reach, or write `etcdEndpoints: []` under flannel for the cluster's own etcd.",
				"on a node, %s is that node itself", u.Hostname())
		case f.Network.Contains(address), v.Network.Services.Contains(address):
			v.report(field, "Move flannel.network or network.services.", "%s is inside the cluster's own ranges, so nodes would not reach it", address)
		}
	}
	v.outsideLogin()
}

func (v *validator) outsideLogin() {
	f, site := &v.Flannel, v.Defaults.Flannel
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
			v.report(file.field, "Write the path of the file, not what it holds.", "this is not a path, and a cluster file holds no secret")
		case *file.path == "", f.HasExternalEtcd() && !spec.Plaintext(f.EtcdEndpoints):
		case *file.path == file.fromSite:
			*file.path = "" // It belongs to endpoints that the file has replaced.
		default:
			v.report(file.field, "Remove it, or list https addresses in flannel.etcdEndpoints.", "this is only for an outside etcd with TLS")
		}
	}
	if (f.EtcdCertFile == "") != (f.EtcdKeyFile == "") && f.HasExternalEtcd() {
		v.report("flannel.etcdKeyFile", "Set both, or neither.", "flannel.etcdCertFile and flannel.etcdKeyFile go together")
	}
}
