package api_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
)

func withDriver(t *testing.T, profiles ...string) (*testCloud, *fakeDriver) {
	options, driver := must(api.Profile(profiles...)), newDriver()
	options.Driver = driver
	return newCloud(t, options), driver
}

// cloudsEntry is what a clouds.yaml entry holds beside its login.
type cloudsEntry struct {
	CACert  string
	Regions []string
	Kcl     struct {
		Network map[string]string
		Access  struct{ Bastion map[string]string }
	}
}

func (c *testCloud) settings(name string) cloudsEntry {
	var file struct{ Clouds map[string]cloudsEntry }
	check(c.t, yaml.Unmarshal(must(c.CloudsYAML(c.url, object{"network": object{"cidr": "kept"}})), &file))
	return file.Clouds[name]
}

func (s *session) networkNamed(name string) networks.Network {
	return all(s, networks.List(s.network, networks.ListOpts{Name: name}), networks.ExtractNetworks)[0]
}

func (s *session) neutronGet(path string) (object, error) {
	return s.send(s.network, http.MethodGet, path, nil)
}

func (s *session) neutronPost(kind string, attributes object) (object, error) {
	reply, err := s.send(s.network, http.MethodPost, strings.ReplaceAll(kind, "_", "-")+"s", object{kind: attributes})
	made, _ := reply[kind].(object)
	return made, err
}

func TestEveryPairOfProfilesStartsOrIsRefused(t *testing.T) {
	var refusals []string
	names := api.ProfileNames()
	for i, one := range names {
		for _, other := range names[i:] {
			options, err := api.Profile(one, other)
			if err != nil {
				refusals = append(refusals, one+"+"+other)
				continue
			}
			options.FilesDir = t.TempDir()
			cloud := api.New(options)
			if _, err := cloud.CloudsYAML("http://127.0.0.1", nil); err != nil {
				t.Errorf("%s with %s: %v", one, other, err)
			}
			check(t, cloud.Close())
		}
	}
	equal(t, "refusals", refusals, []string{
		"bastion+provider-network", "bastion+regions", "existing-network+provider-network", "no-port-security+port-security-off",
	})
}

func TestCloudsYAMLSaysWhatTheCloudLacks(t *testing.T) {
	for text, options := range map[string]api.Options{
		"set Options.FilesDir": {PrivateCA: true},
		"OverQuota":            {ExistingNetworks: true, Quota: map[string]int{"router": 0}},
	} {
		cloud := api.New(options)
		if _, err := cloud.CloudsYAML("http://127.0.0.1", nil); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
		check(t, cloud.Close())
	}
}

func TestMembersShareTheProject(t *testing.T) {
	c := newCloud(t, api.Options{Members: []string{"third"}})
	first := newSite(c.as(api.MemberCloud))
	for _, entry := range []string{api.ColleagueCloud, "sandbox-third"} {
		s := c.as(entry)
		equal(t, "the network that "+entry+" sees", s.networkNamed("net").ID, first.net)
		equal(t, "is the same user", s.userID == first.userID, false)
	}
}

func TestExistingNetworks(t *testing.T) {
	c, driver := withDriver(t, "existing-network")
	s := c.as(api.MemberCloud)
	visible := func(s *session) (names []string) {
		for _, n := range all(s, networks.List(s.network, nil), networks.ExtractNetworks) {
			names = append(names, n.Name)
		}
		return slices.Sorted(slices.Values(names))
	}
	equal(t, "demo's networks", visible(s), []string{"office", "public", "storage", "twin", "twin"})
	equal(t, "other's networks", visible(c.as(api.OtherCloud)), []string{"public", "storage"})

	opts := s.serverOpts("two")
	opts.Networks = []servers.Network{{UUID: s.networkNamed("office").ID}, {UUID: s.networkNamed("storage").ID}}
	s.await(must(s.boot(opts)), "ACTIVE")
	topology := driver.connected()
	var nics []string
	for _, port := range topology.Ports {
		subnet := topology.Networks[slices.IndexFunc(topology.Networks, func(n compute.Network) bool { return n.ID == port.NetworkID })].Subnets[0]
		nics = append(nics, fmt.Sprint(port.Address, subnet.Gateway.IsValid(), subnet.ExternalAddress.IsValid()))
	}
	equal(t, "each NIC's address, and whether it has a gateway and a way out", nics, []string{"192.168.50.2 true true", "172.20.0.1 false false"})
}

