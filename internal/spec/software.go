package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
)

// Software is the part of a cluster file that a running node cannot take without restarting
// its services. Each node has its own copy, so that nodes change one after another.
//
// The state stores it under the digest of its JSON, so the fields keep their order, and a new field must be omitted when
// it is zero. Each rolling key needs a field here with the same Go name, unless its whole section has one.
type Software struct {
	Version     string            `json:"version"`
	Components  Components        `json:"components"`
	Mirrors     Mirrors           `json:"mirrors,omitzero"`
	Proxy       Proxy             `json:"proxy,omitzero"`
	NTP         []string          `json:"ntp,omitempty"`
	DNS         []netip.Addr      `json:"dns,omitempty"`
	Kubelet     Settings          `json:"kubelet,omitempty"`
	Containerd  Settings          `json:"containerd,omitempty"`
	Kubeadm     Settings          `json:"kubeadm,omitempty"`
	KubeProxy   Settings          `json:"kubeProxy,omitempty"`
	ExtraArgs   map[string]string `json:"extraArgs,omitempty"`
	Security    Security          `json:"security,omitzero"`
	Reliability Reliability       `json:"reliability,omitzero"`
	OIDC        OIDC              `json:"oidc,omitzero"`
	Monitoring  bool              `json:"monitoring,omitempty"`
	// Pools holds the pools' own settings. A node reads only those of its pool.
	Pools map[string]PoolSettings `json:"pools,omitempty"`
}

// Software returns the keys of the file whose policy is Rolling or RollingControlPlane.
func (c *Cluster) Software() (s Software) {
	for _, key := range rollingKeys() {
		key.inSoftware(&s).Set(key.inCluster(c))
	}
	s.Pools = c.SettingsByPool()
	return s
}

// WithSoftware returns the file as a node that runs the given software sees it.
func (c *Cluster) WithSoftware(s Software) *Cluster {
	file := c.WithPoolSettings(func(pool string, _ PoolSettings) PoolSettings { return s.Pools[pool] })
	for _, key := range rollingKeys() {
		key.inCluster(file).Set(key.inSoftware(&s))
	}
	return file
}

// Same reports whether a node of the given pool would notice no difference.
func (s Software) Same(other Software, pool string) bool {
	s.Pools, other.Pools = map[string]PoolSettings{pool: s.Pools[pool]}, map[string]PoolSettings{pool: other.Pools[pool]}
	for _, key := range rollingKeys() {
		if key.policy == RollingControlPlane && pool != ControlPlanePool {
			key.inSoftware(&s).SetZero()
			key.inSoftware(&other).SetZero()
		}
	}
	return Digest(s) == Digest(other)
}

// rollingKey locates one key in both Cluster and Software.
type rollingKey struct {
	policy            Policy
	cluster, software []int
}

func (k rollingKey) inCluster(c *Cluster) reflect.Value {
	return reflect.ValueOf(c).Elem().FieldByIndex(k.cluster)
}

func (k rollingKey) inSoftware(s *Software) reflect.Value {
	return reflect.ValueOf(s).Elem().FieldByIndex(k.software)
}

// rollingKeys is computed once, because a plan compares the software of every node.
var rollingKeys = sync.OnceValue(func() []rollingKey { return findRollingKeys(reflect.TypeFor[Cluster](), nil, nil) })

// findRollingKeys searches a section, given its index in Cluster and, if Software has the whole section, its index there.
func findRollingKeys(section reflect.Type, inCluster, inSoftware []int) (keys []rollingKey) {
	for _, f := range Fields(section) {
		key := rollingKey{policy: Policy(f.Tag.Get("change")), cluster: slices.Concat(inCluster, f.Index)}
		if inSoftware != nil {
			key.software = slices.Concat(inSoftware, f.Index)
		} else if own, found := reflect.TypeFor[Software]().FieldByName(f.Name); found {
			key.software = own.Index
		}
		switch {
		case key.policy == Rolling, key.policy == RollingControlPlane:
			keys = append(keys, key)
		case key.policy == "" && f.Type.Kind() == reflect.Struct && f.Type != reflect.TypeFor[ControlPlane]():
			keys = append(keys, findRollingKeys(f.Type, key.cluster, key.software)...)
		}
	}
	return keys
}

// Digest returns a short hash of a part of a cluster file.
func Digest(part any) string {
	data, _ := json.Marshal(part) // Every part has been read from YAML or JSON.
	return fmt.Sprintf("%.6x", sha256.Sum256(data))
}

// WithSoftwareOf returns the file with the versions and node settings of another.
func (c *Cluster) WithSoftwareOf(other *Cluster) *Cluster {
	file := c.WithSoftware(other.Software())
	file.Components = other.Components
	return file
}

// RolledBack returns the software that a node goes back to after a failed update: the last good Kubernetes and settings.
// The other components keep their releases, since an older etcd or containerd may not read what a newer one has written.
func (s Software) RolledBack(good Software) Software {
	has := s.Components
	if has.Containerd != good.Components.Containerd {
		good.Containerd = s.Containerd
	}
	good.Components.Containerd, good.Components.Runc, good.Components.CNI = has.Containerd, has.Runc, has.CNI
	good.Components.Etcd, good.Components.Flannel = has.Etcd, has.Flannel
	return good
}

// WithAPIServerOf returns the software with the API server's settings taken from other.
func (s Software) WithAPIServerOf(other Software) Software {
	kubeadm := maps.Collect(maps.All(other.Kubeadm))
	for _, component := range []string{"controllerManager", "scheduler"} {
		if delete(kubeadm, component); s.Kubeadm[component] != nil {
			kubeadm[component] = s.Kubeadm[component]
		}
	}
	s.ExtraArgs, s.OIDC, s.Kubeadm, s.Security = other.ExtraArgs, other.OIDC, kubeadm, other.Security
	return s
}
