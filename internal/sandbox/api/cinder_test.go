package api_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/limits"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/quotasets"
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
		refused(t, newStorage(c.as(api.OtherCloud)).delete(id), 404, "itemNotFound")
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

func TestVolumeRefusals(t *testing.T) {
	c := newCloud(t, api.Options{Services: api.Services{VolumeZones: []string{"ceph"}}})
	s := newStorage(c.as(api.MemberCloud))
	for want, opts := range map[string]volumes.CreateOpts{
		"'size' is a required property":       {Name: "a"},
		"field/attribute size":                {Size: -1},
		"field/attribute name":                {Size: 1, Name: strings.Repeat("a", 256)},
		"field/attribute k.":                  {Size: 1, Metadata: map[string]string{"k": strings.Repeat("a", 256)}},
		"Availability zone 'nova' is invalid": {Size: 1, AvailabilityZone: "nova"},
		"Invalid image identifier":            {Size: 2, ImageID: "gone"},
		"Image virtual size is 2GB":           {Size: 1, ImageID: s.debian},
	} {
		refused(t, errorOf(s.create(opts)), 400, want)
	}
	refused(t, errorOf(s.create(volumes.CreateOpts{Size: 1, VolumeType: "slow"})), 404, "Volume type with name slow could not be found")
	equal(t, "volumes", c.countOf("volume"), 0)
	equal(t, "the zone", all(s.session, availabilityzones.List(s.cinder), availabilityzones.ExtractAvailabilityZones)[0].ZoneName, "ceph")
	check(t, errorOf(s.send(s.cinder, http.MethodGet, s.projectID+"/volumes/detail", nil)))
	refused(t, errorOf(s.send(s.cinder, http.MethodGet, c.as(api.OtherCloud).projectID+"/volumes", nil)), 400, "Malformed request url")
	s.cinder.Microversion = "3.71"
	refused(t, errorOf(s.create(volumes.CreateOpts{Size: 1})), 406, "maximum is 3.70")
}

func TestVolumeListsAndQuota(t *testing.T) {
	c := newCloud(t, api.Options{PageSize: 1, Quota: map[string]int{"volumes": 3, "gigabytes": 10}})
	s := newStorage(c.as(api.MemberCloud))
	must(newStorage(c.as(api.OtherCloud)).create(volumes.CreateOpts{Name: "k", Size: 1}))
	for _, name := range []string{"k", "k-2", "x"} {
		must(s.create(volumes.CreateOpts{Name: name, Size: 2, Metadata: map[string]string{"a/b": name[:1], "name": name}}))
	}
	names := func(opts volumes.ListOpts) (found []string) {
		for _, volume := range all(s.session, volumes.List(s.cinder, opts), volumes.ExtractVolumes) {
			found = append(found, volume.Name)
		}
		return found
	}
	equal(t, "all", names(volumes.ListOpts{AllTenants: true}), []string{"x", "k-2", "k"})
	equal(t, "by name", names(volumes.ListOpts{Name: "k"}), []string{"k"})
	equal(t, "by metadata", names(volumes.ListOpts{Metadata: map[string]string{"a/b": "k"}}), []string{"k-2", "k"})
	equal(t, "by two items", names(volumes.ListOpts{Metadata: map[string]string{"a/b": "k", "name": "k-2"}}), []string{"k-2"})
	equal(t, "types", len(all(s.session, volumetypes.List(s.cinder, nil), volumetypes.ExtractVolumeTypes)), 2)
	equal(t, "by an unknown filter", len(must(s.send(s.cinder, http.MethodGet, "volumes?colour=red", nil))["volumes"].([]any)), 1)
	s.cinder.Microversion = "3.31"
	refused(t, errorOf(s.send(s.cinder, http.MethodGet, "volumes?colour=red", nil)), 400, "Invalid filters colour")

	refused(t, errorOf(s.create(volumes.CreateOpts{Size: 5})), 413, "Requested 5G, quota is 10G and 6G has been consumed")
	_, err := s.create(volumes.CreateOpts{Size: 4})
	refused(t, err, 413, "Maximum number of volumes allowed (3) exceeded")
	refusal, _ := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	equal(t, "Retry-After", refusal.ResponseHeader.Get("Retry-After"), "0")
	equal(t, "limits", must(limits.Get(s.ctx, s.cinder).Extract()).Absolute,
		limits.Absolute{MaxTotalVolumes: 3, TotalVolumesUsed: 3, MaxTotalVolumeGigabytes: 10, TotalGigabytesUsed: 6})
	equal(t, "usage", must(quotasets.GetUsage(s.ctx, s.cinder, s.projectID).Extract()).Gigabytes, quotasets.QuotaUsage{InUse: 6, Limit: 10})
	refused(t, quotasets.Get(s.ctx, s.cinder, c.as(api.OtherCloud).projectID).Err, 403, "Policy")
}

func TestNoCinder(t *testing.T) {
	s := newCloud(t, api.Options{Services: api.Services{NoCinder: true}}).as(api.MemberCloud)
	_, err := openstack.NewBlockStorageV3(s.compute.ProviderClient, gophercloud.EndpointOpts{})
	if !errors.As(err, new(*gophercloud.ErrEndpointNotFound)) {
		t.Errorf("want no endpoint, got %v", err)
	}
	refused(t, errorOf(s.boot(s.onRoot(newRoot(s.serverOpts("").ImageRef, false)))), 400, "no volume service")
}
