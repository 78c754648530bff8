package cli

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/sandbox/api"
)

func (w *world) addNetwork(name string, cidrs ...string) {
	neutron := w.session(api.MemberCloud).Network
	network, err := networks.Create(w.Context(), neutron, networks.CreateOpts{Name: name}).Extract()
	w.check(err)
	for _, addresses := range cidrs {
		w.check(subnets.Create(w.Context(), neutron, subnets.CreateOpts{NetworkID: network.ID, CIDR: addresses, IPVersion: gophercloud.IPv4}).Err)
	}
	w.takeWrites()
	w.empty = w.cloud.Resources()
}

func TestPreflightTellsEveryFindingAtOnce(t *testing.T) {
	options := profile(t, "existing-network")
	options.Quota = map[string]int{"instances": 4, "security_group_rule": 30}
	w := newWorld(t, options)
	w.create(minimal).is(t, 0)
	w.addNetwork("tiny", "10.244.3.0/29")
	w.env["KCL_HOME"] = t.TempDir()
	w.create(`name: demo
image: debian-13
flavor: m1.medium
controlPlane: {flavor: m1.small, zones: [mars]}
workers: [{count: 6}]
identity: {mode: supplied, credential: sandbox-other}
network: {existing: tiny, additional: [twin]}
flannel: {subnetLen: 18}
`).is(t, 3, "11 problems", "has room for 3 nodes, not 7",
		"1:7: name: the project has a cluster named demo", `2:8: image: the cloud has no image "debian-13"`,
		"controlPlane.flavor: flavor", `controlPlane.zones[0]: Nova has no available zone "mars"`,
		`identity: identity.credential sandbox-other`, "at most 5 free addresses, and there are 7 nodes",
		`more than one network is named "twin"`, `the pod CIDR (10.244.0.0/16) overlaps network "tiny"`,
		"the quota of servers has 1 left of 4, and the cluster needs 7", "the quota of sec. rules")
	w.isUntouched()
}

// Each quota is held to the cloud's own count: the most that preflight lets through must fit.
func TestPreflightKnowsEachQuotaExactly(t *testing.T) {
	t.Parallel()
	const file = minimal + "antiAffinity: soft\nbootVolume: {size: 10}\naccess: {allowedCIDRs: [192.0.2.0/24, 198.51.100.0/24]}"
	exact := map[string]int{
		"instances": 3, "cores": 6, "ram": 3 * 4096, "server_groups": 2, "server_group_members": 2, "volumes": 3, "gigabytes": 30,
		"floatingip": 1, "port": 4, "network": 1, "subnet": 1, "router": 1, "security_group": 3, "security_group_rule": 4 + 17,
	}
	t.Run("all fit", func(t *testing.T) { newWorld(t, api.Options{Quota: exact}).create(file).is(t, 0) })
	for name, limit := range exact {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, api.Options{Quota: map[string]int{name: limit - 1}})
			if r := w.create(file).is(t, 3, fmt.Sprintf("left of %d,", limit-1)); strings.Count(r.stderr, "the quota of") != 1 {
				t.Errorf("want one finding: %s", r)
			}
			w.isUntouched()
		})
	}
}

func TestResumedCreateNeedsQuotaOnlyForWhatItLacks(t *testing.T) {
	w := newWorld(t, api.Options{Quota: map[string]int{"instances": 2, "network": 1, "router": 1, "floatingip": 1, "port": 4, "security_group": 3}})
	w.create(minimal, "--until", "network").is(t, 0)
	if r := w.create(minimal).is(t, 3, "the quota of servers"); strings.Contains(r.stderr, "problems") {
		t.Errorf("want one finding: %s", r)
	}
}

func TestPreflightNamesWhatACloudCannotDo(t *testing.T) {
	t.Parallel()
	var noise strings.Builder
	for range 4000 {
		noise.WriteString(rand.Text())
	}
	for _, c := range []struct{ profiles, file, finding string }{
		{"no-port-security", "access: {allowedCIDRs: [192.0.2.0/24]}", "no security groups to enforce it"},
		{"old-nova", "antiAffinity: soft", "no soft anti-affinity"},
		{"provider-network", "network: {floatingIP: true}", "no external network at all"},
		{"ovn", "network: {floatingIP: false}", "nothing could reach a network that kcl creates"},
		{"ovn", "network: {existing: public}", "accepts no servers of this project"},
		{"existing-network", "network: {existing: storage, floatingIP: true}", "a floating IP cannot be routed to it"},
		{"ovn", "bootVolume: {type: encrypted}", `no volume type "encrypted"`},
		{"existing-network", "network: {existing: ofice}", `Did you mean "office"?`},
		{"existing-network", "network: {existing: office, subnet: 10.9.0.0/24}", `"office" has no subnet 10.9.0.0/24`},
		{"existing-network", "network: {existing: office, additional: [office]}", `on a network named "office" already`},
		{"existing-network", "network: {subnet: 172.20.0.0/24, additional: [storage]}", `network.subnet: the nodes' subnet (172.20.0.0/24) overlaps network "storage"`},
		{"split-zones", "bootVolume: {zone: az-1}", `Cinder has no available zone "az-1"`},
		{"zero-disk", "bootVolume: {type: fest}", `Did you mean "fast"?`},
		{"zero-disk", "bootVolume: {size: 1}", `image "debian-12" needs 2 GB`},
		{"old-nova", "antiAffinity: soft\nfiles: [{path: /etc/big, content: " + noise.String() + "}]", "Nova accepts 49149"},
	} {
		t.Run(c.finding, func(t *testing.T) {
			w := newWorld(t, profile(t, c.profiles))
			w.create(minimal+c.file).is(t, 3, c.finding)
			w.isUntouched()
		})
	}
}

