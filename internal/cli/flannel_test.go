package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox/api"
)

// None of these comes as far as a dial.
func TestFlannelRefusesWhatNamesNoOneEtcd(t *testing.T) {
	t.Parallel()
	const endpoints, prefix = "FLANNEL_ETCD_ENDPOINTS", "FLANNEL_ETCD_PREFIX"
	file := filepath.Join(t.TempDir(), "flanneld")
	if err := os.WriteFile(file, []byte(endpoints+"=http://127.0.0.1:1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ endpoints, prefix, args, want string }{
		{"", "", "show", "no etcd was specified"},
		{" ", "/p", "seed", endpoints + " is empty in the environment"},
		{"http://127.0.0.1:1", "", "leases", prefix + " is empty in the environment"},
		{"http://127.0.0.1:1", "/p", "show --env-file " + file, prefix + " is empty in the file " + file},
		{"http://127.0.0.1:1", "/p", "show --env-file=", "--env-file is empty"},
		{"http://127.0.0.1:1", "/p", "show --env-file " + file + ".gone", "flanneld.gone"},
		{"http://127.0.0.1:1", "/p", "show demo", "there is no cluster on this machine"},
		{"", "", "show -c demo --env-file " + file, "both a cluster and --env-file"},
		{"127.0.0.1:1", "/p", "show", "starts with http:// or https://"},
		{"http://127.0.0.1", "/p", "show", "does not end in a port"},
		{"http://127.0.0.1:1,https://127.0.0.1:1", "/p", "show", "some endpoints are http and some https"},
		{"https://me:s3cret@127.0.0.1:1", "/p", "show", "contains credentials"},
		{"http://127.0.0.1:1", "/p", "show --etcd-cafile " + file, "use http"},
		{"https://127.0.0.1:1", "/p", "show --etcd-cafile " + file, "holds no certificate"},
		{"https://127.0.0.1:1", "/p", "show --etcd-certfile " + file, "must be given together"},
		{"https://127.0.0.1:1", "/p", "show --etcd-cafile=-----BEGINs3cret", "instead of its path"},
		{"http://127.0.0.1:1", "/p", "seed --network 10.0.0.0/24 --subnet-len 24", "flannel would refuse"},
		{"http://127.0.0.1:1", "/p", "seed --backend vlan", "Choose one of: vxlan, host-gw"},
		{"", "", "sow", `has no command "sow"`},
	} {
		env := map[string]string{"KCL_HOME": t.TempDir(), endpoints: c.endpoints, prefix: c.prefix}
		if r := run(env, strings.Fields("flannel "+c.args)...).is(t, 2, c.want); strings.Contains(r.stderr, "s3cret") {
			t.Errorf("a secret is shown: %s", r)
		}
	}
}

const hostGW = minimal + "flannel: {backend: host-gw}\n"

// pairs lists the address pairs of each node's ports.
func (w *world) pairs() map[string]string {
	found := map[string]string{}
	for _, port := range get[ports.Port](w, w.session(api.MemberCloud).Network, "ports", "ports") {
		for _, pair := range port.AllowedAddressPairs {
			found[port.Name] = strings.TrimSpace(found[port.Name] + " " + pair.IPAddress)
		}
	}
	return found
}

func TestHostGWGetsPairsWhereThereIsPortSecurity(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		profiles, file string
		ports          int
	}{
		{"existing-network", "network: {additional: [storage]}", 3},
		{"existing-network", "network: {existing: office}", 3},
		{"existing-network,port-security-off", "network: {existing: office}", 0},
		{"provider-network,no-port-security", "", 0},
	} {
		t.Run(c.profiles+" "+c.file, func(t *testing.T) {
			w := newWorld(t, profile(t, strings.Split(c.profiles, ",")...))
			w.comesAndGoes(hostGW+c.file, func() {
				if pairs := w.pairs(); len(pairs) != c.ports || c.ports > 0 && pairs["demo-node-2"] != "10.244.0.0/16" {
					t.Errorf("the pairs are %v", pairs)
				}
			}, "over host-gw")
		})
	}
}

func TestHostGWAddsItsPairToPortsThatExistAndKeepsOthers(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "network").is(t, 0)
	neutron := w.session(api.MemberCloud).Network
	for _, port := range get[ports.Port](w, neutron, "ports", "ports?name=demo-node-1") {
		w.check(ports.Update(w.Context(), neutron, port.ID, ports.UpdateOpts{AllowedAddressPairs: &[]ports.AddressPair{{IPAddress: "10.0.0.200"}}}).Err)
	}
	w.create(hostGW, "--until", "network").is(t, 0, "let demo-node-1 carry 10.244.0.0/16", "stop allowing flannel")
	if pairs := w.pairs(); len(pairs) != 3 || pairs["demo-node-1"] != "10.0.0.200 10.244.0.0/16" {
		t.Errorf("the pairs are %v", pairs)
	}
	w.create(minimal).is(t, 3, "flannel.backend: the cluster was created with another value")
}

func TestHostGWIsRefusedWhereItCannotWork(t *testing.T) {
	t.Parallel()
	t.Run("another project's network", func(t *testing.T) {
		w := newWorld(t, profile(t, "provider-network"))
		w.create(hostGW).is(t, 3, "flannel.backend: host-gw needs allowed address pairs", `"provider" is another project's`)
		w.isUntouched()
	})
	t.Run("several subnets", func(t *testing.T) {
		w := newWorld(t, api.Options{})
		w.addNetwork("racks", "10.1.0.0/24", "10.2.0.0/24")
		w.create(hostGW+"network: {existing: racks}").is(t, 3, "one layer 2 segment", "Set network.subnet")
		w.isUntouched()
		w.create(hostGW+"network: {existing: racks, subnet: 10.2.0.0/24}").is(t, 0)
	})
	// Neutron's default group has 4 rules, and a cluster with vxlan 15.
	t.Run("a rule short", func(t *testing.T) {
		newWorld(t, api.Options{Quota: map[string]int{"security_group_rule": 4 + 15}}).create(hostGW).is(t, 3, "the cluster needs 16")
	})
	t.Run("just enough rules", func(t *testing.T) {
		newWorld(t, api.Options{Quota: map[string]int{"security_group_rule": 4 + 16}}).create(hostGW).is(t, 0)
	})
}

