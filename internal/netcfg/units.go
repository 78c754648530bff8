// Package netcfg is the pods' network: flannel's config, its seeding in etcd,
// and the units that run it.
package netcfg

import (
	_ "embed"
	"fmt"
	"net/netip"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/pki"
)

var (
	//go:embed assets/flannel-env.sh
	envScript string
	//go:embed assets/flannel-config.sh
	configScript string
	//go:embed assets/flanneld-start.sh
	startScript string
	//go:embed assets/flannel-config.service
	configUnit string
	//go:embed assets/flanneld.service
	flanneldUnit string
	//go:embed assets/flannel-config-etcd.conf
	afterEtcd string
	//go:embed assets/etcd-flannel.conf
	wantsFlannel string
	//go:embed assets/flannel.link
	linkFile string
)

// The variables that say where flannel's config is, on nodes and in kcl's own
// environment, and the names that they had before.
const (
	EndpointsVariable    = "FLANNEL_ETCD_ENDPOINTS"
	PrefixVariable       = "FLANNEL_ETCD_PREFIX"
	OldEndpointsVariable = "FLANNEL_ETCD"
	OldPrefixVariable    = "FLANNEL_ETCD_KEY"
)

const (
	// Unit runs flanneld.
	Unit = "flanneld.service"
	// VXLANPort is the UDP port that carries pods' traffic between nodes.
	VXLANPort = 8472

	configUnitName = "flannel-config.service"
	pkiDir         = "/etc/flannel/pki/"
)

// Node is flannel on one node.
type Node struct {
	Address   netip.Addr
	Endpoints []string
	Prefix    string
	// CA and Client are for etcd.
	CA     string
	Client pki.Pair
	// RunsEtcd is true of a node that is a member.
	RunsEtcd bool
}

// Bootstrap returns flannel's files and units, for any engine. The units read
// /etc/sysconfig/flanneld each time they start.
func (n Node) Bootstrap() bootstrap.Config {
	sysconfig := bootstrap.Env("/etc/sysconfig/flanneld", map[string]string{
		EndpointsVariable:       strings.Join(n.Endpoints, ","),
		PrefixVariable:          n.Prefix,
		"FLANNEL_ETCD_CAFILE":   pkiDir + "ca.crt",
		"FLANNEL_ETCD_CERTFILE": pkiDir + "client.crt",
		"FLANNEL_ETCD_KEYFILE":  pkiDir + "client.key",
		"FLANNEL_OPTIONS":       fmt.Sprintf("--iface=%s --ip-masq", n.Address),
	})
	config := bootstrap.Config{
		Files: []bootstrap.File{
			sysconfig.Restarts(Unit),
			bootstrap.Script("flannel-env", envScript),
			bootstrap.Script("flannel-config", configScript),
			bootstrap.Script("flanneld-start", startScript),
			bootstrap.Text("/etc/systemd/network/10-flannel.link", linkFile),
			bootstrap.Secret(pkiDir+"ca.crt", n.CA),
			bootstrap.Secret(pkiDir+"client.crt", n.Client.Cert),
			bootstrap.Secret(pkiDir+"client.key", n.Client.Key).Restarts(Unit),
		},
		Units: []bootstrap.Unit{
			{Name: configUnitName, Content: configUnit},
			{Name: Unit, Content: flanneldUnit, Enable: true},
		},
	}
	if n.RunsEtcd {
		config.Files = append(config.Files, bootstrap.DropIn(configUnitName, "etcd.conf", afterEtcd))
	}
	return config
}

// Keeper returns what a control-plane node gets once the config is seeded: a
// copy to put back if the key is lost, with a certificate that may write it.
func Keeper(config Config, prefix string, root pki.Pair) bootstrap.Config {
	return bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Secret(pkiDir+"root.crt", root.Cert),
		bootstrap.Secret(pkiDir+"root.key", root.Key),
		bootstrap.Env("/etc/flannel/seeded.env", map[string]string{
			"SEEDED_KEY":      ConfigKey(prefix),
			"SEEDED_CONFIG":   config.String(),
			"SEEDED_CERTFILE": pkiDir + "root.crt",
			"SEEDED_KEYFILE":  pkiDir + "root.key",
		}),
		bootstrap.DropIn("etcd.service", "flannel.conf", wantsFlannel),
	}}
}

// DeleteConfigCommand is what root runs on a control-plane node to remove the config.
func DeleteConfigCommand(endpoint, prefix string) string {
	return fmt.Sprintf("etcdctl --endpoints %s --cacert %[2]sca.crt --cert %[2]sroot.crt --key %[2]sroot.key del %s", endpoint, pkiDir, ConfigKey(prefix))
}
