// Package etcd runs etcd on control-plane nodes, with mutual TLS and roles.
package etcd

import (
	_ "embed"
	"net/netip"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/pki"
)

//go:embed assets/etcd-guard.sh
var guardScript string

// What other packages need to know of a member.
const (
	Unit        = "etcd.service"
	ClientPort  = 2379
	PeerPort    = 2380
	MetricsPort = 2381
	// LocalEndpoint is where a control-plane node finds its own member.
	LocalEndpoint = "https://127.0.0.1:2379"
	// RootUser may do anything. The API server needs that to compact.
	RootUser = "root"
	// EmptyStartPermit is the file without which a member with no data refuses to start.
	EmptyStartPermit = "/var/lib/kcl/etcd-may-start-empty"
	// DataMarker is a file that every member with data has.
	DataMarker = dataDir + "/member/snap/db"

	dataDir = "/var/lib/etcd"
	pkiDir  = "/etc/etcd/pki/"
)

// Member is one etcd server.
type Member struct {
	Name    string
	Address netip.Addr
}

func (m Member) url(port uint16) string {
	return "https://" + netip.AddrPortFrom(m.Address, port).String()
}

// Endpoints lists the members' client addresses.
func Endpoints(members []Member) []string {
	endpoints := make([]string, len(members))
	for i, m := range members {
		endpoints[i] = m.url(ClientPort)
	}
	return endpoints
}

// ServerRequest describes the certificate that a member shows to clients.
func (m Member) ServerRequest() pki.Request {
	return pki.Request{Name: m.Name, Hosts: []string{m.Address.String(), "127.0.0.1"}}
}

// PeerRequest describes the certificate that members show each other.
func (m Member) PeerRequest() pki.Request {
	return pki.Request{Name: m.Name, Hosts: []string{m.Address.String()}, Client: true}
}

// UserRequest describes a client's certificate. etcd takes its name as the user.
func UserRequest(user string) pki.Request { return pki.Request{Name: user, Client: true} }

// Keys are a member's certificates. Peers have a CA of their own, so
// that no client's certificate can pass as a member's.
type Keys struct {
	CA, PeerCA   string
	Server, Peer pki.Pair
}

// Peers names the members as etcd's initial cluster.
func Peers(members []Member) string {
	var peers []string
	for _, peer := range members {
		peers = append(peers, peer.Name+"="+peer.url(PeerPort))
	}
	return strings.Join(peers, ",")
}

// Start is what a member with no data needs to know.
type Start struct {
	Peers string
	// Token tells clusters apart.
	Token string
	// Joins is false for the members that found a cluster.
	Joins bool
}

// Bootstrap returns a member's files and unit.
func (m Member) Bootstrap(start Start, keys Keys, options Options) bootstrap.Config {
	variables := map[string]string{
		"ETCD_NAME":                        m.Name,
		"ETCD_DATA_DIR":                    dataDir,
		"ETCD_INITIAL_CLUSTER":             start.Peers,
		"ETCD_INITIAL_CLUSTER_TOKEN":       start.Token,
		"ETCD_LISTEN_CLIENT_URLS":          m.url(ClientPort) + "," + LocalEndpoint,
		"ETCD_ADVERTISE_CLIENT_URLS":       m.url(ClientPort),
		"ETCD_LISTEN_PEER_URLS":            m.url(PeerPort),
		"ETCD_INITIAL_ADVERTISE_PEER_URLS": m.url(PeerPort),
		"ETCD_CLIENT_CERT_AUTH":            "true",
		"ETCD_TRUSTED_CA_FILE":             pkiDir + "ca.crt",
		"ETCD_CERT_FILE":                   pkiDir + "server.crt",
		"ETCD_KEY_FILE":                    pkiDir + "server.key",
		"ETCD_PEER_CLIENT_CERT_AUTH":       "true",
		"ETCD_PEER_TRUSTED_CA_FILE":        pkiDir + "peer-ca.crt",
		"ETCD_PEER_CERT_FILE":              pkiDir + "peer.crt",
		"ETCD_PEER_KEY_FILE":               pkiDir + "peer.key",
		// The gateway calls etcd with the server's certificate, whoever asked.
		"ETCD_ENABLE_GRPC_GATEWAY": "false",
	}
	if options.Metrics {
		variables["ETCD_LISTEN_METRICS_URLS"] = "http://" + netip.AddrPortFrom(m.Address, MetricsPort).String()
	}
	if start.Joins {
		variables["ETCD_INITIAL_CLUSTER_STATE"] = "existing"
	}
	return bootstrap.Merge(options.service(), bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Env("/etc/etcd/etcd.env", variables).Restarts(Unit),
		bootstrap.Script("etcd-guard", guardScript),
		// Each key comes after its certificate: the unit waits for the keys.
		options.pkiFile("ca.crt", keys.CA).Restarts(Unit),
		options.pkiFile("peer-ca.crt", keys.PeerCA).Restarts(Unit),
		options.pkiFile("server.crt", keys.Server.Cert),
		options.pkiFile("server.key", keys.Server.Key),
		options.pkiFile("peer.crt", keys.Peer.Cert),
		options.pkiFile("peer.key", keys.Peer.Key),
	}})
}
