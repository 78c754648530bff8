// Package dockerd renders the files and units that run Docker on a Swarm node. Its functions are pure: they reach no node.
package dockerd

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

var (
	//go:embed assets/docker.service
	dockerUnitFile string
	//go:embed assets/docker-last.conf
	lastDropIn string
	//go:embed assets/docker.socket
	socketFile string
	//go:embed assets/docker-containerd.service
	containerdUnitFile string
	//go:embed assets/containerd.toml
	containerdConfig string
	//go:embed assets/dockerd-start.sh
	startScript string
	//go:embed assets/dockerd-rotate-logs.sh
	rotateLogsScript string
	//go:embed assets/flanneld-docker.conf
	flannelDropIn string
	//go:embed assets/flannel-docker.sh
	flannelScript string
)

const (
	// Unit runs dockerd.
	Unit = "docker.service"

	// APIPort serves Docker's API with mutual TLS. Managers listen on all addresses, and workers only on loopback.
	APIPort = 2376
	// ManagerPort is where nodes reach the managers.
	ManagerPort = 2377
	// GossipPort is where nodes exchange information about their containers, over TCP and UDP.
	GossipPort = 7946
	// OverlayPort is the UDP port that carries overlay networks.
	OverlayPort = 4789
	// FirstPublishedPort is the lowest port that Swarm picks for a service.
	FirstPublishedPort = 30000
	// LastPublishedPort is the highest.
	LastPublishedPort = 32767

	// ServerCertFile is the certificate of a node's API. dockerd reads it only when it starts.
	ServerCertFile = pkiDir + "server.crt"
	// Loopback is the only address at which a worker's API listens.
	Loopback = "127.0.0.1"

	containerdUnit = "docker-containerd.service"
	pkiDir         = "/etc/docker/pki/"
)

// Services lists the units that Swarm needs on every node, in the order in which they start.
func Services() []string { return []string{containerdUnit, Unit} }

// Host is a Swarm node with its address.
type Host struct {
	spec.Node
	Address netip.Addr
}

// ServerRequest describes the certificate of the node's API. A manager's is also valid for the cluster's endpoints, once they exist.
func (h Host) ServerRequest(endpoints ...string) pki.Request {
	hosts := []string{h.Address.String(), Loopback}
	if h.ControlPlane {
		hosts = append(hosts, endpoints...)
	}
	return pki.Request{Name: h.Server, Hosts: hosts}
}

// Bootstrap returns Docker's files and units. ca is the CA certificate whose clients may use the API.
func (h Host) Bootstrap(cluster *spec.Cluster, ca string, server pki.Pair) bootstrap.Config {
	env := bootstrap.Env("/etc/kcl/docker.env", map[string]string{
		"KCL_ADDRESS":        h.Address.String(),
		"KCL_DOCKER_OPTIONS": strings.Join(h.options(cluster), " "),
	})
	return bootstrap.Merge(startCommand(cluster), bootstrap.Config{
		Files: []bootstrap.File{
			env.Restarts(Unit),
			bootstrap.Script("dockerd-start", startScript),
			bootstrap.Script("flannel-docker", flannelScript),
			bootstrap.DropIn(netcfg.Unit, "docker.conf", flannelDropIn),
			bootstrap.Text("/etc/docker/containerd.toml", containerdConfig),
			// The key comes last: the unit waits for it.
			bootstrap.Secret(pkiDir+"ca.crt", ca).Restarts(Unit),
			bootstrap.Secret(ServerCertFile, server.Cert),
			bootstrap.Secret(pkiDir+"server.key", server.Key).Restarts(Unit),
		},
		Units: []bootstrap.Unit{
			{Name: containerdUnit, Content: containerdUnitFile},
			{Name: "docker.socket", Content: socketFile},
			{Name: Unit, Content: dockerUnitFile, Enable: true},
		},
	})
}

// startCommand returns the drop-in that says how dockerd is started, with or without log rotation.
func startCommand(cluster *spec.Cluster) (config bootstrap.Config) {
	dropIn := lastDropIn
	if cluster.Reliability.RotateLogs {
		script := bootstrap.Script("dockerd-rotate-logs", rotateLogsScript)
		dropIn += "ExecStart=\nExecStart=" + script.Path + " /etc/docker/daemon.json " + bootstrap.BinDir + "/dockerd-start\n"
		config.Files = append(config.Files, script)
	}
	config.Files = append(config.Files, bootstrap.DropIn(Unit, "zz-kcl.conf", dropIn).Restarts(Unit))
	return config
}

func (h Host) options(cluster *spec.Cluster) []string {
	listen := Loopback
	if h.ControlPlane {
		listen = "0.0.0.0"
	}
	_, bridges := AddressPools(cluster.Network.Services)
	return append([]string{
		fmt.Sprintf("--host=tcp://%s:%d", listen, APIPort),
		"--tlsverify", "--tlscacert=" + pkiDir + "ca.crt", "--tlscert=" + ServerCertFile, "--tlskey=" + pkiDir + "server.key",
		fmt.Sprintf("--default-address-pool=base=%s,size=%d", bridges, NetworkBits),
	}, mirrorOptions(cluster)...)
}

// NetworkBits is the prefix length of each network that Docker allocates from a pool.
const NetworkBits = 24

// AddressPools splits the service CIDR in two. That CIDR overlaps neither the nodes' subnet nor flannel's
// network, whereas Docker's default pools begin with kcl's default subnet.
func AddressPools(services netip.Prefix) (overlays, bridges netip.Prefix) {
	bits, upper := services.Bits()+1, services.Addr().As4()
	binary.BigEndian.PutUint32(upper[:], binary.BigEndian.Uint32(upper[:])|1<<(32-bits))
	return netip.PrefixFrom(services.Addr(), bits), netip.PrefixFrom(netip.AddrFrom4(upper), bits)
}
