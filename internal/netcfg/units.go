// Package netcfg configures flannel, the pod network. It builds flannel's config, seeds it in etcd, reads flannel's leases, and
// returns the units that run flanneld.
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

// The variables that say where flannel's config is, on nodes and in kcl's own environment. The Old names are those of older flannel
// packages.
const (
	EndpointsVariable    = "FLANNEL_ETCD_ENDPOINTS"
	PrefixVariable       = "FLANNEL_ETCD_PREFIX"
	OldEndpointsVariable = "FLANNEL_ETCD"
	OldPrefixVariable    = "FLANNEL_ETCD_KEY"
	CAVariable           = "FLANNEL_ETCD_CAFILE"
	CertVariable         = "FLANNEL_ETCD_CERTFILE"
	KeyVariable          = "FLANNEL_ETCD_KEYFILE"
	OptionsVariable      = "FLANNEL_OPTIONS"
)

const (
	// Unit runs flanneld.
	Unit = "flanneld.service"

	configUnitName = "flannel-config.service"
	pkiDir         = "/etc/flannel/pki/"
	// noKeyMarker lets the units start on a node that will never have a key.
	noKeyMarker = "/etc/flannel/needs-no-key"

	// besideEtcd is the drop-in for a node that is one of several etcd members. flanneld can use the other members, so it neither
	// stops with the local one nor requires it.
	besideEtcd = "[Unit]\nWants=etcd.service\nAfter=etcd.service\n"
)

// Node is flannel on one node.
type Node struct {
	Address   netip.Addr
	Endpoints []string
	Prefix    string
	// CA and Client are for TLS to etcd. An external etcd may need neither.
	CA     string
	Client pki.Pair
	// Member is true if the node is a member of flannel's etcd.
	Member bool
}

// Bootstrap returns flannel's files and units, for either orchestrator. The units read /etc/sysconfig/flanneld each time they start,
// and start only once the secret files have arrived.
func (n Node) Bootstrap() bootstrap.Config {
	variables := map[string]string{
		EndpointsVariable: strings.Join(n.Endpoints, ","),
		PrefixVariable:    n.Prefix,
		OptionsVariable:   fmt.Sprintf("--iface=%s --ip-masq", n.Address),
	}
	var login []bootstrap.File
	for _, f := range []struct{ variable, name, content string }{
		{CAVariable, "ca.crt", n.CA}, {CertVariable, "client.crt", n.Client.Cert}, {KeyVariable, "client.key", n.Client.Key},
	} {
		if f.content != "" {
			variables[f.variable] = pkiDir + f.name
			login = append(login, bootstrap.Secret(pkiDir+f.name, f.content).Restarts(Unit))
		}
	}
	if n.Client.Key == "" {
		login = append(login, bootstrap.Secret(noKeyMarker, "flannel's etcd asks for no certificate.\n"))
	}
	config := bootstrap.Config{
		Files: append([]bootstrap.File{
			bootstrap.Env("/etc/sysconfig/flanneld", variables).Restarts(Unit),
			bootstrap.Script("flannel-env", envScript),
			bootstrap.Script("flannel-config", configScript),
			bootstrap.Script("flanneld-start", startScript),
			bootstrap.Text("/etc/systemd/network/10-flannel.link", linkFile),
		}, login...),
		Units: []bootstrap.Unit{
			{Name: configUnitName, Content: configUnit},
			{Name: Unit, Content: flanneldUnit, Enable: true},
		},
	}
	switch {
	case n.Member && len(n.Endpoints) == 1:
		config.Files = append(config.Files, bootstrap.DropIn(configUnitName, "etcd.conf", afterEtcd))
	case n.Member:
		config.Files = append(config.Files, bootstrap.DropIn(configUnitName, "etcd.conf", besideEtcd))
	}
	return config
}

const seededFile = "/etc/flannel/seeded.env"

// SeedCopy returns what a control-plane node gets once the config is seeded: a copy from which it restores a lost config, and a
// certificate that may write it.
func SeedCopy(config Config, prefix string, root pki.Pair) bootstrap.Config {
	return bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Secret(pkiDir+"root.crt", root.Cert),
		bootstrap.Secret(pkiDir+"root.key", root.Key),
		bootstrap.Env(seededFile, map[string]string{
			"SEEDED_KEY":      ConfigKey(prefix),
			"SEEDED_CONFIG":   config.String(),
			"SEEDED_CERTFILE": pkiDir + "root.crt",
			"SEEDED_KEYFILE":  pkiDir + "root.key",
		}),
		bootstrap.DropIn("etcd.service", "flannel.conf", wantsFlannel),
	}}
}

// ExternalSeedCopy is SeedCopy for an external etcd, for which the node has only flannel's own credentials.
func ExternalSeedCopy(config Config, prefix string) bootstrap.Config {
	return bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Env(seededFile, map[string]string{"SEEDED_KEY": ConfigKey(prefix), "SEEDED_CONFIG": config.String()}),
	}}
}

// DeleteConfigCommand is what root runs on a control-plane node to remove the config.
func DeleteConfigCommand(endpoint, prefix string) string {
	return fmt.Sprintf("etcdctl --endpoints %s --cacert %[2]sca.crt --cert %[2]sroot.crt --key %[2]sroot.key del %s", endpoint, pkiDir, ConfigKey(prefix))
}
