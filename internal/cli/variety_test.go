package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/sandbox/api"
)

type listedServer struct {
	Name, HostID string
	Zone         string `json:"OS-EXT-AZ:availability_zone"`
	Image        any
	Addresses    map[string][]struct{ Addr string }
}

func (w *world) servers() []listedServer {
	all := get[listedServer](w, w.session(api.MemberCloud).Compute, "servers", "servers", "detail")
	slices.SortFunc(all, func(a, b listedServer) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(all, func(s listedServer) bool { return !strings.HasPrefix(s.Name, "demo-") })
}

// idOf finds a resource that the cloud starts with.
func (w *world) idOf(kind, name string) string {
	return w.empty[slices.IndexFunc(w.empty, func(r api.Resource) bool { return r.Kind == kind && r.Name == name })].ID
}

// comesAndGoes creates a cluster, lets check look at it, and then demands that a
// rerun changes nothing and that a delete with no state leaves the cloud as it was.
func (w *world) comesAndGoes(file string, check func(), plan ...string) {
	w.Helper()
	w.create(file).is(w.T, 0, plan...)
	check()
	w.takeWrites()
	w.create(file).is(w.T, 0, "Nothing to change")
	if writes := w.takeWrites(); len(writes) > 0 {
		w.Errorf("the second create sent %q", writes)
	}
	w.env["KCL_HOME"] = w.TempDir()
	w.kcl("delete", "demo", "--yes").is(w.T, 0, "is deleted")
	w.hasOnly(w.empty)
}

func TestEachKindOfCloudGetsWhatItCanHave(t *testing.T) {
	t.Parallel()
	usual := map[string]int{"server": 3, "network": 1, "router": 1, "floatingip": 1, "server_group": 2, "volume": 0}
	borrowed := map[string]int{"server": 3, "network": 0, "subnet": 0, "router": 0, "floatingip": 0, "port": 3}
	for _, c := range []struct {
		profiles, file, plan string
		counts               map[string]int
	}{
		{"no-octavia", "", "with a floating IP from public", usual},
		{"ovn", "", "spread over hosts", usual},
		{"mtu-1442", "", "10.0.0.0/24", usual},
		{"port-security-off", "access: {allowedCIDRs: [192.0.2.0/24]}", "192.0.2.0/24", map[string]int{"security_group": 2}},
		{"no-port-security", "", "has no security groups", map[string]int{"server": 3, "security_group": 0}},
		{"old-nova", "", "2 × m1.medium, debian-12\n", map[string]int{"server": 3, "server_group": 0}},
		{"zero-disk", "", "on 20 GB volumes as the flavor has no disk", map[string]int{"server": 3, "volume": 3}},
		{"zero-disk,old-nova", "", "on 20 GB volumes", map[string]int{"server": 3, "volume": 3}},
		{"provider-network", "", "the existing provider", borrowed},
		{"provider-network,no-port-security", "", "with no floating IP", borrowed},
		{"bastion", "", "with no floating IP, through the bastion", borrowed},
		{"existing-network", "network: {existing: office}", "the existing office (192.168.50.0/24), with a floating IP from public", map[string]int{"network": 0, "router": 0, "floatingip": 1}},
		{"existing-network", "network: {existing: office, floatingIP: false}", "with no floating IP", borrowed},
		{"existing-network,port-security-off", "network: {existing: office}", "has no security groups", map[string]int{"security_group": 0}},
		{"existing-network", "network: {additional: [storage]}", "the existing storage", map[string]int{"network": 1, "server": 3}},
	} {
		t.Run(c.profiles+" "+c.file, func(t *testing.T) {
			w := newWorld(t, profile(t, strings.Split(c.profiles, ",")...))
			w.comesAndGoes(minimal+c.file, func() { w.counts(c.counts) }, c.plan)
		})
	}
}

func TestNetworkGivenByIDIsKnownByItsNameAndIsTheFirstNIC(t *testing.T) {
	w := newWorld(t, profile(t, "existing-network"))
	file := minimal + "network: {existing: " + w.idOf("network", "office") + ", additional: [" + w.idOf("network", "storage") + "]}"
	w.comesAndGoes(file, func() {
		store := w.state()
		if name := choose.NetworkName("demo", store.Cluster().Choices); name != "office" {
			t.Errorf("the nodes' network is called %q", name)
		}
		for _, s := range w.servers() {
			own := store.Node(strings.TrimPrefix(s.Name, "demo-")).Address.String()
			if len(s.Addresses["storage"]) != 1 || s.Addresses["office"][0].Addr != own {
				t.Errorf("%s is known as %s, and has %v", s.Name, own, s.Addresses)
			}
		}
	})
}

func TestOwnSubnetHandsOutTheFilesDNSServers(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"network: {dns: [192.0.2.54, 192.0.2.53]}", "--until", "network").is(t, 0)
	type subnet struct {
		Name string
		DNS  []string `json:"dns_nameservers"`
	}
	all := get[subnet](w, w.session(api.MemberCloud).Network, "subnets", "subnets")
	if !slices.ContainsFunc(all, func(s subnet) bool {
		return s.Name == "demo" && slices.Equal(s.DNS, []string{"192.0.2.54", "192.0.2.53"})
	}) {
		t.Errorf("the subnets are %v", all)
	}
}

