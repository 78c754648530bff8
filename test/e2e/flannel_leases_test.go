//go:build linux && e2e

package e2e

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

const foreignLease = `{"PublicIP":"10.0.0.250","BackendType":"vxlan","BackendData":{"VNI":1,"VtepMAC":"02:00:00:00:00:01"}}`

// subnet asks the node itself.
func (c *cluster) subnet(t *testing.T, node int) netip.Prefix {
	t.Helper()
	return netip.MustParsePrefix(c.ssh(t, node, `. /run/flannel/subnet.env; echo "$FLANNEL_SUBNET"`).ok(t)).Masked()
}

func leaseKey(subnet netip.Prefix) string {
	return prefix + "/subnets/" + strings.Replace(subnet.String(), "/", "-", 1)
}

func (c *cluster) flannelCommandsNeedNoCloud(t *testing.T) {
	flannel := func(args ...string) result {
		return c.run(t, "", "env", append([]string{"OS_CLIENT_CONFIG_FILE=" + c.path("none.yaml"), c.path("kcl"), "flannel"}, args...)...)
	}
	flannel("show").is(t, 0, "Using "+prefix+" in etcd at https://", "from cluster e2e, through node-0", seeded)
	leases := flannel("leases").ok(t)
	for node := range c.nodes {
		if row := fmt.Sprintf(`(?m)^%s +10\.0\.0\.\d+ +node-%d +vxlan +2[34]h`, c.subnet(t, node), node); !regexp.MustCompile(row).MatchString(leases) {
			t.Errorf("no row is like %s in:\n%s", row, leases)
		}
	}
	flannel("seed", "--network", "10.9.0.0/16").is(t, 3, "was created with another config")
	c.ssh(t, 0, asRoot+"etcd del "+prefix+"/config").mustPrint(t, "1")
	flannel("seed", "e2e").is(t, 0, "Wrote "+prefix+"/config")
	c.configIsUnderThePrefix(t)
}

// replies counts those that a pod's ping has had, and fails if any is missing between them.
func (c *cluster) replies(t *testing.T, pod string) int {
	t.Helper()
	var log result
	eventually(t, 2*time.Minute, func() string {
		if log = c.kubectl(t, "exec", pod, "--", "cat", "/tmp/ping"); log.exit != 0 {
			return log.String()
		}
		return ""
	})
	numbers := regexp.MustCompile(`seq=(\d+) `).FindAllStringSubmatch(log.stdout, -1)
	for i, number := range numbers {
		if number[1] != strconv.Itoa(i) {
			t.Fatalf("pod %s got the reply to packet %s in place of %d", pod, number[1], i)
		}
	}
	return len(numbers)
}

func (c *cluster) etcdRestartLosesNoPacket(t *testing.T) {
	// This pod is beside etcd, where flanneld stops with it.
	image := c.kubectl(t, "get", "pod", "a", "-o", "jsonpath={.spec.containers[0].image}").ok(t)
	c.kubectl(t, "run", "c", "--image", image, "--overrides", `{"spec": {"terminationGracePeriodSeconds": 0, "nodeName": "`+c.server(0)+`"}}`,
		"--command", "--", "sleep", "3600").ok(t)
	c.kubectl(t, "wait", "--for", "condition=Ready", "pod/c", "--timeout", "2m").ok(t)
	senders, b := []string{"a", "c"}, c.podIP(t, "b")
	for _, pod := range senders {
		c.kubectl(t, "exec", pod, "--", "sh", "-c", "ping -i 0.05 "+b+" >/tmp/ping 2>&1 & echo $! >/tmp/ping.pid").ok(t)
	}
	// A further reply shows that nothing before it was lost.
	flowing := func() {
		for _, pod := range senders {
			before := c.replies(t, pod)
			eventually(t, time.Minute, func() string {
				if c.replies(t, pod) == before {
					return "a further reply to pod " + pod
				}
				return ""
			})
		}
	}
	flowing()
	const invocation = "systemctl show -P InvocationID etcd"
	for _, restart := range []string{"systemctl restart etcd", "systemctl stop etcd; sleep 5; systemctl start etcd"} {
		old := c.ssh(t, 0, invocation).ok(t)
		if c.ssh(t, 0, restart+"; "+invocation).ok(t) == old {
			t.Fatal("etcd was not restarted")
		}
		eventually(t, time.Minute, func() string { return c.ssh(t, 0, "systemctl is-active flanneld").prints("active") })
		flowing()
	}
	for _, pod := range senders {
		t.Logf("pod %s had %d replies, and lost none", pod, c.replies(t, pod))
		c.kubectl(t, "exec", pod, "--", "sh", "-c", "kill $(cat /tmp/ping.pid)").ok(t)
	}
	c.kubectl(t, "delete", "pod", "c").ok(t)
}

