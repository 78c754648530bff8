//go:build linux && e2e

package sandbox

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/config"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/machine/fabric"
	"example.com/kcl/internal/testkit/sealed"
)

const bootPatience = 4 * time.Minute

type object = map[string]any

func runTests(m *testing.M) int {
	// Filling the cache may need the network, which the tests will not have.
	if !sealed.Inside() {
		s, err := FromEnvironment()
		if err == nil {
			err = s.Build(context.Background(), Options{}, os.Stderr)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return sealed.Run(m)
}

// tenant is a member of a sandbox with nodes. One key is every new server's host key and its user's.
type tenant struct {
	*testing.T
	network, compute, image *gophercloud.ServiceClient
	defaults                struct {
		Mirrors map[string]string
		Access  struct{ Bastion map[string]string }
		Addons  struct {
			CloudConfig map[string]map[string]string `yaml:"cloudConfig"`
		}
	}
	// dir holds clouds.yaml and the files that it names.
	dir      string
	key      ssh.Signer
	userData []byte
}

func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTenant(t *testing.T, region string, profiles ...string) *tenant {
	s := got(FromEnvironment())
	s.Home = t.TempDir()
	t.Cleanup(func() {
		check(t, s.Down(context.Background(), io.Discard))
		wantFiles(t, s.Home)
		if _, err := net.InterfaceByName(fabric.HostLinkName); err == nil {
			t.Error("the host's link is left")
		}
	})
	status, err := s.Up(t.Context(), Options{Profiles: profiles}, io.Discard)
	check(t, err)
	auth, _, trust, err := clouds.Parse(clouds.WithLocations(status.CloudsFile), clouds.WithCloudName(api.MemberCloud))
	check(t, err)
	provider, at := got(config.NewProviderClient(t.Context(), auth, config.WithTLSConfig(trust))), gophercloud.EndpointOpts{Region: region}
	m := &tenant{
		T: t, dir: filepath.Dir(status.CloudsFile), network: got(openstack.NewNetworkV2(provider, at)),
		compute: got(openstack.NewComputeV2(provider, at)), image: got(openstack.NewImageV2(provider, at)),
	}
	var file struct {
		Clouds map[string]struct{ Kcl yaml.Node }
	}
	check(t, yaml.Unmarshal(got(os.ReadFile(status.CloudsFile)), &file))
	defaults := file.Clouds[api.MemberCloud].Kcl
	check(t, defaults.Decode(&m.defaults))
	m.makeKey()
	return m
}

func (m *tenant) makeKey() {
	_, private, err := ed25519.GenerateKey(nil)
	check(m.T, err)
	m.key = got(ssh.NewSignerFromKey(private))
	public := string(ssh.MarshalAuthorizedKey(m.key.PublicKey()))
	m.userData = append([]byte("#cloud-config\n"), got(json.Marshal(object{
		"ssh_authorized_keys": []string{public},
		"ssh_keys":            object{"ed25519_private": string(pem.EncodeToMemory(got(ssh.MarshalPrivateKey(private, "")))), "ed25519_public": public},
		"write_files":         []object{{"path": "/mirror.pem", "content": m.defaults.Mirrors["ca"]}},
	}))...)
}

func (m *tenant) send(client *gophercloud.ServiceClient, method, path string, body any) (reply object) {
	response, err := client.Request(m.Context(), method, client.ServiceURL(strings.ReplaceAll(path, "_", "-")),
		&gophercloud.RequestOpts{JSONBody: body, JSONResponse: &reply})
	check(m.T, err)
	response.Body.Close()
	return reply
}

func (m *tenant) first(client *gophercloud.ServiceClient, plural, query string) any {
	return m.send(client, http.MethodGet, plural+query, nil)[plural].([]any)[0].(object)["id"]
}

func (m *tenant) create(client *gophercloud.ServiceClient, kind string, attributes object) object {
	return m.send(client, http.MethodPost, kind+"s", object{kind: attributes})[kind].(object)
}

// boot makes a server with a port on each network, and returns the first port and its address.
func (m *tenant) boot(networks ...string) (portID any, address string) {
	var nics []object
	for _, name := range networks {
		port := m.create(m.network, "port", object{"network_id": m.first(m.network, "networks", "?name="+name)})
		if nics = append(nics, object{"port": port["id"]}); portID == nil {
			portID, address = port["id"], port["fixed_ips"].([]any)[0].(object)["ip_address"].(string)
		}
	}
	m.create(m.compute, "server", object{
		"name": "node", "imageRef": m.first(m.image, "images", "?name=debian-12"), "flavorRef": m.first(m.compute, "flavors", ""),
		"networks": nics, "config_drive": true, "user_data": m.userData,
	})
	return portID, address
}

func (m *tenant) allowSSH() {
	m.create(m.network, "security_group_rule", object{
		"security_group_id": m.first(m.network, "security_groups", "?name=default"),
		"direction":         "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22,
	})
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

func (m *tenant) login(dial dialer, host string, user ssh.Signer, hostKey ssh.PublicKey) (*ssh.Client, error) {
	ctx, cancel := context.WithTimeout(m.Context(), 5*time.Second)
	defer cancel()
	conn, err := dial(ctx, "tcp", net.JoinHostPort(host, "22"))
	if err != nil {
		return nil, err
	}
	time.AfterFunc(2*bootPatience, func() { conn.Close() })
	m.Cleanup(func() { conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(conn, host, &ssh.ClientConfig{
		User: "debian", Auth: []ssh.AuthMethod{ssh.PublicKeys(user)},
		HostKeyCallback: ssh.FixedHostKey(hostKey), HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

// shell waits for a server, and returns a function that runs a script on it and checks the output.
func (m *tenant) shell(dial dialer, host string) (expect func(script, want string)) {
	var client *ssh.Client
	var last error
	err := await(m.Context(), "SSH on "+host, bootPatience, func() (bool, error) {
		client, last = m.login(dial, host, m.key, m.key.PublicKey())
		return last == nil, nil
	})
	if err != nil {
		m.Fatal(err, last)
	}
	return func(script, want string) {
		m.Helper()
		session := got(client.NewSession())
		session.Stdin = strings.NewReader(script)
		if output, err := session.CombinedOutput("sudo bash"); !strings.Contains(string(output), want) {
			m.Errorf("%s: got %q, %v; want %q", script, output, err, want)
		}
	}
}

func TestNodeWithTwoNICsBehindTheBastion(t *testing.T) {
	m := newTenant(t, api.Region, "bastion", "existing-network", "ovn")
	given := m.defaults.Access.Bastion
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(given["hostKey"]))
	check(t, err)
	bastion, err := m.login(new(net.Dialer).DialContext, given["host"], got(ssh.ParsePrivateKey(got(os.ReadFile(given["identityFile"])))), hostKey)
	check(t, err)

	m.allowSSH()
	_, address := m.boot("office", "storage")
	m.boot("storage")
	expect := m.shell(bastion.DialContext, address)
	expect("ip -oneline link show eth0", "mtu 1442")
	expect("ip -brief address show eth1", "172.20.0.2/24")
	expect("ip route show default | cut -d' ' -f1-5 | paste -sd+ | sed 's/.*/<&>/'", "<default via 192.168.50.1 dev eth0>")
	expect("for i in $(seq 200); do timeout 2 head -c4 </dev/tcp/172.20.0.3/22 && break; sleep 1; done", "SSH-")
}

func TestNodeOnTheProviderNetwork(t *testing.T) {
	m := newTenant(t, api.Region, "provider-network")
	_, address := m.boot("provider")
	m.allowSSH()
	expect := m.shell(new(net.Dialer).DialContext, address)
	expect("ip -oneline link show eth0", "mtu 1500")
	expect(`rm /etc/apt/sources.list.d/*
echo 'deb `+m.defaults.Mirrors["packages"]+` bookworm main' >/etc/apt/sources.list
echo 'Acquire::https::CaInfo "/mirror.pem";' >/etc/apt/apt.conf.d/ca
apt-get update && apt-get install --yes --no-remove systemd-timesyncd keepalived </dev/null && echo now installed`, "now installed")
}

func TestUnfilteredNodeInTheSecondRegion(t *testing.T) {
	m := newTenant(t, api.SecondRegion, "regions", "existing-network", "no-port-security")
	port, _ := m.boot("office")
	floating := m.create(m.network, "floatingip", object{"floating_network_id": m.first(m.network, "networks", "?name=public"), "port_id": port})
	expect := m.shell(new(net.Dialer).DialContext, floating["floating_ip_address"].(string))
	expect("curl -sS --cacert /mirror.pem "+m.defaults.Mirrors["packages"]+"/dists/bookworm/InRelease", "Codename: bookworm")
}

func TestNodeBehindALoadBalancerCallsTheAPIs(t *testing.T) {
	m := newTenant(t, api.Region, "existing-network", "private-ca")
	_, address := m.boot("office")
	m.allowSSH()
	octavia := got(openstack.NewLoadBalancerV2(m.network.ProviderClient, gophercloud.EndpointOpts{}))
	lb := m.create(octavia, "loadbalancer", object{
		"vip_network_id": m.first(m.network, "networks", "?name=office"),
		"listeners": []object{{"protocol": "TCP", "protocol_port": 22, "default_pool": object{
			"name": "ssh", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": []object{{"address": address, "protocol_port": 22}},
			"healthmonitor": object{"type": "TCP", "delay": 1, "timeout": 1, "max_retries": 1},
		}}},
	})
	floating := m.create(m.network, "floatingip", object{"floating_network_id": m.first(m.network, "networks", "?name=public"), "port_id": lb["vip_port_id"]})
	expect := m.shell(new(net.Dialer).DialContext, floating["floating_ip_address"].(string))
	ca, authURL := got(os.ReadFile(filepath.Join(m.dir, api.CAFile))), m.defaults.Addons.CloudConfig["Global"]["auth-url"]
	expect(fmt.Sprintf("echo '%s' >/api.pem; curl -sS --cacert /api.pem %s", ca, authURL), `"href":"https://203.0.113.2:5000/identity/v3`)
}
