package api_test

import (
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"example.com/kcl/internal/sandbox/api"
)

func TestSnapshotHoldsItsVolumeAndIsHeldByItsCopy(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s, other := newStorage(c.as(api.MemberCloud)), newStorage(c.as(api.OtherCloud))
		id := must(s.create(volumes.CreateOpts{Size: 2, Metadata: map[string]string{"k": "v"}}))
		refused(t, snapshots.Create(s.ctx, s.cinder, snapshots.CreateOpts{VolumeID: id}).Err, 400, "status must be available")
		time.Sleep(time.Minute)
		shot := must(snapshots.Create(s.ctx, s.cinder, snapshots.CreateOpts{VolumeID: id}).Extract()).ID
		refused(t, snapshots.Delete(s.ctx, s.cinder, shot).Err, 400, "Snapshot status must be")
		refused(t, snapshots.Get(s.ctx, other.cinder, shot).Err, 404, "could not be found")
		refused(t, s.delete(id), 400, "have snapshots")
		time.Sleep(time.Minute)

		refused(t, volumes.Create(s.ctx, s.cinder, volumes.CreateOpts{SnapshotID: shot, Size: 1}, nil).Err, 400, "cannot be smaller")
		restored, clone := must(s.create(volumes.CreateOpts{SnapshotID: shot})), must(s.create(volumes.CreateOpts{SourceVolID: id}))
		equal(t, "the clone", []string{s.volume(clone).SourceVolID, s.volume(clone).Metadata["k"]}, []string{id, "v"})
		check(t, snapshots.Delete(s.ctx, s.cinder, shot).Err)
		time.Sleep(time.Minute)
		equal(t, "a snapshot with a copy", must(snapshots.Get(s.ctx, s.cinder, shot).Extract()).Status, "available")

		check(t, s.delete(restored))
		time.Sleep(time.Minute)
		check(t, snapshots.Delete(s.ctx, s.cinder, shot).Err)
		time.Sleep(time.Minute)
		equal(t, "snapshots", c.countOf("snapshot"), 0)
		check(t, s.delete(id))
	})
}
