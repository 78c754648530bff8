package api_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/volumeattach"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
)

// storageDriver records what it is told about volumes.
type storageDriver struct {
	*fakeDriver
	changes []string
	mounted bool
}

func (d *storageDriver) record(format string, args ...any) error {
	d.locked(func() { d.changes = append(d.changes, fmt.Sprintf(format, args...)) })
	return nil
}

func (d *storageDriver) recorded() (changes []string) {
	d.locked(func() { changes = slices.Clone(d.changes) })
	return changes
}

func (d *storageDriver) Attach(_ string, v compute.Volume) error {
	return d.record("attach %s as %s with %d GiB", v.ID, v.Device, v.Bytes>>30)
}

func (d *storageDriver) Detach(_ context.Context, _, id string) error {
	if d.mounted {
		return errors.New("it is mounted")
	}
	return d.record("detach %s", id)
}

func (d *storageDriver) Copy(_ context.Context, from, to string) error {
	return d.record("copy %s to %s", from, to)
}

func (d *storageDriver) Erase(id string) error { return d.record("erase %s", id) }

func TestAVolumeIsAttachedExtendedAndDetached(t *testing.T) {
	driver := &storageDriver{fakeDriver: newDriver()}
	staged(t, api.Options{Driver: driver}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		server, id := must(s.boot(s.serverOpts("a"))), must(s.create(volumes.CreateOpts{Size: 1}))
		settle()
		attach := func() error {
			return volumeattach.Create(s.ctx, s.compute, server, volumeattach.CreateOpts{VolumeID: id}).Err
		}
		check(t, attach())
		refused(t, attach(), 400, "status must be available")
		equal(t, "its device", must(volumeattach.Get(s.ctx, s.compute, server, id).Extract()).Device, "/dev/vdb")
		equal(t, "its server", s.volume(id).Attachments[0].ServerID, server)

		extend := func(size int) error {
			return volumes.ExtendSize(s.ctx, s.cinder, id, volumes.ExtendSizeOpts{NewSize: size}).Err
		}
		refused(t, extend(2), 400, "status must be 'available' to extend")
		s.cinder.Microversion = "3.42"
		refused(t, extend(1), 400, "must be greater than current size")
		refused(t, extend(1001), 413, "exceeds allowed gigabytes quota")
		check(t, extend(2))

		driver.mounted = true
		check(t, volumeattach.Delete(s.ctx, s.compute, server, id).Err)
		settle()
		equal(t, "while it is mounted", s.volume(id).Status, "in-use")
		driver.mounted = false
		check(t, volumeattach.Delete(s.ctx, s.compute, server, id).Err)
		settle()
		refused(t, volumeattach.Get(s.ctx, s.compute, server, id).Err, 404, "is not attached")

		check(t, attach())
		check(t, servers.Delete(s.ctx, s.compute, server).Err)
		settle()
		check(t, s.delete(id))
		settle()
		attached := "attach " + id + " as /dev/vdb with "
		equal(t, "the driver's orders", driver.recorded(),
			[]string{attached + "1 GiB", attached + "2 GiB", "detach " + id, attached + "2 GiB", "erase " + id})
	})
}

func TestACopyHasTheDataOfItsSnapshot(t *testing.T) {
	driver := &storageDriver{fakeDriver: newDriver()}
	staged(t, api.Options{Driver: driver}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		original := must(s.create(volumes.CreateOpts{Size: 1}))
		settle()
		snapshot := must(snapshots.Create(s.ctx, s.cinder, snapshots.CreateOpts{VolumeID: original}).Extract()).ID
		settle()
		restored, clone := must(s.create(volumes.CreateOpts{SnapshotID: snapshot})), must(s.create(volumes.CreateOpts{SourceVolID: original}))
		equal(t, "the driver's orders", driver.recorded(),
			[]string{"copy " + original + " to " + snapshot, "copy " + snapshot + " to " + restored, "copy " + original + " to " + clone})
	})
}
