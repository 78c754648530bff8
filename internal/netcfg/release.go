package netcfg

import (
	"context"
	"net/netip"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/kcl/internal/engine"
)

// Released checks that a removed node's address has no lease, so that the other nodes stop routing to it.
func Released(ctx context.Context, kv clientv3.KV, prefix string, address netip.Addr) (engine.Verdict, error) {
	leases, err := Leases(ctx, kv, prefix)
	for _, lease := range leases {
		if address.IsValid() && lease.Address == address {
			return engine.Change("release flannel's subnet "+lease.Subnet.String(), func(ctx context.Context) error {
				_, err := kv.Delete(ctx, lease.key)
				return err
			}), nil
		}
	}
	return engine.Done(""), err
}
