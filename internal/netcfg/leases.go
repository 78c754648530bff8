package netcfg

import (
	"context"
	"encoding/json"
	"net/netip"
	"path"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Lease is a subnet that flannel has given to the node with the address.
type Lease struct {
	Address netip.Addr
	Subnet  netip.Prefix
}

// Leases lists flannel's leases. Like flannel, it passes over keys that are none.
func Leases(ctx context.Context, kv clientv3.KV, prefix string) ([]Lease, error) {
	reply, err := kv.Get(ctx, LeasesKey(prefix)+"/", clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	var leases []Lease
	for _, pair := range reply.Kvs {
		var value struct{ PublicIP netip.Addr }
		subnet, err := netip.ParsePrefix(strings.Replace(path.Base(string(pair.Key)), "-", "/", 1))
		if err == nil && json.Unmarshal(pair.Value, &value) == nil {
			leases = append(leases, Lease{Address: value.PublicIP, Subnet: subnet})
		}
	}
	return leases, nil
}
