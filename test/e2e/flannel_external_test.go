//go:build linux && e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
)

// routed is a host-gw cluster whose flannel uses an etcd on the bastion, at an
// address that the nodes reach and this machine does not.
type routed struct {
	private
	inside string
}

func TestHostGWOnAnExternalEtcd(t *testing.T) {
	scenario[*routed]{
		{"the bastion runs etcd", (*routed).startEtcd},
		{"a prefix with someone else's lease is refused", (*routed).takenPrefixIsRefused},
		{"with another prefix the cluster passes verify", (*routed).passesVerify},
		{"flannel's keys are only in the external etcd", (*routed).keysAreInTheExternalEtcd},
		{"pod traffic needs the address pairs", (*routed).trafficNeedsPairs},
		{"the client's key is in no user-data, log or bundle", (*routed).keyStaysSecret},
		{"a node needs no certificate for an etcd that asks for none", (*routed).worksWithoutACertificate},
		{"delete says what stays", (*routed).deleteLeavesTheKeys},
	}.play(t, &routed{private: private{cluster: newCluster(t, startLab(t, "--profile", "bastion"), "routed", 2, "")}})
}

func (r *routed) etcdctl(t *testing.T, args string) result {
	return r.onBastion(t, "", "./etcdctl --endpoints http://127.0.0.1:2390 "+args)
}

func (r *routed) startEtcd(t *testing.T) {
	r.awaitBastion(t)

	r.inside = strings.Fields(r.onBastion(t, "", "hostname -I").ok(t))[0]
	r.writeEtcdKeys(t, r.inside)
	for _, path := range []string{cachedBinary(t, "etcd"), cachedBinary(t, "etcdctl"), r.path("ca.crt"), r.path("server.crt"), r.path("server.key")} {
		r.onBastion(t, string(must(os.ReadFile(path))), fmt.Sprintf("cat >%s && chmod 700 %[1]s", filepath.Base(path))).ok(t)
	}
	// The second asks for no certificate.
	r.onBastion(t, "", fmt.Sprintf(`etcd="setsid -f ./etcd --cert-file server.crt --key-file server.key --advertise-client-urls http://127.0.0.1:2390"
$etcd --listen-client-urls https://%s:2379,http://127.0.0.1:2390 --client-cert-auth --trusted-ca-file ca.crt >etcd.log 2>&1
$etcd --listen-client-urls https://%[1]s:2381,http://%[1]s:2382 --data-dir open --listen-peer-urls http://127.0.0.1:2391 >open.log 2>&1`, r.inside)).ok(t)
	eventually(t, time.Minute, func() string {
		return r.etcdctl(t, `put /taken/subnets/10.244.7.0-24 '{"PublicIP":"192.0.2.7"}'`).prints("OK")
	})

	group := must(groups.ExtractGroups(must(groups.List(r.network, groups.ListOpts{Name: "bastion"}).AllPages(t.Context()))))[0]
	must(rules.Create(t.Context(), r.network, rules.CreateOpts{
		SecGroupID: group.ID, Direction: rules.DirIngress, EtherType: rules.EtherType4, Protocol: rules.ProtocolTCP,
		PortRangeMin: 2379, PortRangeMax: 2382, RemoteIPPrefix: "192.168.50.0/24",
	}).Extract())
	r.before = r.kcl(t, "sandbox", "resources").ok(t)
}

func (r *routed) setPrefix(t *testing.T, prefix string) {
	r.setFile(t, "workers: [{count: 1}]\nflannel: {backend: host-gw, etcdPrefix: "+prefix+", etcdCAFile: ca.crt, etcdCertFile: client.crt, etcdKeyFile: client.key}\n")
}

func (r *routed) takenPrefixIsRefused(t *testing.T) {
	r.setPrefix(t, "/taken")
	r.run(t, "", "env", "FLANNEL_ETCD_ENDPOINTS=https://"+r.inside+":2379", r.path("kcl"), "create", "--yes", "-f", "spec.yaml").
		is(t, 3, "is from FLANNEL_ETCD_ENDPOINTS in the environment", "holds leases of another cluster", "10.244.7.0/24 is leased to 192.0.2.7")
	r.etcdctl(t, "get --prefix --keys-only /").mustPrint(t, "/taken/subnets/10.244.7.0-24")
}

func (r *routed) passesVerify(t *testing.T) {
	r.setPrefix(t, "/routed")
	r.create(t).is(t, 0, "over host-gw, under /routed in the external etcd at https://"+r.inside, "pod-network: ok", "is ready")
	r.openSSH(t)
	r.ssh(t, 0, "test ! -e /sys/class/net/flannel.1; ip route show "+r.subnet(t, 1).String()).is(t, 0, " via 192.168.50.")
	r.kcl(t, "doctor").ok(t)
}

