package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/yamlfile"
)

// The backends of flannel.
const (
	BackendVXLAN  = "vxlan"
	BackendHostGW = "host-gw"
)

// Flannel is the pods' network.
type Flannel struct {
	Network    netip.Prefix `json:"network"`
	SubnetLen  int          `json:"subnetLen"`
	Backend    string       `json:"backend" read:"fold"`
	EtcdPrefix string       `json:"etcdPrefix"`
	// EtcdEndpoints name an outside etcd. With none, flannel uses the cluster's own.
	EtcdEndpoints []string `json:"etcdEndpoints,omitempty"`
	// These are paths on the machine that runs kcl.
	EtcdCAFile   string `json:"etcdCAFile,omitempty"`
	EtcdCertFile string `json:"etcdCertFile,omitempty"`
	EtcdKeyFile  string `json:"etcdKeyFile,omitempty"`
}

// Outside reports whether flannel's keys are in an etcd that is not the cluster's.
func (f Flannel) Outside() bool { return len(f.EtcdEndpoints) > 0 }

// RunsEtcd is false of a cluster in which nothing would use an etcd of its own.
func (c *Cluster) RunsEtcd() bool { return c.Engine != EngineSwarm || !c.Flannel.Outside() }

// Plaintext reports whether etcd's endpoints, which have been checked, lack TLS.
func Plaintext(endpoints []string) bool {
	return len(endpoints) > 0 && strings.HasPrefix(endpoints[0], "http://")
}

// SplitEndpoints takes apart the value of FLANNEL_ETCD_ENDPOINTS.
func SplitEndpoints(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// EndpointForm is the advice for an error of ParseEndpoints.
const EndpointForm = "Write each like https://etcd.example.org:2379."

// ParseEndpoints checks etcd's addresses, and spells each as scheme://host:port.
func ParseEndpoints(texts []string) ([]string, error) {
	var endpoints []string
	for _, text := range texts {
		if strings.Contains(text, "@") {
			return nil, errors.New("an endpoint holds a login, and kcl logs in to etcd by certificate only")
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
		// etcd's client takes the first one's scheme for all.
		if endpoints = append(endpoints, u.Scheme+"://"+u.Host); Plaintext(endpoints) != (u.Scheme == "http") {
			return nil, errors.New("some endpoints are http and some https")
		}
	}
	return endpoints, nil
}

// EndpointsSetting is a document that sets flannel.etcdEndpoints from a variable's text.
func EndpointsSetting(source, text string) Document {
	doc := Setting(source, "flannel.etcdEndpoints", "")
	list := yamlfile.Get(doc.Root, "flannel", "etcdEndpoints")
	*list = yaml.Node{Kind: yaml.SequenceNode}
	for _, endpoint := range SplitEndpoints(text) {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: endpoint})
	}
	return doc
}

// SetsFlannel reports whether the document gives a value to a key under flannel.
func (d Document) SetsFlannel(key string) bool {
	return !yamlfile.IsNull(yamlfile.Get(d.Root, "flannel", key))
}

// FlannelPath locates the file that a key under flannel names. A relative path
// starts at the folder of the document that holds it, and is "" if that was a
// default of an earlier run.
func (r *Resolved) FlannelPath(key, path string) string {
	switch at, written := r.positions["flannel."+key]; {
	case path == "", filepath.IsAbs(path), homedir.HasTilde(path):
		return path
	case written:
		return filepath.Join(filepath.Dir(at.File), filepath.FromSlash(path))
	}
	return ""
}
