package reconcile

import (
	"testing"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/health"
)

func TestTheQuotaIsNotLoweredToNearTheDatabasesSize(t *testing.T) {
	for member, fits := range map[health.EtcdMember]bool{
		{Bytes: 1 << 30, Quota: etcd.TunedQuota}:    true,
		{Bytes: 1900 << 20, Quota: etcd.TunedQuota}: false,
		{Bytes: 3 << 30, Quota: 8 << 30}:            true,
	} {
		if err := fitsDefaultQuota(member); (err == nil) != fits {
			t.Errorf("%s: %v", member.Usage(), err)
		}
	}
}
