//go:build linux && e2e && long

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"example.com/kcl/internal/pki"
)

const breakableJob = `controlPlane:
  units: [{name: job.service, content: "[Service]\nType=oneshot\nExecStart=/bin/test ! -e /etc/broken\n[Install]\nWantedBy=multi-user.target\n"}]
`

func TestLongApplyAndWorkers(t *testing.T) {
	c := createOperated(t, startLab(t), breakableJob+"network: {ntp: [192.0.2.123]}\nworkers: [{name: default, count: 1, labels: {a: one, b: one}}]")
	c.openKubectl(t)
	scenario[*operated]{
		{"apply changes settings in place", (*operated).appliesSettings},
		{"apply refuses what it must not do", (*operated).applyRefuses},
		{"apply fixes drift", (*operated).applyFixesDrift},
		{"apply renames a pool only if allowed to", (*operated).renamesAPool},
		{"scale up, down and to zero", (*operated).scalesWorkers},
		{"reboot", (*operated).reboots},
		{"repair starts, reboots and replaces", (*operated).repairsWorkers},
		{"delete leaves the project as it was", (*operated).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func (c *operated) appliesSettings(t *testing.T) {
	key := must(pki.NewSSHKey())
	const timeServers = "/etc/systemd/timesyncd.conf.d/kcl.conf"
	c.ssh(t, 1, "test -e "+timeServers).ok(t)
	c.setFile(t, breakableJob+"workers: [{name: default, count: 1, labels: {a: two}, taints: ['x=y:PreferNoSchedule']}]\n"+
		"access: {allowedCIDRs: [203.0.113.1/32], sshKeys: ['"+key.Public+"']}\nfiles: [{path: /etc/note, content: hello}]\n"+
		"kubelet: {maxPods: 77}\napi: {extraArgs: {event-ttl: 2h}}\nkubeProxy: {configSyncPeriod: 16m}")
	c.kcl(t, "apply", "-f", "spec.yaml", "--dry-run", "--exit-code").is(t, 4, "one → two", "+ access.allowedCIDRs", "~ node-1")
	c.finishes(t, "apply -f spec.yaml", "stop allowing", "node-0 is being updated")
	c.consistsOf(t, []int{0}, 1)
	c.kubectl(t, "get", "node", c.server(1), "-o", "jsonpath={.metadata.labels.a}/{.metadata.labels.b}/{.spec.taints[*].key}").mustPrint(t, "two//x")
	c.kubectl(t, "get", "nodes", "-o", "jsonpath={..capacity.pods}").mustPrint(t, "77 77")
	c.ssh(t, 0, "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -x -- --event-ttl=2h").ok(t)
	c.ssh(t, 1, "cat /etc/note; sshd -T | grep -c /etc/kcl/authorized_keys; grep -c "+strings.Fields(key.Public)[1]+" /etc/kcl/authorized_keys/*").mustPrint(t, "hello1\n1")
	c.ssh(t, 1, "test ! -e "+timeServers).ok(t)
	// From here on a unit of the user's has failed, which must stop no operation.
	c.ssh(t, 0, "touch /etc/broken; ! systemctl restart job.service").ok(t)
}

func (c *operated) applyRefuses(t *testing.T) {
	current := c.kcl(t, "config").ok(t) + "\n"
	c.write(t, "bad.yaml", strings.ReplaceAll(current, "203.0.113.1/32", "198.51.100.0/24"))
	c.kcl(t, "apply", "-f", "bad.yaml", "--yes").is(t, 3, "would lock you out", "203.0.113.1")
	c.write(t, "bad.yaml", current+"flannel: {network: 10.128.0.0/16}")
	c.kcl(t, "apply", "-f", "bad.yaml", "--yes").is(t, 3, "flannel.network: this cannot change")
	c.kcl(t, "apply", "-f", "spec.yaml", "--dry-run", "--exit-code").ok(t)
}

func (c *operated) applyFixesDrift(t *testing.T) {
	all := must(rules.ExtractRules(must(rules.List(c.network, rules.ListOpts{}).AllPages(t.Context()))))
	flannel := all[slices.IndexFunc(all, func(r rules.SecGroupRule) bool { return r.PortRangeMin == 8472 })]
	ip := must(floatingips.ExtractFloatingIPs(must(floatingips.List(c.network, nil).AllPages(t.Context()))))[0]
	for _, err := range []error{rules.Delete(t.Context(), c.network, flannel.ID).Err, floatingips.Delete(t.Context(), c.network, ip.ID).Err} {
		if err != nil {
			t.Fatal(err)
		}
	}
	c.kcl(t, "apply", "-f", "spec.yaml", "--dry-run", "--exit-code").is(t, 4, "allow flannel", "create floating IP")
	c.finishes(t, "apply -f spec.yaml")
	c.consistsOf(t, []int{0}, 1)
}

func (c *operated) renamesAPool(t *testing.T) {
	c.web(t)
	c.write(t, "spec.yaml", strings.Replace(c.kcl(t, "config").ok(t), "name: default", "name: main", 1))
	c.kcl(t, "apply", "-f", "spec.yaml", "--yes").is(t, 3, "- node-1", "--allow-destroy")
	c.consistsOf(t, []int{0}, 1)
	c.finishes(t, "apply -f spec.yaml --allow-destroy", "create port", "node-1 is leaving")
	c.consistsOf(t, []int{0}, 2)
}

func (c *operated) scalesWorkers(t *testing.T) {
	shown := c.watchStatus(t)
	c.finishes(t, "scale main 2", "join the cluster")
	eventually(t, time.Minute, func() string {
		if !regexp.MustCompile(`node-3 .* Ready`).MatchString(shown()) {
			return "status --watch to show the new node:\n" + shown()
		}
		return ""
	})
	c.consistsOf(t, []int{0}, 2, 3)
	c.kubectl(t, "run", "bare", "--image", c.image, "--overrides", `{"spec": {"terminationGracePeriodSeconds": 0, "nodeName": "ops-node-2"}}`, "--", "sleep", "1000").ok(t)
	c.kcl(t, "scale", "main", "1", "--remove", "node-2", "--yes").is(t, 3, "default/bare")
	c.kubectl(t, "delete", "pod", "bare").ok(t)
	c.finishes(t, "scale main 1 --remove node-2", "cordon", "remove the Node")
	c.consistsOf(t, []int{0}, 3)
	c.finishes(t, "scale main 0")
	c.consistsOf(t, []int{0})
	c.kubectl(t, "rollout", "status", "deployment/web", "--timeout", "1m").ok(t)
	c.finishes(t, "scale main 1")
	c.consistsOf(t, []int{0}, 4)
	c.kubectl(t, "get", "node", c.server(0), "-o", "jsonpath={.spec.taints[*].key}").mustPrint(t, "node-role.kubernetes.io/control-plane")
	c.kubectl(t, "delete", "pdb,deployment", "web").ok(t)
}

// watchStatus runs until the test's end. Its result gives what has been printed so far.
func (c *operated) watchStatus(t *testing.T) func() string {
	cmd, out := c.command(t.Context(), c.path("kcl"), "status", "--watch"), must(os.Create(c.path("watched")))
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Wait(), out.Close() }) // It has been killed.
	return func() string { return string(must(os.ReadFile(out.Name()))) }
}

func (c *operated) bootID(t *testing.T, node int) string {
	return c.ssh(t, node, "cat /proc/sys/kernel/random/boot_id").ok(t)
}

func (c *operated) reboots(t *testing.T) {
	before := []string{c.bootID(t, 0), c.bootID(t, 4)}
	c.runUntil(t, "node-0: reboot", "reboot").is(t, -1)
	c.runUntil(t, "node-4: cordon", "reboot").is(t, -1)
	once := c.bootID(t, 0)
	c.finishes(t, "reboot").is(t, 0, "An earlier reboot did not finish")
	if once == before[0] || c.bootID(t, 0) != once || c.bootID(t, 4) == before[1] {
		t.Error("the nodes did not each boot once")
	}
	c.consistsOf(t, []int{0}, 4)
}

func (c *operated) becomesNotReady(t *testing.T, node int) {
	t.Helper()
	c.kubectl(t, "wait", "--for", "condition=Ready=Unknown", "node/"+c.server(node), "--timeout", "3m").ok(t)
}

func (c *operated) switchOff(t *testing.T, node int) {
	t.Helper()
	id := c.serverID(t, node)
	if err := servers.Stop(t.Context(), c.compute, id).Err; err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() string {
		return strings.TrimPrefix(must(servers.Get(t.Context(), c.compute, id).Extract()).Status, "SHUTOFF")
	})
}