func TestPoolsTakeZonesRoundRobinAndVolumesGoWhereCinderCan(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ volumeZones, want []string }{
		"the zones differ": {[]string{"nova"}, []string{"nova", "nova", "nova", "nova"}},
		"they are alike":   {[]string{"az-1", "az-2", "az-3"}, []string{"az-3", "az-1", "az-2", "az-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			options := profile(t, "split-zones")
			options.VolumeZones = c.volumeZones
			w := newWorld(t, options)
			file := minimal + "zones: [az-1, az-2]\nbootVolume: {size: 30}\nworkers: [{count: 3}]\ncontrolPlane: {zones: [az-3], bootVolume: {type: fast}}"
			w.comesAndGoes(file, func() {
				type volume struct {
					Name string
					Size int
					Type string `json:"volume_type"`
					Zone string `json:"availability_zone"`
				}
				volumes := get[volume](w, w.session(api.MemberCloud).Volume, "volumes", "volumes", "detail")
				slices.SortFunc(volumes, func(a, b volume) int { return strings.Compare(a.Name, b.Name) })
				for i, s := range w.servers() {
					v := volumes[i]
					if s.Zone != []string{"az-3", "az-1", "az-2", "az-1"}[i] || s.Image != "" || v.Zone != c.want[i] || v.Size != 30 || (v.Type == "fast") != (i == 0) {
						t.Errorf("%+v boots from %+v", s, v)
					}
				}
			})
		})
	}
}

func TestAPoolIsSpreadOverHosts(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]int{"auto": 3, "soft": 3, "none": 1} {
		t.Run(mode, func(t *testing.T) {
			w, hosts := newWorld(t, api.Options{}), map[string]bool{}
			w.create(minimal+"workers: [{count: 3}]\nantiAffinity: "+mode).is(t, 0)
			for _, s := range w.servers()[1:] {
				hosts[s.HostID] = true
			}
			if len(hosts) != want {
				t.Errorf("the workers are on %d hosts, not %d", len(hosts), want)
			}
		})
	}
}

func TestAPoolTooLargeForAGroupGoesWithoutUnlessTheFileInsists(t *testing.T) {
	w := newWorld(t, api.Options{Quota: map[string]int{"server_group_members": 1}})
	w.create(minimal+"antiAffinity: soft").is(t, 3, "the quota of group members has 1 left of 1, and the cluster needs 2")
	w.isUntouched()
	w.comesAndGoes(minimal, func() { w.counts(map[string]int{"server_group": 1, "server": 3}) }, "pool default is not spread")
}

func TestServerGroupsPastNovasSilentCutAreFound(t *testing.T) {
	w := newWorld(t, api.Options{PageSize: 2})
	file := minimal + "workers: [{name: a, count: 1}, {name: b, count: 1}, {name: c, count: 1}, {name: d, count: 1}]"
	w.comesAndGoes(file, func() { w.counts(map[string]int{"server_group": 5}) })
}

