package reconcile

import (
	"context"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/spec"
)

// refuseSmallerQuota keeps a file from lowering etcd's quota to near the size of its database, which would stop all writes.
func refuseSmallerQuota(ctx context.Context, c *maintenance.Task, saved, file *spec.Cluster) error {
	if !saved.Reliability.MaintainEtcd || file.Reliability.MaintainEtcd || !saved.RunsEtcd() {
		return nil
	}
	// An etcd that does not answer is refused when the nodes are examined.
	if observed := observe.Etcd(ctx, c.Cluster, observe.Timeout); observed != nil {
		return fitsDefaultQuota(observed.Fullest())
	}
	return nil
}

func fitsDefaultQuota(member health.EtcdMember) error {
	// Any other quota is the user's own, and stays.
	if member.Quota != etcd.TunedQuota {
		return nil
	}
	if member.Quota = etcd.DefaultQuota; !member.NearlyFull() {
		return nil
	}
	return failure.New(failure.Refused, "without reliability.maintainEtcd, etcd's database on %s would take %s; nothing was changed", member.Node, member.Usage()).
		WithFix("Leave the key on, or first set ETCD_QUOTA_BACKEND_BYTES to more than 4 GiB in a drop-in for etcd.service.")
}