func (c *cluster) revoke(t *testing.T, subnet netip.Prefix) {
	t.Helper()
	c.ssh(t, 0, asRoot+`id=$(etcd get -w fields `+leaseKey(subnet)+` | sed -n 's/^"Lease" : //p'); etcd lease revoke "$(printf %x "$id")"`).is(t, 0, "revoked")
}

// giveAway leases a subnet to a foreign host until the test ends.
func (c *cluster) giveAway(t *testing.T, subnet netip.Prefix) {
	t.Helper()
	c.ssh(t, 0, asRoot+"etcd put "+leaseKey(subnet)+" '"+foreignLease+"'").ok(t)
	t.Cleanup(func() { c.ssh(t, 0, asRoot+"etcd del "+leaseKey(subnet)).mustPrint(t, "1") })
}

func (c *cluster) revokedLeaseIsTakenAgain(t *testing.T) {
	const identity = "jsonpath={.status.podIP} {.status.containerStatuses[0].containerID}"
	subnet, before := c.subnet(t, 2), c.kubectl(t, "get", "pod", "b", "-o", identity).ok(t)
	c.revoke(t, subnet)
	eventually(t, time.Minute, func() string {
		return c.ssh(t, 0, asRoot+"etcd get --keys-only "+leaseKey(subnet)).prints(leaseKey(subnet))
	})
	eventually(t, time.Minute, func() string { return c.ssh(t, 2, "systemctl is-active flanneld").prints("active") })
	eventually(t, time.Minute, func() string { return c.get(t, "a", c.podIP(t, "b")).prints("b") })
	c.kubectl(t, "get", "pod", "b", "-o", identity).mustPrint(t, before)
}

func (c *cluster) runningPodsMoveToANewSubnet(t *testing.T) {
	old := c.subnet(t, 2)
	// Held still, flanneld cannot take its subnet back before the foreign host has it.
	c.ssh(t, 2, "systemctl kill -s STOP flanneld").ok(t)
	c.revoke(t, old)
	c.giveAway(t, old)
	c.ssh(t, 2, "systemctl kill -s CONT flanneld").ok(t)
	c.podWorksOutside(t, old)
	c.kcl(t, "logs", "node-2", "-u", "flanneld", "-p", "warning").is(t, 0, "restarting the pod at ")
}

func (c *cluster) leaseRanOutWhileOff(t *testing.T) {
	old, id := c.subnet(t, 2), c.serverID(t, 2)
	must(0, servers.Stop(t.Context(), c.compute, id).Err)
	eventually(t, 2*time.Minute, func() string {
		return strings.TrimPrefix(must(servers.Get(t.Context(), c.compute, id).Extract()).Status, "SHUTOFF")
	})
	// The day that a lease lasts is cut to two seconds.
	c.ssh(t, 0, asRoot+`etcd put --ignore-value --lease "$(etcd lease grant 2 | cut -d' ' -f2)" `+leaseKey(old)).ok(t)
	eventually(t, time.Minute, func() string { return c.ssh(t, 0, asRoot+"etcd get "+leaseKey(old)).prints("") })
	c.giveAway(t, old)
	must(0, servers.Start(t.Context(), c.compute, id).Err)
	c.podWorksOutside(t, old)
}

// podWorksOutside waits until pod b, which was running in the old subnet, works in its node's new one.
func (c *cluster) podWorksOutside(t *testing.T, old netip.Prefix) {
	t.Helper()
	var b netip.Addr
	eventually(t, 3*time.Minute, func() string {
		if b, _ = netip.ParseAddr(c.podIP(t, "b")); !b.IsValid() || old.Contains(b) {
			return "an address outside " + old.String() + " for pod b"
		}
		return c.get(t, "a", b.String()).prints("b")
	})
	if subnet := c.subnet(t, 2); !subnet.Contains(b) {
		t.Fatalf("pod b has %s, and its node %s", b, subnet)
	}
	eventually(t, time.Minute, func() string { return c.get(t, "b", c.podIP(t, "a")).prints("a") })
	eventually(t, 2*time.Minute, func() string { return c.get(t, "a", "b.default.svc.cluster.local").prints("b") })
}
