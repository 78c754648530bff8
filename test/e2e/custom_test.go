//go:build linux && e2e

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/kcl/internal/pki"
)

const (
	ownSecret = "tern-4471-quay"
	// Each command and unit adds a word to /var/order.
	ownBootstrap = `labels: {node-role.kubernetes.io/storage: "", tier: bronze}
taints: ["example.org/spare=yes:PreferNoSchedule"]
controlPlane:
  labels: {tier: gold}
  postBootstrap: ['kubectl get node "$KCL_NODE" | grep -w Ready && echo post >>/var/order']
files:
  - {path: /run/own/plain, content: "{{ x }} $(id) %i \"'\r\nend", mode: "0640"}
  - {path: /run/own/secret.env, from: secret.env, secret: true}
  - {path: /opt/own/large, from: large}
  - {path: /usr/local/share/ca-certificates/own.crt, from: own.crt}
  - {path: /etc/edited, content: before}
units:
  - name: second.service
    content: |
      [Unit]
      After=first.service
      Before=containerd.service
      [Service]
      Type=oneshot
      EnvironmentFile=/run/own/secret.env
      ExecStart=/bin/sh -c 'test -n "$WORD" && echo second >>/var/order'
      [Install]
      WantedBy=multi-user.target
  - name: first.service
    content: "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'sleep 1; echo first >>/var/order'\n[Install]\nWantedBy=multi-user.target"
  - {name: idle.service, enabled: false, content: "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target"}
  - {name: kubelet.service, dropIns: [{name: own.conf, content: "[Service]\nLimitNOFILE=70001"}]}
preBootstrap:
  - echo one >>/var/order; printf after >/etc/edited; exit 0
  - |
    #!/usr/bin/awk -f
    BEGIN { printf "%s", "{{ x }} $(id) %i\r" >"/var/awk"; print "two" >>"/var/order" }
  - . /run/own/secret.env; openssl verify /usr/local/share/ca-certificates/own.crt
`
)

// withOwn is oneNode with one more unit, which comes first, or more commands, which come last.
func withOwn(unit, lastCommand string) string {
	return strings.Replace(oneNode, "units:\n", "units:\n"+unit, 1) + lastCommand
}

func (c *cluster) failedCommandStopsTheCreate(t *testing.T) {
	large := make([]byte, 3<<20)
	must(rand.Read(large))
	c.write(t, "large", string(large))
	c.write(t, "large.sum", fmt.Sprintf("%x", sha256.Sum256(large)))
	c.write(t, "secret.env", "WORD="+ownSecret+"\n")
	c.write(t, "own.crt", must(pki.NewCA("own")).Cert)

	// The drop-in is a mistake too, which a later file takes back.
	c.setFile(t, withOwn(`  - {name: containerd.service, dropIns: [{name: wrong.conf, content: "[Service]\nExecStartPre=/bin/false"}]}`+"\n",
		"  - . /run/own/secret.env; echo \"I was told $WORD\"; exit 7\n  - echo never >>/var/order\n"))
	c.create(t).is(t, 1, "preBootstrap[3] exited with status 7", "| I was told [redacted]")
	c.openSSH(t)
	c.ssh(t, 0, "xargs </var/order").mustPrint(t, "one two")
	c.ssh(t, 0, "ls /opt/kcl/bin/kubelet /opt/kcl/bin/containerd /usr/sbin/iptables 2>/dev/null || true").mustPrint(t, "")
	c.ssh(t, 0, "grep -rl -e "+ownSecret+" -e 'I was told' /var/lib/cloud || true").mustPrint(t, "")
	c.run(t, "", "sh", "-c", `cat $(find . -name '*-create-*.jsonl') >events; grep -c "status 7" events; ! grep `+ownSecret+" events").ok(t)

	// A missing local file is an error, even though the node has its content.
	must(0, os.Rename(c.path("large"), c.path("moved")))
	c.create(t).is(t, 2, "large cannot be read")
	must(0, os.Rename(c.path("moved"), c.path("large")))
}

func (c *cluster) slowCommandIsEnded(t *testing.T) {
	c.setFile(t, withOwn("", "  - {run: sleep 777, timeout: 1s}\n"))
	slow := c.create(t)
	slow.is(t, 1, "remove /etc/systemd/system/containerd.service.d/wrong.conf", "preBootstrap[3] did not finish within 1s")
	if strings.Contains(slow.stderr, "I was told") {
		t.Errorf("an earlier command's output is shown: %s", slow)
	}
	c.ssh(t, 0, "pgrep -x sleep -a | grep 777").is(t, 1)

	// journald meets this line only after its writer has gone.
	c.setFile(t, withOwn("", "  - j=$(pidof systemd-journald); kill -STOP $j; systemd-run -q --on-active=1 --timer-property=AccuracySec=1ms kill -CONT $j; echo last words; exit 1\n"))
	c.create(t).is(t, 1, "| last words")
}

func (c *cluster) failedUnitStopsTheCreate(t *testing.T) {
	c.setFile(t, withOwn(`  - {name: broken.service, content: "[Service]\nExecStart=/bin/ls /no-such\n[Install]\nWantedBy=multi-user.target"}`+"\n", ""))
	c.create(t).is(t, 1, "units[0] (broken.service) has failed", "/no-such")
	c.setFile(t, oneNode)
}

func (c *cluster) ownFilesAreThere(t *testing.T) {
	t.Helper()
	c.ssh(t, 0, `cd /run/own; printf '{{ x }} $(id) %%i "\047\r\nend' | cmp - plain; stat -c %a plain secret.env | xargs; cat secret.env /etc/edited`).
		mustPrint(t, "640 600\nWORD="+ownSecret+"\nafter")
}

// commandsRanOnce leaves out the units, which start again when they are fixed.
func (c *cluster) commandsRanOnce(t *testing.T) {
	t.Helper()
	c.ssh(t, 0, "grep -v -e first -e second /var/order | xargs").mustPrint(t, "one two post")
}

func (c *cluster) ownBootstrapArrived(t *testing.T) {
	c.ownFilesAreThere(t)
	c.commandsRanOnce(t)
	c.ssh(t, 0, "head -4 /var/order | xargs").mustPrint(t, "one two first second")
	c.ssh(t, 0, `printf '{{ x }} $(id) %%i\r' | cmp - /var/awk`).ok(t)
	c.ssh(t, 0, "sha256sum </opt/own/large | cut -d' ' -f1").mustPrint(t, string(must(os.ReadFile(c.path("large.sum")))))
	c.ssh(t, 0, "systemctl show -P LimitNOFILE kubelet; systemctl is-enabled first idle || true").mustPrint(t, "70001\nenabled\ndisabled")
	c.ssh(t, 0, "find /etc/systemd/system /opt/kcl -name broken.service -o -path '*/commands/*'").mustPrint(t, "")
	c.kubectl(t, "get", "nodes", "-o", "name", "-l", "tier=gold,node-role.kubernetes.io/storage").mustPrint(t, "node/solo-node-0")

	c.setFile(t, withOwn("", "  - echo late\n"))
	c.create(t).is(t, 3, "preBootstrap: the cluster was created with another value")
	c.setFile(t, oneNode)
	c.ssh(t, 0, "wc -l </var/order >/var/order.lines").ok(t)
}

func (c *cluster) ownBootstrapAfterReboot(t *testing.T) {
	c.ownFilesAreThere(t)
	c.ssh(t, 0, `tail -n "+$(($(cat /var/order.lines) + 1))" /var/order | xargs`).mustPrint(t, "first second")
	c.create(t).is(t, 0, "is ready")
	c.commandsRanOnce(t)
}
