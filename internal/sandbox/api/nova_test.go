package api_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/tags"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
)

// serverOpts asks for an m1.small with no network.
func (s *session) serverOpts(name string) servers.CreateOpts {
	image := all(s, images.List(s.image, images.ListOpts{Name: "debian-12"}), images.ExtractImages)[0]
	flavor := all(s, flavors.ListDetail(s.compute, nil), flavors.ExtractFlavors)[0]
	return servers.CreateOpts{Name: name, ImageRef: image.ID, FlavorRef: flavor.ID, Networks: "none"}
}

func (s *session) boot(opts servers.CreateOpts) (string, error) {
	server, err := servers.Create(s.ctx, s.compute, opts, nil).Extract()
	return server.ID, err
}

func (s *session) server(id string) *servers.Server {
	return must(servers.Get(s.ctx, s.at("2.90"), id).Extract())
}

func (s *session) await(id, status string) *servers.Server {
	s.t.Helper()
	eventually(s.t, status, func() bool { return s.server(id).Status == status })
	return s.server(id)
}

func (s *session) remove(id string) {
	s.t.Helper()
	check(s.t, servers.Delete(s.ctx, s.compute, id).Err)
	eventually(s.t, "a 404", func() bool {
		return gophercloud.ResponseCodeIs(servers.Get(s.ctx, s.compute, id).Err, http.StatusNotFound)
	})
}

func (s *session) console(id string, lines int) (string, error) {
	return servers.ShowConsoleOutput(s.ctx, s.compute, id, servers.ShowConsoleOutputOpts{Length: lines}).Extract()
}

func TestServerOnPorts(t *testing.T) {
	driver := newDriver()
	c := newCloud(t, api.Options{Driver: driver})
	s := newSite(c.as(api.MemberCloud))
	port := s.newPort()
	before := c.Resources()
	opts := s.serverOpts("My_node")
	opts.Networks, opts.UserData, opts.Metadata = []servers.Network{{Port: port}, {UUID: s.net}}, []byte("#cloud-config"), map[string]string{"k": "v"}
	id := must(s.boot(opts))
	server := s.await(id, "ACTIVE")
	equal[any](t, "the first address", server.Addresses["net"].([]any)[0].(object)["addr"], "10.0.0.2")
	made := driver.connected().Ports[1].ID
	driver.locked(func() {
		equal(t, "what the driver got", driver.running[id], compute.Server{
			ID: id, Name: "My_node", Hostname: "my-node", Zone: "nova", Image: "debian-12",
			UserData: opts.UserData, Metadata: opts.Metadata, PortIDs: []string{port, made},
		})
	})
	equal(t, "user-data, for an admin", *c.as(api.AdminCloud).server(id).Userdata, "I2Nsb3VkLWNvbmZpZw==")

	s.remove(id)
	equal(t, "resources", c.Resources(), before)
	equal(t, "ports in the topology", len(driver.connected().Ports), 1)
}

func TestPowerAndConsole(t *testing.T) {
	driver := newDriver()
	s := newCloud(t, api.Options{Driver: driver}).as(api.MemberCloud)
	id := s.await(must(s.boot(s.serverOpts("a"))), "ACTIVE").ID
	equal(t, "the console's tail", must(s.console(id, 2)), "two\nthree\n")
	check(t, servers.Reboot(s.ctx, s.compute, id, servers.RebootOpts{Type: servers.HardReboot}).Err)
	s.await(id, "ACTIVE")
	check(t, servers.Stop(s.ctx, s.compute, id).Err)
	s.await(id, "SHUTOFF")
	check(t, servers.Start(s.ctx, s.compute, id).Err)
	s.await(id, "ACTIVE")

	driver.locked(func() { delete(driver.running, id) })
	equal(t, "status after powering itself off", s.server(id).Status, "SHUTOFF")
	s.remove(id)
	driver.locked(func() {
		equal(t, "calls", driver.calls, []string{"start", "stop", "start", "stop", "start", "destroy"})
	})
}

func TestServerInBuild(t *testing.T) {
	driver, starting := newDriver(), make(chan struct{})
	driver.start = func(ctx context.Context) error {
		close(starting)
		<-ctx.Done()
		return ctx.Err()
	}
	s := newCloud(t, api.Options{Driver: driver}).as(api.MemberCloud)
	id := must(s.boot(s.serverOpts("a")))
	<-starting
	equal(t, "status", s.server(id).Status, "BUILD")
	refused(t, errorOf(s.console(id, 0)), 409, "is not ready")
	refused(t, tags.Add(s.ctx, s.compute, id, "a").Err, 409, "vm_state building")
	s.remove(id)
}

func TestDeletedServerLingers(t *testing.T) {
	s := newCloud(t, api.Options{DeleteTime: time.Hour}).as(api.MemberCloud)
	id := s.await(must(s.boot(s.serverOpts("a"))), "ACTIVE").ID
	equal(t, "the console without a driver", must(s.console(id, 0)), "")
	check(t, servers.Delete(s.ctx, s.compute, id).Err)
	check(t, servers.Delete(s.ctx, s.compute, id).Err)
	equal(t, "status and task", []string{s.server(id).Status, s.server(id).TaskState}, []string{"ACTIVE", "deleting"})
}

func TestDriverFailureIsAFault(t *testing.T) {
	driver := newDriver()
	driver.start = func(context.Context) error { return errors.New("disk full") }
	s := newSite(newCloud(t, api.Options{Driver: driver}).as(api.MemberCloud))
	port, opts := s.newPort(), s.serverOpts("a")
	opts.Networks, opts.Tags = []servers.Network{{Port: port}}, []string{"mine"}
	server := s.await(must(s.boot(opts)), "ERROR")
	if server.Fault.Code != 500 || !strings.Contains(server.Fault.Message, "disk full") {
		t.Errorf("fault: %+v", server.Fault)
	}
	equal(t, "tags", *server.Tags, opts.Tags)
	equal(t, "the port's device", must(ports.Get(s.ctx, s.network, port).Extract()).DeviceID, "")
	s.remove(server.ID)
}