func (c *operated) repairsWorkers(t *testing.T) {
	c.switchOff(t, 0)
	c.switchOff(t, 4)
	c.finishes(t, "repair").is(t, 0, "node-0: start its server", "node-4: start its server")
	c.consistsOf(t, []int{0}, 4)

	c.ssh(t, 4, "systemctl stop kubelet").ok(t)
	c.becomesNotReady(t, 4)
	boot := c.bootID(t, 4)
	if c.finishes(t, "repair").is(t, 0, "node-4: restart its services"); c.bootID(t, 4) != boot {
		t.Error("the node was rebooted, though a restart of its services was enough")
	}
	c.consistsOf(t, []int{0}, 4)

	c.ssh(t, 4, "mkdir /run/systemd/system/kubelet.service.d; printf '[Service]\\nExecStartPre=/bin/false\\n' >/run/systemd/system/kubelet.service.d/broken.conf; systemctl stop kubelet").ok(t)
	c.becomesNotReady(t, 4)
	c.finishes(t, "repair --wait 1m").is(t, 0, "node-4: restart its services", "node-4: reboot its server")
	c.consistsOf(t, []int{0}, 4)

	c.ssh(t, 4, "systemctl stop kubelet; rm /var/lib/kubelet/config.yaml; sync").ok(t)
	c.becomesNotReady(t, 4)
	c.finishes(t, "repair --wait 20s", "delete server")
	c.consistsOf(t, []int{0}, 5)

	c.ssh(t, 0, "systemctl stop ssh").ok(t)
	c.kcl(t, "repair", "--yes").is(t, 3, "outside access.allowedCIDRs", "--max-down 1")
	c.finishes(t, "repair --max-down 1").is(t, 0, "node-0: reboot its server")
	c.consistsOf(t, []int{0}, 5)
}