func TestExternalEtcdComesFromTheEnvironmentUnlessTheFileSpeaks(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.env["FLANNEL_ETCD"] = "http://192.0.2.1:2379, http://192.0.2.2:2379/"
	w.create(minimal, "--dry-run").is(t, 0, "FLANNEL_ETCD is an old name", "is from FLANNEL_ETCD in the environment",
		"the external etcd at http://192.0.2.1:2379,http://192.0.2.2:2379", "has no TLS")
	w.create(minimal+"flannel: {etcdEndpoints: ['https://etcd.test:2379']}", "--dry-run").is(t, 0, "at https://etcd.test:2379\n")
	w.create(minimal+"flannel: {etcdEndpoints: []}", "--dry-run").is(t, 0, "/coreos.com/network in etcd\n")

	w.env["FLANNEL_ETCD"] = "etcd:2379"
	w.create(minimal, "--dry-run").is(t, 0, `FLANNEL_ETCD in this environment is not used, because "etcd:2379" is not`, "/coreos.com/network in etcd\n")
	w.env["FLANNEL_ETCD_ENDPOINTS"] = "http://127.0.0.1:2379"
	w.create(minimal, "--dry-run").is(t, 0, "FLANNEL_ETCD_ENDPOINTS in this environment is not used, because on a node", "/coreos.com/network in etcd\n")
	for file, want := range map[string]string{
		"etcdEndpoints: ['http://127.0.0.1:2379']":                          "is that node itself",
		"etcdEndpoints: ['https://10.244.0.9:2379']":                        "inside the cluster's own CIDRs",
		"etcdEndpoints: [], etcdCAFile: ca.crt":                             "only for an external etcd with TLS",
		"etcdEndpoints: ['https://etcd.test:2379'], etcdCertFile: c":        "must be set together",
		"etcdEndpoints: ['https://etcd.test:2379'], etcdCAFile: gone.crt":   "gone.crt",
		"etcdEndpoints: ['https://etcd.test:2379'], etcdCAFile: -----BEGIN": "must not contain secrets",
	} {
		w.create(minimal+"flannel: {"+file+"}").is(t, 2, want)
	}
	w.isUntouched()
}

func TestExternalEtcdsKeyIsKeptInTheStateAlone(t *testing.T) {
	w := newWorld(t, api.Options{})
	ca, err := pki.NewCA("outside")
	w.check(err)
	path := filepath.Join(t.TempDir(), "both.pem")
	issue := func() pki.Pair {
		pair, err := ca.Issue(pki.Request{Name: "flannel", Client: true})
		w.check(err)
		w.check(os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(pair.Cert+pair.Key, "\n", "\r\n")), 0o600))
		return pair
	}
	holds := func(want pki.Pair) {
		t.Helper()
		if w.state().Cluster().Keys["outside-etcd-client"] != want {
			t.Error("the state does not hold that certificate and key")
		}
	}
	first := issue()
	file := minimal + "flannel: {etcdEndpoints: ['https://etcd.test:2379'], etcdCertFile: '" + path + "', etcdKeyFile: '" + path + "'}"
	w.create(file).is(t, 0)
	holds(first)
	sent := strings.Join(w.takeWrites(), "\n")
	for _, match := range regexp.MustCompile(`"user_data":"([^"]+)"`).FindAllStringSubmatch(sent, -1) {
		sent += unpacked(t, match[1])
	}
	if !strings.Contains(sent, "FLANNEL_ETCD_KEYFILE=") || strings.Contains(sent, strings.Split(first.Key, "\n")[2]) {
		t.Error("the cloud was sent the key, or user-data does not name it")
	}

	renewed := issue()
	w.create(file).is(t, 0)
	holds(renewed)
	beside := filepath.Join(filepath.Dir(path), "cluster.yaml")
	w.check(os.WriteFile(beside, []byte(strings.ReplaceAll(file, path, "both.pem")), 0o600))
	w.kcl("validate", "-f", beside).is(t, 0)

	w.check(os.Remove(path))
	w.create(file).is(t, 2, path)
	holds(renewed)
	w.kcl("validate", "-f", beside).is(t, 2, path)
}

func TestOnlySwarmWithAnExternalEtcdRunsNoneOfItsOwn(t *testing.T) {
	w := newWorld(t, api.Options{})
	const outside = "flannel: {etcdEndpoints: ['https://etcd.test:2379']}\n"
	for file, own := range map[string]bool{outside: true, "engine: swarm\n": true, "engine: swarm\n" + outside: false} {
		plan := w.create(minimal+file, "--dry-run", "--until", "flannel", "-o", "json").is(t, 0, "flanneld/node-2").stdout
		rendered := runWith(Process{Args: []string{"render", "-f", "-", "--node", "node-0"}, Stdin: strings.NewReader(minimal + file)}, w.env).is(t, 0).stdout
		if strings.Contains(plan, "etcd/node-0") != own || strings.Contains(rendered, "/etc/etcd/etcd.env") != own {
			t.Errorf("with %q, want an etcd of its own to be %t: %s", file, own, plan)
		}
	}
}
