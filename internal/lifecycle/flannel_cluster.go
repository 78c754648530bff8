package lifecycle

import (
	"cmp"
	"context"
	"strings"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/netcfg"
)

// flannelIsSetUp is true once flannel has an etcd that the cluster may use.
func (c *Cluster) flannelIsSetUp() bool {
	record := c.store.Cluster()
	if record.Spec.Flannel.HasExternalEtcd() {
		return record.Used[prefixTaken]
	}
	return record.EtcdClusterID != ""
}

// withFlannelEtcd lends out a client of the etcd that holds flannel's keys.
func (c *Cluster) withFlannelEtcd(ctx context.Context, use func(*etcd.Client) error) error {
	if !c.store.Cluster().Spec.Flannel.HasExternalEtcd() {
		client, err := c.reachEtcd(ctx)
		if err != nil {
			return err
		}
		return use(client)
	}
	if err := c.gateway.Connect(ctx); err != nil {
		return err
	}
	return c.withOutsideEtcd(use)
}

func (c *Cluster) flannelLeases(ctx context.Context) (leases []netcfg.Lease, err error) {
	err = c.withFlannelEtcd(ctx, func(client *etcd.Client) (err error) {
		leases, err = netcfg.Leases(ctx, client, c.store.Cluster().Spec.Flannel.EtcdPrefix)
		return err
	})
	return leases, err
}

// examineFlannelConfig is the doctor's check of the config in etcd.
func (c *Cluster) examineFlannelConfig(ctx context.Context) (string, error) {
	flannel := c.store.Cluster().Spec.Flannel
	key, wanted := netcfg.ConfigKey(flannel.EtcdPrefix), netcfg.NewConfig(flannel)
	var verdict engine.Verdict
	err := c.withFlannelEtcd(ctx, func(client *etcd.Client) (err error) {
		verdict, err = netcfg.Seed(ctx, client, flannel.EtcdPrefix, wanted)
		return err
	})
	switch diff := failure.Describe(err).Evidence; {
	case diff != nil:
		remove := "`kcl ssh " + c.machines[0].Name + " -- sudo " + netcfg.DeleteConfigCommand(etcd.LocalEndpoint, flannel.EtcdPrefix) + "`"
		if flannel.HasExternalEtcd() {
			remove = "`etcdctl del " + key + "`"
		}
		return "", doctor.Found("flannel's config at %s was changed", key).WithEvidence(diff).
			WithFix("First remove it with %s. %s, which puts the right one back.", remove, c.mend())
	case err == nil && !verdict.IsDone():
		return "", doctor.Found("flannel's config is missing from etcd, so no flanneld can start").
			WithEvidence([]string{key + " should hold " + wanted.String()}).WithFix("%s, which puts it back.", c.mend())
	case err != nil && flannel.HasExternalEtcd() && ctx.Err() == nil:
		return "", doctor.Found("%s cannot use the outside etcd at %s: %v", c.machines[0].Name, strings.Join(flannel.EtcdEndpoints, ","), err).
			WithFix("%s", cmp.Or(failure.Describe(err).Fix, "Check that etcd."))
	}
	return key, err
}
