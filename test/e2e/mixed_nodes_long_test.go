//go:build linux && e2e && long

package e2e

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// mixed has its control plane, node 0, on the stand-in for Flatcar, and a Debian worker on bare metal.
type mixed struct{ *cluster }

const mixedFile = `controlPlane: {image: flatcar-stand-in}
workers: [{name: metal, count: 1, flavor: bm.medium, serverType: baremetal}]
zones: [az-2]
access: {sshKeys: [%q]}
files:
  - {path: /run/greeting, content: "hello $(from) {{run}}\n"}
  - {path: /etc/greeting, content: "hello from etc\n"}
`

// TestLongMixedNodesOnAMinimalCloud has two operating systems and two server types, on a cloud that lacks most features and fails a server's first boot.
func TestLongMixedNodesOnAMinimalCloud(t *testing.T) {
	l := startLab(t, "--profile", "private-ca,baremetal,provider-network,no-port-security,no-octavia,split-zones,old-nova,rate-limit")
	l.kcl(t, "sandbox", "fault", "server-error", "--name", "node-0", "--times", "1").ok(t)
	l.run(t, "", "ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", "a key; with $(words)", "-f", "own_key").ok(t)
	file := fmt.Sprintf(mixedFile, must(os.ReadFile(l.path("own_key.pub"))))
	scenario[mixed]{
		{"the cluster passes verify", mixed.isMade},
		{"nodes request only what mirror list names", mixed.nodesRequestOnlyWhatIsListed},
		{"Ignition provisioned one node, and cloud-init the other", mixed.eachRanItsOwnKind},
		{"sshd takes only keys on both", mixed.sshdTakesOnlyKeys},
		{"the user's key logs in as core", mixed.takesTheUsersKey},
		{"the host key in Ignition's config is dead", mixed.ignitionsKeyIsDead},
		{"a user's file under /run outlasts Ignition", mixed.hasTheFileInRun},
		{"the cloud's CA reaches the trust store", mixed.trustsTheCloud},
		{"bare metal is managed with no console", mixed.needsNoConsole},
		{"the Ignition node comes back from a reboot", mixed.survivesAReboot},
		{"delete leaves the project as it was", mixed.deleteLeavesTheProjectAsItWas},
	}.play(t, mixed{newCluster(t, l, "mixed", 2, file)})
}

func (m mixed) isMade(t *testing.T) {
	m.create(t).is(t, 0, "the existing provider", "replace server mixed-node-0 (1 of 2)", "pod-network: ok", "dns: ok", "is ready")
	m.openSSH(t)
	m.run(t, "", "scp", "-q", "-F", "ssh_config", m.server(0)+":/opt/bin/kubectl", ".").ok(t)
	m.write(t, "kubeconfig", m.kcl(t, "kubeconfig").ok(t))
	m.nodesAreReadyWithTheirServersIDs(t)
	m.kubectl(t, "get", "nodes", "-o", `jsonpath={.items[*].status.nodeInfo.osImage}`).is(t, 0, "Stand-in for Flatcar", "Debian GNU/Linux 12")
	m.ssh(t, 0, "kubectl get --raw /readyz; systemctl --failed --no-legend").mustPrint(t, "ok")
	m.ssh(t, 1, "cat /sys/class/net/flannel.1/mtu").mustPrint(t, "1450")
	if changes := m.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("a second create changed %q", changes)
	}
}

func (m mixed) eachRanItsOwnKind(t *testing.T) {
	m.ssh(t, 0, "cat /etc/.ignition-result.json").is(t, 0, `"userConfigProvided": true`)
	m.kcl(t, "logs", "node-0", "--console", "--lines", "100000").is(t, 0, "Ignition finished successfully", `adding ssh keys to user "core"`)
	m.ssh(t, 0, "touch /usr/local/bin/x").is(t, 1, "Read-only file system")
	// The image upholds containerd too, which would repeat a failed download without end.
	m.ssh(t, 0, "systemctl show -P Upholds multi-user.target sockets.target | grep .").mustPrint(t, "docker.socket")
	m.ssh(t, 0, "command -v cloud-init || echo $SUDO_USER").mustPrint(t, "core")
	m.ssh(t, 1, "cloud-init status; echo $SUDO_USER").mustPrint(t, "status: done\ndebian")
}

