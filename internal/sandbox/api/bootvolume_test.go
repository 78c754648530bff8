package api_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/sandbox/api"
)

const disklessFlavor = "5"

func newRoot(image string, transient bool) servers.BlockDevice {
	return servers.BlockDevice{SourceType: "image", DestinationType: "volume", UUID: image, VolumeSize: 5, DeleteOnTermination: transient}
}

func givenRoot(volume string, transient bool) servers.BlockDevice {
	return servers.BlockDevice{SourceType: "volume", DestinationType: "volume", UUID: volume, DeleteOnTermination: transient}
}

func (s *session) onRoot(root servers.BlockDevice) servers.CreateOpts {
	return servers.CreateOpts{Name: "a", FlavorRef: disklessFlavor, Networks: "none", BlockDevice: []servers.BlockDevice{root}}
}

func (s storage) bootable() string {
	defer settle()
	return must(s.create(volumes.CreateOpts{Size: 2, ImageID: s.debian}))
}

func (s *session) faultHas(id, text string) {
	s.t.Helper()
	if server := s.server(id); server.Status != "ERROR" || !strings.Contains(server.Fault.Message, text) {
		s.t.Errorf("want ERROR with %q, got %s with %q", text, server.Status, server.Fault.Message)
	}
}

func TestZeroDisk(t *testing.T) {
	c := newCloud(t, api.Options{Services: api.Services{ZeroDisk: true}})
	s := c.as(api.MemberCloud)
	for _, flavor := range all(s, flavors.ListDetail(s.compute, nil), flavors.ExtractFlavors) {
		equal(t, "the disk of "+flavor.Name, flavor.Disk, 0)
	}
	opts := s.serverOpts("a")
	refused(t, errorOf(s.boot(opts)), 403, "Only volume-backed servers are allowed for flavors with zero disk.")
	admin := c.as(api.AdminCloud)
	admin.await(must(admin.boot(opts)), "ACTIVE")
}

func TestBootFromAGivenVolume(t *testing.T) {
	driver := newDriver()
	driver.start = func(context.Context) error {
		time.Sleep(time.Second)
		return nil
	}
	staged(t, api.Options{Driver: driver}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		root := s.bootable()
		id := must(s.boot(s.onRoot(givenRoot(root, false))))
		equal(t, "in the build", s.statuses(root), []string{"reserved", "attaching", "in-use"})
		server, attachment := s.server(id), s.volume(root).Attachments[0]
		equal(t, "image", server.Image, nil)
		equal(t, "volumes", server.AttachedVolumes, []servers.AttachedVolume{{ID: root}})
		equal(t, "attachment", []string{attachment.ServerID, attachment.Device}, []string{id, "/dev/vda"})
		driver.locked(func() { equal(t, "what boots", driver.running[id].Image, "debian-12") })
		check(t, servers.Delete(s.ctx, s.compute, id).Err)
		equal(t, "in the delete", s.statuses(root), []string{"detaching", "available"})
		equal(t, "attachments", len(s.volume(root).Attachments), 0)
	})
}

func TestNovaMakesTheVolume(t *testing.T) {
	staged(t, api.Options{Quota: map[string]int{"volumes": 2}}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		kept, transient := must(s.boot(s.onRoot(newRoot(s.debian, false)))), must(s.boot(s.onRoot(newRoot(s.debian, true))))
		settle()
		over := must(s.boot(s.onRoot(newRoot(s.debian, true))))
		settle()
		s.faultHas(over, "aborted: VolumeLimitExceeded")
		for id, want := range map[string][]string{kept: {"detaching", "available"}, transient: {"detaching", "deleting", "gone"}} {
			v := s.volume(s.server(id).AttachedVolumes[0].ID)
			equal(t, "Nova's volume", []any{v.Status, v.Name, len(v.Metadata), v.Size}, []any{"in-use", "", 0, 5})
			check(t, servers.Delete(s.ctx, s.compute, id).Err)
			equal(t, "after its server", s.statuses(v.ID), want)
		}

		early := must(s.boot(s.onRoot(newRoot(s.debian, true))))
		time.Sleep(2500 * time.Millisecond)
		equal(t, "volumes in the build", c.countOf("volume"), 2)
		check(t, servers.Delete(s.ctx, s.compute, early).Err)
		settle()
		check(t, c.Inject(api.Fault{Kind: api.FaultVolumeError}))
		broken := must(s.boot(s.onRoot(newRoot(s.debian, true))))
		settle()
		s.faultHas(broken, "its status is error")
		equal(t, "volumes after builds that never ended", c.countOf("volume"), 1)
	})
}

func TestVolumesOfFailedServers(t *testing.T) {
	driver := newDriver()
	staged(t, api.Options{Driver: driver, Services: api.Services{HostsPerZone: 1}}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		apart := must(s.serverGroup("2.1", "anti-affinity")).ID
		must(s.join(apart, s.serverOpts("first")))
		root := s.bootable()
		homeless := must(s.join(apart, s.onRoot(givenRoot(root, false))))
		equal(t, "without a host", s.statuses(root), []string{"reserved"})
		s.faultHas(homeless, "No valid host")
		s.remove(homeless)

		driver.start = func(context.Context) error { return errors.New("no luck") }
		broken := must(s.boot(s.onRoot(givenRoot(root, true))))
		equal(t, "after a failed spawn", s.statuses(root), []string{"reserved", "available"})
		check(t, servers.Delete(s.ctx, s.compute, broken).Err)
		equal(t, "after its server", s.statuses(root), []string{"available", "deleting", "gone"})
	})
}

func TestNovaMakesAVolumeOfAType(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s := newStorage(c.as(api.MemberCloud))
		s.compute.Microversion = "2.67"
		opts := s.onRoot(newRoot(s.debian, false))
		opts.BlockDevice[0].VolumeType = "fast"
		id := must(s.boot(opts))
		settle()
		equal(t, "the type", s.volume(s.server(id).AttachedVolumes[0].ID).VolumeType, "fast")
	})
}