func TestBastion(t *testing.T) {
	c, driver := withDriver(t, "bastion", "port-security-off")
	eventually(t, "the bastion", func() bool { return must(c.Settled()) })
	defaults := c.settings(api.ColleagueCloud).Kcl
	equal(t, "the network's defaults", defaults.Network, map[string]string{"existing": "office", "cidr": "kept"})
	equal(t, "another project's bastion", len(c.settings(api.OtherCloud).Kcl.Access.Bastion), 0)

	bastion, port := defaults.Access.Bastion, driver.connected().Ports[0]
	equal(t, "host", bastion["host"], port.FloatingIP.String())
	equal(t, "SSH is let in", slices.ContainsFunc(port.Rules, func(r compute.Rule) bool { return r.Ingress && r.PortMin == 22 }), true)
	var config struct {
		HostKeys map[string]string `yaml:"ssh_keys"`
		UserKeys []string          `yaml:"ssh_authorized_keys"`
	}
	driver.locked(func() {
		for _, server := range driver.running {
			check(t, yaml.Unmarshal(server.UserData, &config))
		}
	})
	public := func(private []byte) string {
		return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(must(ssh.ParsePrivateKey(private)).PublicKey())))
	}
	equal(t, "the host key", public([]byte(config.HostKeys["ed25519_private"])), bastion["hostKey"])
	equal(t, "the user's key", config.UserKeys, []string{public(must(os.ReadFile(bastion["identityFile"])))})

	s := c.as(api.MemberCloud)
	refused(t, errorOf(s.neutronPost("floatingip", object{"floating_network_id": s.networkNamed("public").ID})), 409, "OverQuota")
}

func TestTwoRegions(t *testing.T) {
	options, driver := must(api.Profile("regions")), newDriver()
	options.Driver, options.PageSize = driver, 1
	c := newCloud(t, options)
	equal(t, "regions", c.settings(api.MemberCloud).Regions, []string{api.Region, api.SecondRegion})
	one := c.as(api.MemberCloud)
	two, there := *one, gophercloud.EndpointOpts{Region: api.SecondRegion}
	two.network = must(openstack.NewNetworkV2(one.identity.ProviderClient, there))
	two.image = must(openstack.NewImageV2(one.identity.ProviderClient, there))
	two.compute = must(openstack.NewComputeV2(one.identity.ProviderClient, there))
	two.compute.Microversion = one.compute.Microversion

	first, second := newSite(one), newSite(&two)
	check(t, first.attach())
	check(t, second.attach())
	refused(t, networks.Get(one.ctx, one.network, second.net).Err, 404, "NetworkNotFound")
	equal(t, "the second region's subnets", all(&two, subnets.List(two.network, nil), subnets.ExtractSubnets)[0].ID, second.subnet)
	second.newPort()
	equal(t, "its ports, a page each", len(all(&two, ports.List(two.network, nil), ports.ExtractPorts)), 2)
	var versions object
	response, err := two.network.Get(two.ctx, two.network.Endpoint, &versions, nil)
	check(t, err)
	response.Body.Close()
	equal(t, "its version document names it", strings.Contains(fmt.Sprint(versions), two.network.Endpoint+"v2.0"), true)

	var routers []string
	for _, network := range driver.connected().Networks {
		routers = append(routers, network.Subnets[0].ExternalAddress.String())
	}
	equal(t, "the routers that the one driver knows", routers, []string{"203.0.113.10", "203.0.113.138"})
	id := must(two.boot(two.serverOpts("far")))
	two.await(id, "ACTIVE")
	want := api.Resource{Kind: "server", ID: id, Name: "far", Project: "demo", Region: api.SecondRegion}
	equal(t, "is listed with its region", slices.Contains(c.Resources(), want), true)
	check(t, c.Inject(api.Fault{Kind: api.Fault500, Service: "nova"}))
	equal(t, "a fault reaches it", gophercloud.ResponseCodeIs(servers.Get(two.ctx, two.compute, id).Err, 500), true)
}

func TestPrivateCA(t *testing.T) {
	c := newCloud(t, must(api.Profile("private-ca")))
	equal(t, "the file that cacert names", string(must(os.ReadFile(c.settings(api.TrusteeAdminCloud).CACert))), c.CA())
	s := c.as(api.MemberCloud)
	equal(t, "the catalog's scheme", strings.HasPrefix(s.network.Endpoint, "https://"), true)
	s.networkNamed("public")
	if _, err := openstack.AuthenticatedClient(t.Context(), c.entry(api.MemberCloud)); !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("without the CA, got %v", err)
	}
}

func TestProviderNetwork(t *testing.T) {
	c, driver := withDriver(t, "provider-network")
	s := c.as(api.MemberCloud)
	found := all(s, networks.List(s.network, nil), networks.ExtractNetworks)
	equal(t, "networks", len(found), 1)
	refused(t, errorOf(s.neutronPost("network", object{})), 403, "rule:create_network is disallowed")
	for _, path := range []string{"routers", "floatingips", "extensions/router"} {
		refused(t, errorOf(s.neutronGet(path)), 404, "")
	}
	quota := must(s.neutronGet("quotas/" + s.projectID))["quota"].(object)
	equal(t, "quotas of ports, routers and floating IPs", fmt.Sprint([]any{quota["port"], quota["router"], quota["floatingip"]}), "[500 <nil> <nil>]")

	must(s.neutronPost("port", object{"network_id": found[0].ID, "fixed_ips": []object{{"subnet_id": found[0].Subnets[0]}}}))
	topology := driver.connected()
	network, port := topology.Networks[0], topology.Ports[0]
	equal(t, "the network", fmt.Sprint(network.MTU, network.Subnets[0].Provider, network.Subnets[0].Gateway), "1500 true 203.0.113.129")
	equal(t, "the port is filtered, and outside", port.Filtered && netip.MustParsePrefix("203.0.113.0/24").Contains(port.Address), true)
}