func (r *routed) keysAreInTheExternalEtcd(t *testing.T) {
	r.etcdctl(t, "get --print-value-only /routed/config").mustPrint(t, strings.Replace(seeded, "vxlan", "host-gw", 1))
	r.ssh(t, 0, asRoot+"etcd get --prefix /routed").mustPrint(t, "")
	r.kcl(t, "flannel", "leases").is(t, 0, "at https://"+r.inside+":2379, from cluster routed", r.subnet(t, 1).String(), "node-0  host-gw", "node-1  host-gw")
	// The control plane has a copy to put back.
	r.etcdctl(t, "del /routed/config").mustPrint(t, "1")
	r.ssh(t, 0, "systemctl restart flanneld").ok(t)
	r.kcl(t, "flannel", "show").is(t, 0, "host-gw")
}

func (r *routed) trafficNeedsPairs(t *testing.T) {
	var file struct {
		Components struct{ Verify struct{ Image string } }
	}
	r.run(t, "", "env", "FLANNEL_ETCD_ENDPOINTS=https://"+r.inside+":2379", r.path("kcl"), "validate", "-f", "spec.yaml", "-o", "json").decode(t, &file)
	for node, pod := range []string{"a", "b"} {
		r.ssh(t, 0, fmt.Sprintf(`kubectl run %s --image %s --overrides '{"spec": {"nodeName": "%s"}}' --command -- sleep 3600`, pod, file.Components.Verify.Image, r.server(node))).ok(t)
	}
	r.ssh(t, 0, "kubectl wait --for condition=Ready pod/a pod/b --timeout 2m").ok(t)
	ping := func(from, to string) result {
		return r.ssh(t, 0, "kubectl exec "+from+" -- ping -q -c 1 -W 2 $(kubectl get pod "+to+" -o jsonpath={.status.podIP})")
	}
	ping("a", "b").ok(t)

	port := must(ports.ExtractPorts(must(ports.List(r.network, ports.ListOpts{Name: r.server(1)}).AllPages(t.Context()))))[0]
	must(ports.Update(t.Context(), r.network, port.ID, ports.UpdateOpts{AllowedAddressPairs: &[]ports.AddressPair{}}).Extract())
	ping("b", "b").ok(t)
	ping("a", "b").is(t, 1, "100% packet loss")

	if changes := r.create(t, "-o", "json").changes(t); !slices.Equal(changes, []string{"port/node-1: let routed-node-1 carry 10.244.0.0/16"}) {
		t.Errorf("create made these changes: %q", changes)
	}
	ping("a", "b").ok(t)
}

func (r *routed) keyStaysSecret(t *testing.T) {
	line := strings.Split(string(must(os.ReadFile(r.path("client.key")))), "\n")[2]
	r.ssh(t, 1, "cat /etc/flannel/pki/client.key").is(t, 0, line)
	r.kcl(t, "bundle", "-f", "bundle.tar.gz").ok(t)
	for name, found := range map[string]result{
		"user-data": r.ssh(t, 1, "zcat -f /var/lib/cloud/instance/user-data.txt"),
		"run logs":  r.run(t, "", "sh", "-c", "cat state/clusters/*/runs/*"),
		"bundle":    r.run(t, "", "tar", "-xzOf", "bundle.tar.gz"),
	} {
		if text := found.ok(t); !strings.Contains(text, "flannel") || strings.Contains(text, line) {
			t.Errorf("the key is in the %s, or that was not read", name)
		}
	}
}

func (r *routed) worksWithoutACertificate(t *testing.T) {
	open := "./etcdctl --endpoints http://" + r.inside + ":2382 "
	r.onBastion(t, "", open+`put /routed/config '{"Network":"10.244.0.0/16","Backend":{"Type":"host-gw"}}'`).ok(t)
	r.ssh(t, 1, "rm /etc/flannel/pki/client.*; touch /etc/flannel/needs-no-key").ok(t)
	for _, edit := range []string{"/CERTFILE/d; /KEYFILE/d; s/:2379/:2381/", "/CAFILE/d; s/https/http/; s/:2381/:2382/"} {
		r.ssh(t, 1, "systemctl stop flanneld; sed -i '"+edit+"' /etc/sysconfig/flanneld").ok(t)
		r.onBastion(t, "", open+"del --prefix /routed/subnets/").ok(t)
		r.ssh(t, 1, "timeout 60 systemctl start flanneld").ok(t)
		r.onBastion(t, "", open+"get --prefix /routed/subnets/").is(t, 0, "host-gw")
	}
}

func (r *routed) deleteLeavesTheKeys(t *testing.T) {
	keys := r.etcdctl(t, "get --prefix --keys-only /").ok(t)
	r.kcl(t, "delete", r.name, "--yes").is(t, 0, "kcl removes nothing from the external etcd", "/routed/config stays", "is deleted")
	r.kcl(t, "sandbox", "resources").mustPrint(t, r.before)
	r.etcdctl(t, "get --prefix --keys-only /").mustPrint(t, keys)
}