func TestCIDRsThatMisfitAreBadInputWhetherOrNotTheCloudAnswers(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"network: {subnet: 10.244.0.0/24}").is(t, 2, "overlaps flannel.network")
	w.server.Close()
	w.create(minimal+"network: {subnet: 10.244.0.0/24}").is(t, 2, "overlaps flannel.network")
	w.isUntouched()
}

func TestAdministratorIsNotLedIntoAnotherProjectsNetwork(t *testing.T) {
	w := newWorld(t, profile(t, "existing-network"))
	w.create(minimal+"network: {existing: office}", "--os-cloud", api.AdminCloud).is(t, 3, `no network "office"`)
}

func TestSubnetWithNoDHCPGetsAConfigDriveAndNoOtherDoes(t *testing.T) {
	w := newWorld(t, api.Options{})
	neutron := w.session(api.MemberCloud).Network
	for name, dhcp := range map[string]bool{"static": false, "dynamic": true} {
		network, err := networks.Create(t.Context(), neutron, networks.CreateOpts{Name: name}).Extract()
		w.check(err)
		w.check(subnets.Create(t.Context(), neutron, subnets.CreateOpts{NetworkID: network.ID, CIDR: "10.7.0.0/24", IPVersion: gophercloud.IPv4, EnableDHCP: &dhcp}).Err)
		w.create(strings.Replace(minimal, "demo", name, 1)+"network: {existing: "+name+"}").is(t, 0)
		if asked := strings.Contains(strings.Join(w.takeWrites(), ""), `"config_drive":true`); asked == dhcp {
			t.Errorf("on the %s network, a config drive was asked for: %t", name, asked)
		}
	}
}

func TestRenamedServerIsNotCountedAgain(t *testing.T) {
	w := newWorld(t, api.Options{Quota: map[string]int{"instances": 3}})
	w.create(minimal).is(t, 0)
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		reply := httptest.NewRecorder()
		cloud.ServeHTTP(reply, r)
		maps.Copy(rw.Header(), reply.Header())
		rw.WriteHeader(reply.Code)
		if strings.HasSuffix(r.URL.Path, "/servers/detail") {
			fmt.Fprint(rw, strings.ReplaceAll(reply.Body.String(), `"name":"demo-node-1"`, `"name":"my favourite"`))
			return
		}
		fmt.Fprint(rw, reply.Body)
	})
	w.kcl("delete", "demo", "--dry-run").is(t, 0, "my favourite")
	w.create(minimal).is(t, 0, "Nothing to change")
}

func TestAnotherClustersNetworkIsNotBorrowed(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "network").is(t, 0)
	w.create("name: guest\nimage: debian-12\nflavor: m1.medium\nnetwork: {existing: demo}").is(t, 3, "belongs to cluster demo")
}

func TestNetworkWithSeveralSubnetsAndAnyNameIsBorrowed(t *testing.T) {
	t.Parallel()
	const name = `研究 "lab" #1; $(x)`
	for subnet, want := range map[string]string{"": "(any of 2 subnets)", ", subnet: 10.7.1.0/24": "(10.7.1.0/24)"} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			w.addNetwork(name, "10.7.0.0/24", "10.7.1.0/24")
			w.comesAndGoes(minimal+"network: {existing: '"+name+"', dns: [192.0.2.53]"+subnet+"}", func() {
				if address := w.state().Address().String(); !strings.HasPrefix(address, "10.7.") || subnet != "" && !strings.HasPrefix(address, "10.7.1.") {
					t.Errorf("the cluster is at %s", address)
				}
			}, name+" "+want, "network.dns: it is not applied")
		})
	}
}

func TestFlavorWithNoDiskNeedsCinderAndNoOtherDoes(t *testing.T) {
	t.Parallel()
	t.Run("absent", func(t *testing.T) {
		w := newWorld(t, api.Options{Services: api.Services{NoCinder: true}})
		w.create(minimal+"workers: [{flavor: m1.diskless}]").is(t, 3, "has no disk, and this region has no volume service")
		w.comesAndGoes(minimal, func() {})
	})
	t.Run("down", func(t *testing.T) {
		w := newWorld(t, api.Options{})
		w.check(w.cloud.Inject(api.Fault{Kind: api.Fault503, Service: "volumev3"}))
		w.create(minimal).is(t, 0)
		w.kcl("delete", "demo", "--yes").is(t, 0)
		w.hasOnly(w.empty)
	})
	t.Run("forbidden", func(t *testing.T) {
		w := newWorld(t, api.Options{})
		w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
			if strings.Contains(r.URL.Path, "/volumes") {
				rw.WriteHeader(http.StatusForbidden)
				return
			}
			cloud.ServeHTTP(rw, r)
		})
		w.create(minimal).is(t, 0)
		w.env["KCL_HOME"] = t.TempDir()
		w.kcl("delete", "demo", "--yes").is(t, 0, "If the cluster has boot volumes, they remain")
	})
}
