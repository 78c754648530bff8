package api_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumetypes"

	"example.com/kcl/internal/sandbox/api"
)

// storage is a session with a client for Cinder.
type storage struct {
	*session
	cinder *gophercloud.ServiceClient
	debian string
}

func newStorage(s *session) storage {
	return storage{s, must(openstack.NewBlockStorageV3(s.compute.ProviderClient, gophercloud.EndpointOpts{})), s.serverOpts("").ImageRef}
}

func (s storage) create(opts volumes.CreateOpts) (string, error) {
	volume, err := volumes.Create(s.ctx, s.cinder, opts, nil).Extract()
	return volume.ID, err
}

func (s storage) volume(id string) *volumes.Volume {
	return must(volumes.Get(s.ctx, s.cinder, id).Extract())
}

func (s storage) statuses(id string) []string {
	return statusesOf(func() string {
		if gophercloud.ResponseCodeIs(volumes.Get(s.ctx, s.cinder, id).Err, http.StatusNotFound) {
			return "gone"
		}
		return s.volume(id).Status
	})
}

func (s storage) delete(id string) error { return volumes.Delete(s.ctx, s.cinder, id, nil).Err }

func TestLifeOfAVolume(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		id := must(s.create(volumes.CreateOpts{Name: "root", Description: "Mine", Size: 2, ImageID: s.debian, VolumeType: "fast"}))
		refused(t, s.delete(id), 400, "Volume status must be available or error")
		equal(t, "bootable at first", s.volume(id).Bootable, "false")
		equal(t, "from an image", s.statuses(id), []string{"creating", "downloading", "available"})
		v := s.volume(id)
		equal(t, "the volume", []string{v.Name, v.Description, v.Bootable, v.VolumeType, v.AvailabilityZone, v.VolumeImageMetadata["image_id"]},
			[]string{"root", "Mine", "true", "fast", "nova", s.debian})
		equal(t, "volumes", c.countOf("volume"), 1)
		check(t, s.delete(id))
		refused(t, s.delete(id), 400, "Volume status must be")
		equal(t, "deleted", s.statuses(id), []string{"deleting", "gone"})

		blank := must(s.create(volumes.CreateOpts{Size: 1}))
		equal(t, "blank", s.statuses(blank), []string{"creating", "available"})
		equal(t, "its type, and whether it boots", []string{s.volume(blank).VolumeType, s.volume(blank).Bootable}, []string{"__DEFAULT__", "false"})
	})
}

func TestFailedVolume(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		check(t, c.Inject(api.Fault{Kind: api.FaultVolumeError, Name: "^bad$"}))
		bad := must(s.create(volumes.CreateOpts{Name: "bad", Size: 2, ImageID: s.debian}))
		good := must(s.create(volumes.CreateOpts{Name: "good", Size: 1}))
		equal(t, "the chosen one", s.statuses(bad), []string{"creating", "error"})
		equal(t, "the other", s.volume(good).Status, "available")
		check(t, s.delete(bad))
	})
}

func TestVolumeZonesAndTypes(t *testing.T) {
	s := newStorage(newCloud(t, api.Options{PageSize: 1, Services: api.Services{VolumeZones: []string{"ceph"}}}).as(api.MemberCloud))
	refused(t, errorOf(s.create(volumes.CreateOpts{Size: 1, AvailabilityZone: "nova"})), 400, "Availability zone 'nova' is invalid")
	equal(t, "the zone", all(s.session, availabilityzones.List(s.cinder), availabilityzones.ExtractAvailabilityZones)[0].ZoneName, "ceph")
	equal(t, "types", len(all(s.session, volumetypes.List(s.cinder, nil), volumetypes.ExtractVolumeTypes)), 2)
	check(t, errorOf(s.send(s.cinder, http.MethodGet, s.projectID+"/volumes/detail", nil)))
}

func TestNoCinder(t *testing.T) {
	s := newCloud(t, api.Options{Services: api.Services{NoCinder: true}}).as(api.MemberCloud)
	_, err := openstack.NewBlockStorageV3(s.compute.ProviderClient, gophercloud.EndpointOpts{})
	if !errors.As(err, new(*gophercloud.ErrEndpointNotFound)) {
		t.Errorf("want no endpoint, got %v", err)
	}
	refused(t, errorOf(s.boot(s.onRoot(newRoot(s.serverOpts("").ImageRef, false)))), 400, "no volume service")
}