func (m mixed) takesTheUsersKey(t *testing.T) {
	config := regexp.MustCompile(`IdentityFile .*`).ReplaceAllString(string(must(os.ReadFile(m.path("ssh_config")))), "IdentityFile own_key")
	m.run(t, "", "ssh", "-F", m.write(t, "own_config", config), m.server(0), "whoami").mustPrint(t, "core")
}

func (m mixed) ignitionsKeyIsDead(t *testing.T) {
	var config struct {
		Ignition struct {
			Config struct {
				Replace struct{ Source, Compression string }
			}
		}
		Storage struct {
			Files []struct {
				Path     string
				Contents struct{ Source, Compression string }
			}
		}
	}
	result{stdout: m.ignitionConfig(t, 0)}.decode(t, &config)
	// A large config is compressed inside another.
	if inner := config.Ignition.Config.Replace; inner.Source != "" {
		must(0, json.Unmarshal([]byte(decodeDataURL(inner.Source, inner.Compression)), &config))
	}
	var keys []string
	for _, file := range config.Storage.Files {
		if text := decodeDataURL(file.Contents.Source, file.Contents.Compression); regexp.MustCompile(`BEGIN [A-Z ]*PRIVATE KEY`).MatchString(text) {
			keys = append(keys, text)
		}
	}
	if len(keys) != 1 {
		t.Fatalf("the config holds %d private keys", len(keys))
	}
	must(0, os.WriteFile(m.path("first_key"), []byte(keys[0]), 0o600))
	m.oneTimeKeyIsDead(t, 0, keys[0], m.run(t, "", "ssh-keygen", "-y", "-f", "first_key").ok(t))
}

func decodeDataURL(source, compression string) string {
	kind, text, _ := strings.Cut(source, ",")
	text = must(url.PathUnescape(text))
	if strings.HasSuffix(kind, ";base64") {
		text = string(must(base64.StdEncoding.DecodeString(text)))
	}
	if compression == "gzip" {
		text = string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(text))))))
	}
	return text
}

func (m mixed) hasTheFileInRun(t *testing.T) {
	for node := range m.nodes {
		m.ssh(t, node, "cat /run/greeting /etc/greeting").mustPrint(t, "hello $(from) {{run}}\nhello from etc")
	}
}

func (m mixed) trustsTheCloud(t *testing.T) {
	ca := strings.Split(string(must(os.ReadFile(m.path("sandbox/kcl-run/ca.pem")))), "\n")[2]
	for node := range m.nodes {
		// The OS's own CA certificates are still there.
		m.ssh(t, node, "cd /etc/ssl/certs; test $(grep -c BEGIN ca-certificates.crt) -gt 100; grep -cF '"+ca+"' ca-certificates.crt").mustPrint(t, "1")
	}
}

func (m mixed) needsNoConsole(t *testing.T) {
	m.kcl(t, "logs", "node-1", "--console").is(t, 1, "node-1 is bare metal")
	m.kcl(t, "logs", "node-1", "-u", "flanneld").is(t, 0, "flanneld")
	m.kcl(t, "doctor").ok(t)
}

func (m mixed) survivesAReboot(t *testing.T) {
	const provisioned = "cat /etc/.ignition-result.json"
	before := m.ssh(t, 0, provisioned).ok(t)
	m.reboot(t, 0)
	m.ssh(t, 0, provisioned).mustPrint(t, before)
	m.hasTheFileInRun(t)
	m.trustsTheCloud(t)
	m.ignitionsKeyIsDead(t)
	m.nodesAreReadyWithTheirServersIDs(t)
	eventually(t, 2*time.Minute, func() string {
		if r := m.kcl(t, "doctor"); r.exit != 0 {
			return r.String()
		}
		return ""
	})
}
