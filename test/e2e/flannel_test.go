//go:build linux && e2e

package e2e

import (
	"os"
	"strings"
	"testing"
	"time"
)

const (
	seeded = `{"Network":"10.244.0.0/16","SubnetLen":24,"Backend":{"Type":"vxlan"}}`
	// These define a shell function, etcd, that is etcdctl with one or the other login.
	asWorker = `. /etc/sysconfig/flanneld
etcd() { /root/etcdctl --endpoints "$FLANNEL_ETCD_ENDPOINTS" --cacert "$FLANNEL_ETCD_CAFILE" --cert "$FLANNEL_ETCD_CERTFILE" --key "$FLANNEL_ETCD_KEYFILE" "$@"; }
`
	asRoot = `cd /etc/kubernetes/pki
etcd() { etcdctl --endpoints https://127.0.0.1:2379 --cacert etcd/ca.crt --cert apiserver-etcd-client.crt --key apiserver-etcd-client.key "$@"; }
`
)

func (c *cluster) configIsUnderThePrefix(t *testing.T) {
	c.ssh(t, 0, asRoot+"etcd get --print-value-only "+prefix+"/config").mustPrint(t, seeded)
	c.ssh(t, 0, asRoot+"etcd get --keys-only --prefix "+prefix+"/subnets/ | grep -c .").mustPrint(t, "3")
	c.ssh(t, 0, asRoot+"etcd get --prefix /coreos.com").mustPrint(t, "")
	c.ssh(t, 1, asWorker+`echo "$FLANNEL_ETCD_PREFIX"`).mustPrint(t, prefix)
}

func (c *cluster) workerCertificateIsConfined(t *testing.T) {
	const registry = "etcd get --keys-only --prefix /registry/namespaces"
	// A worker downloads no part of etcd.
	c.ssh(t, 1, "ls /opt/kcl/bin /etc/kcl/components | grep -c etcd").is(t, 1, "0")
	c.run(t, string(must(os.ReadFile(cachedBinary(t, "etcdctl")))), "ssh", "-F", "ssh_config", c.server(1), "sudo install /dev/stdin /root/etcdctl").ok(t)
	c.ssh(t, 0, asRoot+registry).is(t, 0, "/registry/namespaces/default")
	c.ssh(t, 1, asWorker+"etcd get --print-value-only "+prefix+"/config").mustPrint(t, seeded)
	for _, forbidden := range []string{
		registry, "etcd put " + prefix + "/config {}", "etcd del " + prefix + "/config", "etcd put " + prefix + "/other x",
		"etcd user grant-role e2e-node-1 root", "etcd snapshot save /tmp/snapshot",
	} {
		if r := c.ssh(t, 1, asWorker+forbidden); r.exit == 0 || !strings.Contains(r.stderr, "permission denied") {
			t.Errorf("not denied: %s", r)
		}
	}
	// The control shows that curl reaches etcd when it has a certificate.
	const curl = asWorker + `curl -sS -m 5 --cacert "$FLANNEL_ETCD_CAFILE" "$FLANNEL_ETCD_ENDPOINTS/version" `
	c.ssh(t, 1, curl+`--cert "$FLANNEL_ETCD_CERTFILE" --key "$FLANNEL_ETCD_KEYFILE"`).is(t, 0, "etcdserver")
	if r := c.ssh(t, 1, curl); r.exit == 0 {
		t.Errorf("etcd answered a client with no certificate: %s", r)
	}
}

// editSysconfig changes a worker's file until the test ends.
func (c *cluster) editSysconfig(t *testing.T, edit string) {
	t.Helper()
	c.ssh(t, 1, "cp /etc/sysconfig/flanneld /root/flanneld; "+edit+" /etc/sysconfig/flanneld").ok(t)
	t.Cleanup(func() {
		c.ssh(t, 1, "cp /root/flanneld /etc/sysconfig/flanneld; systemctl stop flannel-config; systemctl restart flanneld").ok(t)
	})
}

const flanneldArguments = `tr '\0' ' ' </proc/"$(systemctl show -P MainPID flanneld)"/cmdline`

func (c *cluster) editsToSysconfigTakeEffect(t *testing.T) {
	// A second endpoint, and the prefix under its old name, with a slash that flannel ignores.
	c.editSysconfig(t, `sed -i -e 's|ENDPOINTS="\(.*\)"|ENDPOINTS="\1,\1"|' -e 's|^FLANNEL_ETCD_PREFIX="\(.*\)"|FLANNEL_ETCD_KEY="\1/"|'`)
	c.ssh(t, 1, "systemctl restart flanneld; "+flanneldArguments).is(t, 0, ":2379,https://", "--etcd-prefix="+prefix+"/ ")
	c.kcl(t, "logs", "node-1", "-u", "flanneld", "-p", "warning").is(t, 0, "FLANNEL_ETCD_KEY is an old name")
}

func (c *cluster) emptyVariableIsNamed(t *testing.T) {
	for _, variable := range []string{"FLANNEL_ETCD_ENDPOINTS", "FLANNEL_ETCD_PREFIX"} {
		t.Run(variable, func(t *testing.T) {
			c.editSysconfig(t, "sed -i 's/^"+variable+"=.*/"+variable+"=/'")
			// Status 124 would mean that it waited.
			c.ssh(t, 1, "timeout 20 systemctl restart flanneld").is(t, 1)
			c.ssh(t, 1, "systemctl is-active flannel-config flanneld").is(t, 3, "failed\ninactive")
			c.kcl(t, "logs", "node-1", "-u", "flannel-config", "-n", "5").is(t, 0, variable+" is empty")
		})
	}
}

func (c *cluster) flanneldWaitsForItsConfig(t *testing.T) {
	c.ssh(t, 0, "systemctl show -P Requires flannel-config | grep -w etcd.service; systemctl show -P After flannel-config | grep -w etcd.service").ok(t)
	c.editSysconfig(t, `sed -i '$a FLANNEL_CONFIG_TIMEOUT=2'`)
	c.ssh(t, 0, asRoot+"etcd del "+prefix+"/config").mustPrint(t, "1")

	c.ssh(t, 1, "timeout 30 systemctl restart flanneld").is(t, 1)
	c.ssh(t, 1, "systemctl show -P MainPID flanneld; pgrep -x flanneld").is(t, 1, "0")
	c.kcl(t, "logs", "node-1", "-u", "flannel-config", "-n", "8").is(t, 0, "gave up after 2s on "+prefix+"/config")

	// The control-plane node puts its copy back, and the worker then recovers by itself.
	c.ssh(t, 0, "systemctl restart flanneld\n"+asRoot+"etcd get --print-value-only "+prefix+"/config").mustPrint(t, seeded)
	eventually(t, time.Minute, func() string { return c.ssh(t, 1, "systemctl is-active flanneld").prints("active") })
}

func (c *cluster) changedConfigIsRefused(t *testing.T) {
	const other = `{"Network":"10.9.0.0/16"}`
	c.ssh(t, 0, asRoot+"etcd put "+prefix+"/config '"+other+"'").ok(t)
	c.create(t).is(t, 1, "- in etcd: "+other, "+ wanted:  "+seeded)
	c.ssh(t, 0, asRoot+"etcd get --print-value-only "+prefix+"/config").mustPrint(t, other)

	c.ssh(t, 0, asRoot+"etcd del "+prefix+"/config").ok(t)
	c.create(t).is(t, 0, "put flannel's config")
	c.configIsUnderThePrefix(t)
}
