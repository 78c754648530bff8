//go:build linux && e2e

package e2e

import (
	"fmt"
	"testing"
	"time"
)

// These steps need a running cluster with the default features, whose node-0 is of the control plane, and openSSH. They leave it as it was.

// sshdTakesOnlyKeys also gives the last node the sshd_config of a careless image.
func (c *cluster) sshdTakesOnlyKeys(t *testing.T) {
	const methods = "sshd -T -C user=guest,host=a,addr=192.0.2.1 | grep -E '^[a-z]*authentication yes'\n"
	for node := range c.nodes {
		c.ssh(t, node, methods).mustPrint(t, "pubkeyauthentication yes")
	}
	last := c.nodes - 1
	c.ssh(t, last, `cp -p /etc/ssh/sshd_config /root/sshd_config
{ echo PasswordAuthentication yes; sed /^Include/d /root/sshd_config
printf 'Match User guest\nKbdInteractiveAuthentication yes\nAuthenticationMethods any\nMaxSessions 7\n'; } >/etc/ssh/sshd_config
`+methods).is(t, 0, "passwordauthentication yes", "kbdinteractiveauthentication yes")
	c.ssh(t, last, "systemctl restart kcl-sshd\n"+methods+"sshd -T -C user=guest | grep ^maxsessions\ncp -p /root/sshd_config /etc/ssh/sshd_config").
		mustPrint(t, "pubkeyauthentication yes\nmaxsessions 7")
	eventually(t, time.Minute, func() string { return c.ssh(t, last, "systemctl restart kcl-sshd").prints("") })
}

func (c *cluster) etcdIsUnprivilegedAndMaintained(t *testing.T) {
	c.ssh(t, 0, "ps -o user= -C etcd; stat -c '%U:%G %a' /var/lib/etcd /etc/etcd/pki/server.key /etc/systemd/system/etcd.service").
		mustPrint(t, "etcd\netcd:etcd 700\nroot:etcd 640\nroot:root 600")
	c.ssh(t, 0, "journalctl -q -o cat -u etcd | grep 'starting an etcd server' | tail -1").
		is(t, 0, "InitialCorruptCheck=true", `"corrupt-check-time-interval":"6h0m0s"`)

	const defragment = `systemctl is-active -q kcl-etcd-defrag.timer; systemctl start kcl-etcd-defrag; journalctl --sync; journalctl -q -o cat -t kcl-etcd-defrag | tail -1`
	c.ssh(t, 0, defragment).is(t, 0, "not defragmenting: only")
	// etcd counts pages as unused only after later writes.
	c.ssh(t, 0, `PATH=/opt/kcl/bin:$PATH; set -a; . /etc/kcl/etcd-defrag.env
for i in $(seq 80); do head -c 1400000 /dev/zero | etcdctl put /filler >/dev/null; done
etcdctl compact --physical "$(etcdctl del /filler -w json | sed 's/.*"revision":\([0-9]*\).*/\1/')"`).ok(t)
	eventually(t, time.Minute, func() string {
		return c.ssh(t, 0, `(set -a; . /etc/kcl/etcd-defrag.env; /opt/kcl/bin/etcdctl put /filler x; /opt/kcl/bin/etcdctl del /filler) >/dev/null
`+defragment+" | cut -d' ' -f1").prints("defragmented")
	})
	c.ssh(t, 0, "find /var/lib/etcd/member/snap/db -size +50M").mustPrint(t, "")
}

// kubeletsAreProtected is for Kubernetes, on a control plane that has kubectl.
func (c *cluster) kubeletsAreProtected(t *testing.T) {
	for node := range c.nodes {
		c.ssh(t, node, "stat -c %a /etc/systemd/system/kubelet.service /var/lib/kubelet/config.yaml").mustPrint(t, "600\n600")
		c.ssh(t, node, "systemd-inhibit --list --no-pager").is(t, 0, "kubelet", "delay")
		c.ssh(t, node, "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager InhibitDelayMaxUSec").mustPrint(t, "t 30000000")
		c.ssh(t, 0, "kubectl get --raw /api/v1/nodes/"+c.server(node)+"/proxy/configz").is(t, 0, `"kubeReserved":{"cpu":"`, `"enableProfilingHandler":false`)
		c.ssh(t, 0, "kubectl get node "+c.server(node)+" -o jsonpath={.status.allocatable.cpu} | grep -c 'm$'").mustPrint(t, "1")
	}
}

// crictlWorks needs a sandbox that serves crictl.
func (c *cluster) crictlWorks(t *testing.T) {
	for node := range c.nodes {
		c.ssh(t, node, "crictl ps --quiet --name '^kube-proxy$' 2>&1 | wc -l; crictl images 2>&1 >/dev/null").mustPrint(t, "1")
	}
}

// rebootStopsPodsGracefully reboots the last node, which ends the pods on it that have no controller. It needs openKubectl.
func (c *cluster) rebootStopsPodsGracefully(t *testing.T) {
	image := c.verifyImage(t)
	last := c.nodes - 1
	c.kubectl(t, "run", "graceful", "--image", image, "--overrides", fmt.Sprintf(`{"spec": {"nodeName": %q}}`, c.server(last)),
		"--command", "--", "sh", "-c", `trap 'sleep 6; exit 42' TERM; while sleep 1; do :; done`).ok(t)
	c.kubectl(t, "wait", "--for", "condition=Ready", "pod/graceful", "--timeout", "2m").ok(t)
	c.reboot(t, last)
	// Without kcl's setting, logind would have waited only 5 seconds.
	c.kubectl(t, "get", "pod", "graceful", "-o", "jsonpath={.status.reason} {.status.containerStatuses[0].state.terminated.exitCode}").mustPrint(t, "Terminated 42")
	c.hasCauses(t)
	c.kubectl(t, "delete", "pod", "graceful").ok(t)
}

func (s *swarm) containerLogsRotate(t *testing.T) {
	for node := range s.nodes {
		s.on(t, node, "id=$(docker create "+s.image+` true); docker inspect -f '{{.HostConfig.LogConfig}}' "$id"; docker rm "$id" >/dev/null`).
			mustPrint(t, "{json-file map[max-file:5 max-size:10m]}")
	}
}