func TestLongControlPlaneGrowsAndShrinks(t *testing.T) {
	c := createOperated(t, startLab(t), oneWorker)
	c.openKubectl(t)
	c.kubectl(t, "create", "configmap", "kept").ok(t)
	scenario[*operated]{
		{"from one to three, behind a load balancer", func(c *operated, t *testing.T) {
			c.finishes(t, "scale control-plane 3", "as a learner", "node-2 is in service").is(t, 0, "move floating IP")
			c.consistsOf(t, []int{0, 2, 3}, 1)
		}},
		{"ranges that lock this machine out are taken back", func(c *operated, t *testing.T) {
			c.write(t, "bad.yaml", c.kcl(t, "config").ok(t)+"\naccess: {allowedCIDRs: [198.51.100.0/24]}")
			c.runUntil(t, "", "apply -f bad.yaml").is(t, 3, "locked this machine out")
			c.kcl(t, "apply", "-f", "current.yaml", "--dry-run", "--exit-code").ok(t)
		}},
		{"repair stops while many are down, and replaces a member that is gone", (*operated).repairsAMember},
		{"from three to five", func(c *operated, t *testing.T) {
			c.finishes(t, "scale control-plane 5")
			c.consistsOf(t, []int{2, 3, 4, 6, 7}, 5)
		}},
		{"from five to one", func(c *operated, t *testing.T) {
			c.finishes(t, "scale control-plane 1 --remove node-2", "stop the control plane", "from etcd")
			c.consistsOf(t, []int{3}, 5)
			c.kubectl(t, "get", "configmap", "kept").ok(t)
		}},
		{"delete leaves the project as it was", (*operated).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func (c *operated) repairsAMember(t *testing.T) {
	c.deleteServer(t, 0)
	c.deleteServer(t, 1)
	c.kcl(t, "repair", "--yes").is(t, 3, "2 of 4 nodes are down at once", "--max-down 2")
	c.finishes(t, "repair --max-down 2", "from etcd")
	c.kcl(t, "snapshots").is(t, 0, "before-repair")
	c.consistsOf(t, []int{2, 3, 4}, 5)
}

// The first node's going is the hardest, as it has the cluster's address.
func TestLongControlPlaneWithNoLoadBalancer(t *testing.T) {
	for _, endpoint := range []string{"keepalived", "nodes"} {
		t.Run(endpoint, func(t *testing.T) {
			c := createOperated(t, startLab(t, "--profile", "no-octavia"), "workers: []\nbootVolume: {size: 10}")
			c.openKubectl(t)
			address := c.kubectl(t, "config", "view", "--minify", "-o", "jsonpath={..server}").ok(t)
			c.setFile(t, "workers: []\nbootVolume: {size: 10}\ncontrolPlane: {count: 3}\napi: {endpoint: "+endpoint+"}")
			c.finishes(t, "apply -f spec.yaml")
			c.consistsOf(t, []int{0, 1, 2})
			c.finishes(t, "scale control-plane 1 --remove node-0", "node-0 is leaving")
			c.consistsOf(t, []int{1})
			c.kubectl(t, "config", "view", "--minify", "-o", "jsonpath={..server}").mustPrint(t, address)
			c.deleteLeavesTheProjectAsItWas(t)
		})
	}
}

// With a worker, the numbers of the control-plane nodes are not 0, 1 and 2.
func TestLongKeepalivedAndRollingRestarts(t *testing.T) {
	c := createOperated(t, startLab(t, "--profile", "no-octavia"), oneWorker+auditing("Metadata"))
	c.openKubectl(t)
	scenario[*operated]{
		{"one node holds the address after a scale to three", func(c *operated, t *testing.T) {
			c.finishes(t, "scale control-plane 3")
			c.consistsOf(t, []int{0, 2, 3}, 1)
			c.oneHoldsTheAddress(t, 0, 2, 3)
		}},
		{"and after the first node is replaced", func(c *operated, t *testing.T) {
			c.finishes(t, "replace node-0")
			c.consistsOf(t, []int{2, 3, 4}, 1)
			c.oneHoldsTheAddress(t, 2, 3, 4)
			c.kcl(t, "snapshots").is(t, 0, "before-replace")
		}},
		{"a new audit policy restarts one API server at a time", func(c *operated, t *testing.T) {
			c.setFile(t, oneWorker+"controlPlane: {count: 3}\n"+auditing("Request"))
			r := c.finishes(t, "apply -f spec.yaml", "node-2: send /etc/audit.yaml")
			inOrder(t, r.stderr, "node-2: restart the components", "node-2: keep a last good", "node-3: send /etc/audit.yaml", "node-3: keep a last good", "node-4: send /etc/audit.yaml")
		}},
		{"delete leaves the project as it was", (*operated).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func inOrder(t *testing.T, output string, texts ...string) {
	t.Helper()
	rest := output
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("want %q, in that order, in:\n%s", texts, output)
		}
	}
}

// oneHoldsTheAddress watches for several of VRRP's rounds, as a node that hears no peer takes the address after three.
func (c *operated) oneHoldsTheAddress(t *testing.T, nodes ...int) {
	t.Helper()
	for range 5 {
		var holders []int
		for _, node := range nodes {
			if c.ssh(t, node, `. /etc/kcl/keepalived.env; systemctl is-active -q kcl-keepalived; ip -o -4 address show to "$KCL_SHARED_ADDRESS"`).ok(t) != "" {
				holders = append(holders, node)
			}
		}
		if len(holders) != 1 {
			t.Fatalf("the nodes %v hold the address", holders)
		}
		time.Sleep(2 * time.Second)
	}
}

func TestLongSwarmOperations(t *testing.T) {
	c := createOperated(t, startLab(t), "engine: swarm\n"+oneWorker)
	c.run(t, "", "scp", "-q", "-F", "ssh_config", c.server(0)+":/opt/kcl/bin/docker", ".").ok(t)
	s := &swarm{cluster: c.cluster}
	image := s.docker(t, "images", "--format", "{{.Repository}}:{{.Tag}}").ok(t)
	s.docker(t, "service", "create", "-q", "--name", "kept", "--replicas", "2", "--stop-grace-period", "1s", image, "sleep", "100000").ok(t)
	consistsOf := func(managers []int, workers ...int) {
		t.Helper()
		names := c.cloudHas(t, slices.Concat(managers, workers)...)
		c.etcdHas(t, managers, workers)
		s.docker(t, "node", "ls", "--format", "{{.Hostname}} {{.Status}} {{.Availability}}").mustPrint(t, strings.Join(names, " Ready Active\n")+" Ready Active")
		eventually(t, time.Minute, func() string {
			return s.docker(t, "service", "ls", "--format", "{{.Name}} {{.Replicas}}").prints("kept 2/2")
		})
	}

	c.setFile(t, "engine: swarm\nworkers: [{name: default, count: 1, labels: {disk: ssd}}]\ncontrolPlane: {count: 3}")
	c.finishes(t, "apply -f spec.yaml", "join the swarm")
	consistsOf([]int{0, 2, 3}, 1)
	s.docker(t, "node", "inspect", "-f", "{{.Spec.Labels.disk}}", c.server(1)).mustPrint(t, "ssd")

	c.setFile(t, "engine: swarm\nworkers: [{name: default, count: 1, labels: {disk: ssd}}]\ncontrolPlane: {count: 3}\napi: {extraSANs: [docker.example.org]}")
	c.finishes(t, "apply -f spec.yaml").is(t, 0, "one node at a time")
	// No manager's Docker stopped before the one ahead of it was running again.
	var times []string
	for _, manager := range []int{0, 2, 3} {
		times = append(times, strings.Fields(c.ssh(t, manager, "for at in ActiveExit ActiveEnter; do date +%s -d \"$(systemctl show -P ${at}Timestamp docker)\"; done").ok(t))...)
	}
	if !slices.IsSorted(times) || times[1] == times[2] || times[3] == times[4] {
		t.Errorf("the managers stopped and started at %v", times)
	}
	consistsOf([]int{0, 2, 3}, 1)

	c.write(t, "bad.yaml", c.kcl(t, "config").ok(t)+"\nfiles: [{path: /etc/docker/daemon.json, content: '{\"planted\": 1}'}]")
	c.runUntil(t, "", "apply -f bad.yaml").is(t, 1, "the change was rolled back")
	for _, manager := range []int{0, 2, 3} {
		c.ssh(t, manager, "test ! -e /etc/docker/daemon.json; systemctl is-active docker").mustPrint(t, "active")
	}
	c.kcl(t, "apply", "-f", "spec.yaml", "--dry-run", "--exit-code").ok(t)

	c.finishes(t, "replace node-0", "demote")
	consistsOf([]int{2, 3, 4}, 1)

	before := []string{c.bootID(t, 1), c.bootID(t, 2)}
	c.finishes(t, "reboot node-1 node-2", "node-2: reboot")
	if c.bootID(t, 1) == before[0] || c.bootID(t, 2) == before[1] {
		t.Error("a node did not boot")
	}
	consistsOf([]int{2, 3, 4}, 1)

	c.deleteServer(t, 2)
	c.finishes(t, "repair")
	consistsOf([]int{3, 4, 5}, 1)

	c.finishes(t, "scale default 0", "drain")
	c.finishes(t, "scale control-plane 1")
	consistsOf([]int{3})
	c.deleteLeavesTheProjectAsItWas(t)
}
