package api_test

import (
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/sandbox/api"
)

const bareMetalFlavor = "6"

func TestBareMetalLacksWhatIronicLacks(t *testing.T) {
	c, driver := withDriver(t, "baremetal")
	s := newSite(c.as(api.MemberCloud))
	equal(t, "resources:VCPU", must(flavors.ListExtraSpecs(s.ctx, s.compute, bareMetalFlavor).Extract())["resources:VCPU"], "0")

	port := s.newPort()
	mac := func() string { return must(ports.Get(s.ctx, s.network, port).Extract()).MACAddress }
	opts := s.serverOpts("a")
	opts.FlavorRef, opts.Networks, opts.UserData = bareMetalFlavor, []servers.Network{{Port: port}}, []byte("#cloud-config")
	for drive, userData := range map[bool]string{false: "", true: "#cloud-config"} {
		before := mac()
		opts.ConfigDrive = &drive
		id := must(s.boot(opts))
		s.await(id, "ACTIVE")
		driver.locked(func() { equal(t, "user-data", string(driver.running[id].UserData), userData) })
		refused(t, errorOf(s.console(id, 1)), 501, "not supported")
		equal(t, "the port keeps its MAC", mac() == before, false)
		equal(t, "the port is filtered", driver.connected().Ports[0].Filtered, false)
		s.remove(id)
	}
	equal(t, "the free port is filtered", driver.connected().Ports[0].Filtered, true)

	onVolume := s.onRoot(newRoot(opts.ImageRef, true))
	onVolume.FlavorRef = bareMetalFlavor
	s.faultHas(s.await(must(s.boot(onVolume)), "ERROR").ID, "No valid host")
}
