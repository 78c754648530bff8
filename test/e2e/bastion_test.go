//go:build linux && e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"go.yaml.in/yaml/v3"
)

// private is a cluster with no floating IP, behind a bastion that is also its proxy.
type private struct {
	*cluster
	bastion struct {
		Host         string `yaml:"host"`
		HostKey      string `yaml:"hostKey"`
		IdentityFile string `yaml:"identityFile"`
	}
	file string
}

const proxyPassword = `s3cret "pass" $word@%41`

func TestBehindABastion(t *testing.T) {
	l := startLab(t, "--profile", "bastion,existing-network,private-ca,ovn")
	scenario[*private]{
		{"the bastion becomes a proxy", (*private).startProxy},
		{"a bastion with another host key is refused before anything is made", (*private).unknownHostKeyIsRefused},
		{"a wrong proxy password explains itself", (*private).wrongPasswordExplainsItself},
		{"the cluster is made through the bastion", (*private).isMade},
		{"every download went through the proxy, whose password is in no user-data", (*private).usedTheProxy},
		{"kubelet, etcd and flannel bind the cluster's NIC", (*private).bindsItsOwnNIC},
		{"nodes trust the cloud's CA, and have the user's key and time servers", (*private).hasItsSettings},
		{"kubectl works by the way that kubeconfig names", (*private).kubectlWorksThroughSOCKS},
		{"delete leaves the borrowed networks", (*private).deleteLeavesTheProjectAsItWas},
	}.play(t, &private{cluster: newCluster(t, l, "inner", 2, "")})
}

func (p *private) onBastion(t *testing.T, stdin, command string) result {
	return p.run(t, stdin, "ssh", "-F", "none", "-i", p.bastion.IdentityFile, "-o", "UserKnownHostsFile=bastion_hosts",
		"-o", "BatchMode=yes", "-o", "ConnectTimeout=5", "debian@"+p.bastion.Host, command)
}

// awaitBastion reads the bastion's settings from the sandbox's site defaults, and waits until it answers.
func (p *private) awaitBastion(t *testing.T) {
	var file struct {
		Clouds map[string]struct {
			KCL struct{ Access struct{ Bastion yaml.Node } }
		}
	}
	must(0, yaml.Unmarshal(must(os.ReadFile(p.path("sandbox/kcl-run/clouds.yaml"))), &file))
	settings := file.Clouds["sandbox"].KCL.Access.Bastion
	must(0, settings.Decode(&p.bastion))
	p.write(t, "bastion_hosts", p.bastion.Host+" "+p.bastion.HostKey+"\n")
	eventually(t, 3*time.Minute, func() string { return p.onBastion(t, "", "echo up").prints("up") })
}

func (p *private) startProxy(t *testing.T) {
	p.awaitBastion(t)
	p.onBastion(t, string(must(os.ReadFile("/proc/self/exe"))), "cat >proxy && chmod +x proxy").ok(t)
	p.onBastion(t, "nodes:"+proxyPassword, proxyLogin+`=$(cat) setsid -f ./proxy >proxy.log 2>&1`).ok(t)

	group := must(groups.ExtractGroups(must(groups.List(p.network, groups.ListOpts{Name: "bastion"}).AllPages(t.Context()))))[0]
	must(rules.Create(t.Context(), p.network, rules.CreateOpts{
		SecGroupID: group.ID, Direction: rules.DirIngress, EtherType: rules.EtherType4, Protocol: rules.ProtocolTCP, PortRangeMin: proxyPort, PortRangeMax: proxyPort,
	}).Extract())
	p.before = p.kcl(t, "sandbox", "resources").ok(t)

	p.run(t, "", "ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", "a key; with $(words)", "-f", "own_key").ok(t)
	inside := strings.Fields(p.onBastion(t, "", "hostname -I").ok(t))[0]
	office := must(networks.ExtractNetworks(must(networks.List(p.network, networks.ListOpts{Name: "office"}).AllPages(t.Context()))))[0]
	p.file = fmt.Sprintf(`workers: [{count: 1}]
network: {existing: %s, additional: [storage], ntp: [192.168.50.123, time.example.org]}
proxy: {url: "http://%s:%d", user: nodes}
access:
  allowedCIDRs: [%[2]s/32]
  sshKeys: [%[4]q]
`, office.ID, inside, proxyPort, must(os.ReadFile(p.path("own_key.pub"))))
}

