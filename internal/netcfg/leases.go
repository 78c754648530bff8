package netcfg

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/failure"
)

// Lease is a subnet that flannel has given to the node with the address.
type Lease struct {
	Address netip.Addr
	Subnet  netip.Prefix
	// IPv6Subnet is valid only in a dual-stack network.
	IPv6Subnet netip.Prefix
	Backend    string

	id  clientv3.LeaseID
	key string
}

// Reserved reports whether the lease never expires.
func (l Lease) Reserved() bool { return l.id == clientv3.NoLease }

// Leases lists flannel's leases, sorted by subnet. Like flannel, it skips keys that are not leases.
func Leases(ctx context.Context, kv clientv3.KV, prefix string) ([]Lease, error) {
	reply, err := kv.Get(ctx, LeasesKey(prefix)+"/", clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	var leases []Lease
	for _, pair := range reply.Kvs {
		var value struct {
			PublicIP    netip.Addr
			BackendType string
		}
		four, six, _ := strings.Cut(strings.ReplaceAll(path.Base(string(pair.Key)), "-", "/"), "&")
		subnet, err := netip.ParsePrefix(four)
		if err == nil && json.Unmarshal(pair.Value, &value) == nil {
			subnet6, _ := netip.ParsePrefix(six) // Most have none.
			leases = append(leases, Lease{Address: value.PublicIP, Subnet: subnet, IPv6Subnet: subnet6, Backend: value.BackendType, id: clientv3.LeaseID(pair.Lease), key: string(pair.Key)})
		}
	}
	slices.SortStableFunc(leases, func(a, b Lease) int { return a.Subnet.Addr().Compare(b.Subnet.Addr()) })
	return leases, nil
}

// Lessor is the part of etcd's lease API that TimesLeft needs.
type Lessor interface {
	TimeToLive(ctx context.Context, id clientv3.LeaseID, opts ...clientv3.LeaseOption) (*clientv3.LeaseTimeToLiveResponse, error)
}

// TimesLeft returns the time until each lease expires. It is 0 for a reservation.
func TimesLeft(ctx context.Context, lessor Lessor, leases []Lease) ([]time.Duration, error) {
	const atOnce = 16
	left := make([]time.Duration, len(leases))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, lease := range leases {
		if lease.Reserved() {
			continue
		}
		group.Go(failure.Guarded(func() error {
			reply, err := lessor.TimeToLive(ctx, lease.id)
			if err != nil {
				return fmt.Errorf("ask when the lease of %s expires: %w", lease.Subnet, err)
			}
			left[i] = time.Duration(max(reply.TTL, 0)) * time.Second
			return nil
		}))
	}
	return left, group.Wait()
}
