package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// The backends of flannel.
const (
	BackendVXLAN  = "vxlan"
	BackendHostGW = "host-gw"
)

// Flannel is the pods' network.
type Flannel struct {
	Network    netip.Prefix `json:"network" change:"never" until:"pod-routes"`
	SubnetLen  int          `json:"subnetLen" change:"never" until:"flannel-config"`
	Backend    string       `json:"backend" read:"fold" change:"never" until:"pod-routes"`
	EtcdPrefix string       `json:"etcdPrefix" change:"never" until:"flannel-config"`
	// EtcdEndpoints are those of an external etcd. If there are none, flannel uses the cluster's own etcd.
	EtcdEndpoints []string `json:"etcdEndpoints,omitempty" change:"never" until:"flannel-config"`
	// These are paths on the machine that runs kcl.
	EtcdCAFile   string `json:"etcdCAFile,omitempty" change:"never" until:"unlimited"`
	EtcdCertFile string `json:"etcdCertFile,omitempty" change:"never" until:"unlimited"`
	EtcdKeyFile  string `json:"etcdKeyFile,omitempty" change:"never" until:"unlimited"`
}

// HasExternalEtcd reports whether flannel stores its keys in an external etcd.
func (f Flannel) HasExternalEtcd() bool { return len(f.EtcdEndpoints) > 0 }

// RunsEtcd reports whether the cluster has its own etcd. A swarm whose flannel uses an external etcd needs none.
func (c *Cluster) RunsEtcd() bool { return c.Engine != EngineSwarm || !c.Flannel.HasExternalEtcd() }

// Plaintext reports whether validated etcd endpoints use no TLS.
func Plaintext(endpoints []string) bool {
	return len(endpoints) > 0 && strings.HasPrefix(endpoints[0], "http://")
}

// SplitEndpoints splits the value of FLANNEL_ETCD_ENDPOINTS.
func SplitEndpoints(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// EndpointForm is the advice for an error of ParseEndpoints.
const EndpointForm = "Write each like https://etcd.example.org:2379."

// ParseEndpoints validates etcd endpoints, and normalizes each to scheme://host:port.
func ParseEndpoints(texts []string) ([]string, error) {
	var endpoints []string
	for _, text := range texts {
		if strings.Contains(text, "@") {
			return nil, errors.New("an endpoint contains credentials, and kcl logs in to etcd by certificate only")
		}
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("%q is not an address that starts with http:// or https://", text)
		}
		if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
			return nil, fmt.Errorf("%q does not end in a port", text)
		}
		if !matches(`[A-Za-z0-9._:-]+`, u.Hostname()) || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
			return nil, fmt.Errorf("%q is not just a scheme, a host and a port", text)
		}
		// etcd's client uses the scheme of the first endpoint for all of them.
		if endpoints = append(endpoints, u.Scheme+"://"+u.Host); Plaintext(endpoints) != (u.Scheme == "http") {
			return nil, errors.New("some endpoints are http and some https")
		}
	}
	return endpoints, nil
}
