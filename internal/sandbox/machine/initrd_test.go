//go:build linux && e2e

package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/compute"
)

type object = map[string]any

// newStandIn is a guest whose Ignition config also writes the given path.
func newStandIn(t *testing.T, path string) guest {
	key, private, public := newKey(t)
	file := func(path, text string) object {
		return object{"path": path, "mode": 0o600, "contents": object{"source": "data:," + url.PathEscape(text)}}
	}
	const unit = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo ran >>/root/boots'\n[Install]\nWantedBy=multi-user.target\n"
	config, err := json.Marshal(object{
		"ignition": object{"version": "3.3.0"},
		"passwd":   object{"users": []object{{"name": "core", "sshAuthorizedKeys": []string{strings.TrimSpace(public)}}}},
		"storage":  object{"files": []object{file("/etc/ssh/ssh_host_ed25519_key", private), file("/run/early", "lost"), file(path, "kept")}},
		"systemd":  object{"units": []object{{"name": "count.service", "enabled": true, "contents": unit}, {"name": "idle.service", "contents": unit}}},
	})
	must(t, err)
	g := newGuest(t)
	g.user, g.key, g.spec.Image, g.spec.UserData = "core", key, "flatcar-stand-in", config
	return g
}

func TestStandInIsProvisionedOnceByIgnition(t *testing.T) {
	h, g := openHost(t, t.TempDir()), newStandIn(t, "/var/lib/kubelet/early")
	must(t, h.Start(t.Context(), g.spec))
	awaitBoots := func(want string) {
		eventually(t, "the enabled unit", func() error {
			if got, err := g.try("systemctl is-system-running; echo $(cat /root/boots)"); got != "running\n"+want {
				return errors.Join(fmt.Errorf("it answers %q", got), err)
			}
			return nil
		})
	}
	awaitBoots("ran")
	for script, want := range map[string]string{
		"cat /var/lib/kubelet/early": "kept",
		"cat /run/early":             "No such file",
		"touch /usr/local/bin/x":     "Read-only file system",
		"hostname":                   "node-0.novalocal",
		"ip -o link show eth0":       "mtu 1450",
		"resolvectl dns eth0":        compute.External{}.ServiceAddress().String(),
		"ls /etc/ssh":                "ssh_host_rsa_key",
		"echo $(systemctl is-active sshd.socket sshd containerd)": "active inactive active",
		"iptables --version":                                       "nf_tables",
		"docker info --format 'driver {{.Driver}}'":                "driver overlay2",
		"command -v python3 apt-get cloud-init || echo none found": "none found",
	} {
		g.expect(script, want)
	}
	g.expect(`openssl req -x509 -newkey ed25519 -nodes -subj /CN=own -keyout /root/own.key -out /etc/ssl/certs/own.pem &&
		update-ca-certificates && openssl verify -no-CApath -no-CAstore -CAfile /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/own.pem`, "own.pem: OK")

	g.expect("echo changed | tee /var/lib/kubelet/early", "changed")
	_, _ = g.try("systemctl reboot") // The connection may not live to tell.
	awaitBoots("ran ran")
	g.expect("cat /var/lib/kubelet/early", "changed")
}

func TestStandInDoesNotBootWhenIgnitionFails(t *testing.T) {
	h, g := openHost(t, t.TempDir()), newStandIn(t, "/usr/local/bin/early")
	must(t, h.Start(t.Context(), g.spec))
	var console []byte
	eventually(t, "the failure", func() (err error) {
		if console, err = h.Console(serverID); !strings.Contains(string(console), "Ignition has failed") {
			return errors.Join(errors.New("the console does not tell of it"), err)
		}
		return nil
	})
	if !strings.Contains(string(console), "read-only file system") || strings.Contains(string(console), "Reached target") || !h.Running(serverID) {
		t.Error("want a running server that gives the reason and starts no systemd")
	}
}
