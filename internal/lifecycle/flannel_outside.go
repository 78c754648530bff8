package lifecycle

import (
	"context"
	"fmt"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// prefixTaken is the kind of the step after which nodes may hold leases in an outside etcd.
const prefixTaken = "flannel-prefix"

const plaintextWarning = "flannel's etcd has no TLS, so whoever reaches it can read and reroute the pods' network."

func describeFlannel(op *Operation, f spec.Flannel) {
	where := "etcd"
	if f.HasExternalEtcd() {
		where = "the outside etcd at " + strings.Join(f.EtcdEndpoints, ",")
	}
	op.fact("flannel", fmt.Sprintf("%s over %s, under %s in %s", f.Network, f.Backend, f.EtcdPrefix, where))
	if spec.Plaintext(f.EtcdEndpoints) {
		op.warn(plaintextWarning)
	}
}

// withOutsideEtcd goes through the first node, whose way to etcd is the one that matters.
func (f *fleet) withOutsideEtcd(use func(*etcd.Client) error) error {
	record := f.store.Cluster()
	client, err := etcd.ConnectExternal(record.Spec.Flannel.EtcdEndpoints, outsideLogin(record), f.inside)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func (c creation) seedOutside() *engine.Step {
	prefix, config := c.spec.Flannel.EtcdPrefix, netcfg.NewConfig(c.spec.Flannel)
	put := engine.Change("put flannel's config at "+netcfg.ConfigKey(prefix), func(ctx context.Context) error {
		return c.withOutsideEtcd(func(client *etcd.Client) error {
			_, err := netcfg.Put(ctx, client, prefix, config)
			return err
		})
	})
	return c.graph.Add(engine.Step{
		ID: "flannel-config", Title: "flannel's config in the outside etcd", Phase: phaseFlannel,
		Fix: "Let node-0 reach that etcd, or put the right flannel.etcdEndpoints in the file. Then run the same command again.",
		Check: func(ctx context.Context) (verdict engine.Verdict, err error) {
			err = c.withOutsideEtcd(func(client *etcd.Client) (err error) {
				if err := c.prefixIsFree(ctx, client); err != nil {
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
func (c creation) prefixIsFree(ctx context.Context, client *etcd.Client) error {
	if c.store.Cluster().Used[prefixTaken] {
		return nil
	}
	const shown = 5
	prefix := c.spec.Flannel.EtcdPrefix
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

func (c creation) takePrefix() *engine.Step {
	return c.graph.Add(engine.Step{
		ID: prefixTaken, Title: "flannel's prefix", Phase: phaseFlannel,
		Check: func(context.Context) (engine.Verdict, error) {
			if c.store.Cluster().Used[prefixTaken] {
				return engine.Done(c.spec.Flannel.EtcdPrefix), nil
			}
			return engine.Change("record that the cluster uses "+c.spec.Flannel.EtcdPrefix, func(context.Context) error {
				return c.store.Update(func(c *state.Cluster) { c.Used[prefixTaken] = true })
			}), nil
		},
	})
}

// flannelLeftovers says what a delete leaves in an outside etcd. flannel's keys
// carry no mark, and others may have come to rely on the config.
func flannelLeftovers(c state.Cluster) []string {
	f := c.Spec.Flannel
	if !f.HasExternalEtcd() || !c.Used[prefixTaken] && !c.Used["flannel-config"] {
		return nil
	}
	return []string{fmt.Sprintf("kcl removes nothing from the outside etcd at %s: %s stays, and the leases under %s/ run out within 24 hours. "+
		"If nothing else uses them, `etcdctl del --prefix %s/` removes both.",
		strings.Join(f.EtcdEndpoints, ","), netcfg.ConfigKey(f.EtcdPrefix), netcfg.LeasesKey(f.EtcdPrefix), f.EtcdPrefix)}
}
