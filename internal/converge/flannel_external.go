package converge

import (
	"context"
	"fmt"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/state"
)

func seedOutside(c Builder) *engine.Step {
	prefix, config := c.Spec.Flannel.EtcdPrefix, netcfg.NewConfig(c.Spec.Flannel)
	put := engine.Change("put flannel's config at "+netcfg.ConfigKey(prefix), func(ctx context.Context) error {
		return c.Clients.Etcd.WithExternal(func(client *etcd.Client) error {
			_, err := netcfg.Put(ctx, client, prefix, config)
			return err
		})
	})
	return c.Graph.Add(engine.Step{
		ID: "flannel-config", Title: "flannel's config in the outside etcd", Phase: operation.PhaseFlannel,
		Fix: "Let node-0 reach that etcd, or put the right flannel.etcdEndpoints in the file. Then run the same command again.",
		Check: func(ctx context.Context) (verdict engine.Verdict, err error) {
			err = c.Clients.Etcd.WithExternal(func(client *etcd.Client) (err error) {
				if err := prefixIsFree(ctx, c, client); err != nil {
					return err
				}
				if verdict, err = netcfg.Seed(ctx, client, prefix, config); !verdict.IsDone() {
					verdict = put // Seed's own change would use a client that is closed by then.
				}
				return err
			})
			return verdict, err
		},
	})
}

// prefixIsFree cannot go by addresses, which repeat in other clusters' networks.
// But until the prefix is taken, no node of this cluster can have a lease.
func prefixIsFree(ctx context.Context, c Builder, client *etcd.Client) error {
	if c.Store.Cluster().Reached(state.FlannelPrefixClaimed) {
		return nil
	}
	const shown = 5
	prefix := c.Spec.Flannel.EtcdPrefix
	leases, err := netcfg.Leases(ctx, client, prefix)
	if err != nil || len(leases) == 0 {
		return err
	}
	var evidence []string
	for _, lease := range leases[:min(len(leases), shown)] {
		evidence = append(evidence, fmt.Sprintf("%s is leased to %s", lease.Subnet, lease.Address))
	}
	return failure.New(failure.Refused, "%s in the outside etcd holds someone else's leases (%d in all)", prefix, len(leases)).WithEvidence(evidence).
		WithFix("Choose another flannel.etcdPrefix, and run the same command again. If they are a deleted cluster's, `etcdctl del --prefix %s/` frees this one.", netcfg.LeasesKey(prefix))
}

func takePrefix(c Builder) *engine.Step {
	return c.Graph.Add(engine.Step{
		ID: "flannel-prefix", Title: "flannel's prefix", Phase: operation.PhaseFlannel,
		Check: func(context.Context) (engine.Verdict, error) {
			if c.Store.Cluster().Reached(state.FlannelPrefixClaimed) {
				return engine.Done(c.Spec.Flannel.EtcdPrefix), nil
			}
			return engine.Change("record that the cluster uses "+c.Spec.Flannel.EtcdPrefix, func(context.Context) error {
				return c.Store.Reach(state.FlannelPrefixClaimed)
			}), nil
		},
	})
}