func TestOneNameInTwoRegionsIsTwoClusters(t *testing.T) {
	w := newWorld(t, profile(t, "regions"))
	w.create(minimal).is(t, 0, api.Region)
	first := w.cloud.Resources()
	w.create(minimal, "--os-region-name", api.SecondRegion).is(t, 0, api.SecondRegion, "This is a new cluster")
	w.counts(map[string]int{"server": 6, "trust": 2})

	w.env["KCL_HOME"] = t.TempDir()
	for range 2 {
		w.kcl("delete", "demo", "--yes", "--os-region-name", api.SecondRegion).is(t, 0)
		w.hasOnly(first)
	}
}

func TestPrivateCAIsUsedAndKeptForTheNodesButNotInUserData(t *testing.T) {
	w := newWorld(t, profile(t, "private-ca"))
	whole := w.clouds()
	w.editClouds(func(s string) string { return regexp.MustCompile(`(?m)^ *cacert: .*\n`).ReplaceAllString(s, "") })
	w.create(minimal).is(t, 1, "certificate", "Set cacert")

	// People keep a client's key in the same file, and append the CA to a bundle.
	bundle := filepath.Join(t.TempDir(), "bundle.pem")
	key := "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"
	w.check(os.WriteFile(bundle, []byte(key+strings.Repeat(w.cloud.CA(), 400)), 0o600))
	w.editClouds(func(string) string {
		return regexp.MustCompile(`cacert: .*`).ReplaceAllString(whole, "cacert: "+bundle)
	})
	w.comesAndGoes(minimal, func() {
		if ca := w.state().Cluster().CloudCA; !strings.Contains(ca, w.cloud.CA()) || strings.Contains(ca, "KEY") {
			t.Errorf("the nodes would get %.300s", ca)
		}
		for _, data := range w.sentUserData() {
			if strings.Contains(data, "kcl-cloud.crt") || !strings.Contains(data, `KCL_CA_UPDATE="update-ca-certificates"`) {
				t.Error("user-data holds the CA certificate, or would not install it")
			}
		}
	})
}

func TestProxysPasswordStaysOutOfUserDataAndOutput(t *testing.T) {
	const password = "correct-horse-battery"
	w, file := newWorld(t, api.Options{}), minimal+"proxy: {url: 'http://proxy.example.org:3128', user: nodes}"
	w.create(file).is(t, 2, "proxy.user", "KCL_PROXY_PASSWORD")
	w.env["KCL_PROXY_PASSWORD"] = password
	r := w.create(file, "--debug").is(t, 0, "proxy.example.org")
	for _, text := range append(w.sentUserData(), r.String()) {
		if strings.Contains(text, password) {
			t.Errorf("the password is in %.200s", text)
		}
	}
	delete(w.env, "KCL_PROXY_PASSWORD")
	w.create(file).is(t, 0, "Nothing to change")
}

func TestCloudCheckTellsWhatEachCloudOffers(t *testing.T) {
	t.Parallel()
	for profiles, want := range map[string][]string{
		"ovn":                      {`User +demo, by password`, `Load balancers +ovn`, `Cluster credential +trust`, `Images +1 of 1 fit: debian-12`, `(?m)^servers +0 +10 +10$`, `(?m)^volume GB +0 +1000`},
		"no-octavia,old-nova":      {`Load balancers +none`, `Anti-affinity +no`},
		"split-zones":              {`Zones +az-1, az-2, az-3`, `Volumes +types .*fast.*; zones nova`},
		"provider-network":         {`Floating IPs from +none`, `Networks to join +provider`},
		"bastion,no-port-security": {`Security groups +no`, `(?m)^floating IPs +1 +1 +0$`},
	} {
		t.Run(profiles, func(t *testing.T) {
			w := newWorld(t, profile(t, strings.Split(profiles, ",")...))
			out := w.kcl("cloud", "check").is(t, 0).stdout
			for _, pattern := range want {
				if !regexp.MustCompile(pattern).MatchString(out) || strings.Contains(out, "Warning") {
					t.Errorf("want %s and no warning in:\n%s", pattern, out)
				}
			}
			w.kcl("cloud", "check", "-o", "json").is(t, 0, `"region":"RegionOne"`, `{"name":"servers","known":true,`)
			w.isUntouched()
		})
	}
}