func (p *private) unknownHostKeyIsRefused(t *testing.T) {
	p.env = append(p.env, "KCL_PROXY_PASSWORD=wrong")
	unknown := "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	p.setFile(t, p.file+"  bastion: {hostKey: "+unknown+"}\n")
	p.create(t).is(t, 3, "access.bastion", "is not the known one")
	p.kcl(t, "sandbox", "resources").mustPrint(t, p.before)
	p.setFile(t, p.file)
}

func (p *private) wrongPasswordExplainsItself(t *testing.T) {
	p.create(t).is(t, 1, "kcl-download@", "407")
	p.env = append(p.env, "KCL_PROXY_PASSWORD="+proxyPassword)
}

func (p *private) isMade(t *testing.T) {
	p.create(t).is(t, 0, "through the bastion", "is ready")
	p.openSSH(t)
	p.kcl(t, "status").is(t, 0, "healthy", "https://192.168.50.")
	p.kcl(t, "logs", "node-1", "-u", "flanneld").is(t, 0, "flanneld")
	p.kcl(t, "doctor").ok(t)
}

func (p *private) usedTheProxy(t *testing.T) {
	p.onBastion(t, "", "cat proxy.log").is(t, 0, "curl/", "APT", "Go-http-client")
	// The cluster's own traffic does not.
	p.onBastion(t, "", "grep -v '^203.0.113.2:443 ' proxy.log || true").mustPrint(t, "")
	for node := range p.nodes {
		if strings.Contains(p.userData(t, node).text, "s3cret") {
			t.Errorf("the password is in the user-data of node %d", node)
		}
		p.ssh(t, node, "stat -c %a /etc/kcl/proxy.env; journalctl | grep -c s3cret || true").mustPrint(t, "600\n0")
	}
}

func (p *private) bindsItsOwnNIC(t *testing.T) {
	for node := range p.nodes {
		addresses := strings.Fields(p.ssh(t, node, "hostname -I").ok(t))
		in := func(prefix string) string {
			return addresses[slices.IndexFunc(addresses, func(a string) bool { return strings.HasPrefix(a, prefix) })]
		}
		own, storage := in("192.168.50."), in("172.20.0.")
		p.ssh(t, 0, `kubectl get node `+p.server(node)+` -o jsonpath='{.status.addresses[?(@.type=="InternalIP")].address}'`).mustPrint(t, own)
		p.ssh(t, node, "ip -d link show flannel.1").is(t, 0, "local "+own+" ", "mtu 1392")
		listening := p.ssh(t, node, "ss -Hltn '( sport = :2379 or sport = :2380 )'").ok(t)
		if strings.Contains(listening, own+":2379") != (node == 0) || strings.Contains(listening, storage) || strings.Contains(listening, "*:23") || strings.Contains(listening, "0.0.0.0:23") {
			t.Errorf("on node %d etcd listens on:\n%s", node, listening)
		}
	}
}

func (p *private) hasItsSettings(t *testing.T) {
	ca := strings.Split(string(must(os.ReadFile(p.path("sandbox/kcl-run/ca.pem")))), "\n")[2]
	for node := range p.nodes {
		p.ssh(t, node, "grep -cF '"+ca+"' /etc/ssl/certs/ca-certificates.crt").mustPrint(t, "1")
		p.ssh(t, node, "test -x /lib/systemd/systemd-timesyncd; systemd-analyze cat-config systemd/timesyncd.conf | grep ^NTP").
			mustPrint(t, "NTP=192.168.50.123 time.example.org")
	}
	config := string(must(os.ReadFile(p.path("ssh_config"))))
	for line := range strings.Lines(config) {
		if strings.Contains(line, "IdentityFile") && !strings.Contains(line, p.bastion.IdentityFile) {
			config = strings.ReplaceAll(config, line, "  IdentityFile own_key\n")
		}
	}
	p.run(t, "", "ssh", "-F", p.write(t, "own_config", config), p.server(1), "whoami").mustPrint(t, "debian")
}

func (p *private) kubectlWorksThroughSOCKS(t *testing.T) {
	p.kcl(t, "kubeconfig").is(t, 0, "ssh -F ssh_config -N -D 1080 inner-bastion", "HTTPS_PROXY=socks5://localhost:1080")
	tunnel := p.command(t.Context(), "ssh", "-F", "ssh_config", "-N", "-D", "1080", "inner-bastion")
	must(0, tunnel.Start())
	t.Cleanup(func() { _ = tunnel.Wait() }) // The end of the test's context kills it.
	p.openKubectl(t)
	eventually(t, time.Minute, func() string {
		return p.run(t, "", "env", "HTTPS_PROXY=socks5://localhost:1080", p.path("kubectl"), "--kubeconfig", "kubeconfig", "get", "--raw", "/readyz").prints("ok")
	})
}
