//go:build linux && e2e && long

package e2e

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"example.com/kcl/internal/cli"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/status"
)

const defaultConfigKey = "/coreos.com/network/config"

// patient is a cluster that is made ill in one way at a time.
type patient struct{ *cluster }

// TestLongDoctor continues after a fault that fails, since each is undone by itself.
func TestLongDoctor(t *testing.T) {
	p := patient{newCluster(t, startLab(t), "ill", 2, "workers: [{name: default, count: 1}]\n"+
		"files: [{path: /etc/users-own, content: "+usersContent+"}]")}
	p.create(t).is(t, 0, "is ready")
	p.openSSH(t)
	for _, fault := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a healthy cluster has no finding, and is not changed", p.isHealthyAndUntouched},
		{"the overview is whole, and leaves no trace", p.overviewIsWhole},
		{"clock skew", p.clockSkew},
		{"a certificate near expiry", p.certificateNearExpiry},
		{"a deleted security group rule", p.deletedRule},
		{"a dead credential", p.deadCredential},
		{"missing flannel config", p.missingConfig},
		{"changed flannel config", p.changedConfig},
		{"an empty flannel variable", p.emptyVariable},
		{"a wrong MTU", p.wrongMTU},
		{"a full disk", p.fullDisk},
		{"a failed unit", p.failedUnit},
		{"a node that is not Ready", p.notReady},
		{"planted secrets are not shared", p.secretsAreNotShared},
		{"a stopped server", p.stoppedServer},
		{"a stopped etcd", p.stoppedEtcd},
		{"a missing server", p.missingServer},
		{"etcd without quorum", p.lostQuorum},
		{"a stopped control plane", p.stoppedControlPlane},
	} {
		t.Run(fault.name, fault.run)
	}
}

func (p patient) state() *state.Store { return must(state.Home(p.path("state")).List(p.name))[0] }

// doctorIn runs kcl in this process, with its clock moved.
func (p patient) doctorIn(later time.Duration) result {
	var stdout, stderr bytes.Buffer
	exit := cli.Run(cli.Process{
		Args: []string{"doctor", "-o", "json"}, Getenv: p.getenv, Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr,
		Now: func() time.Time { return time.Now().Add(later) },
	})
	return result{command: "kcl doctor, in " + later.String(), exit: exit, stdout: stdout.String(), stderr: stderr.String()}
}

// finds demands one root cause, with the texts, and returns its next action.
func (p patient) finds(t *testing.T, check string, texts ...string) string {
	t.Helper()
	f := findings(t, p.kcl(t, "doctor", "-o", "json"), check)[0]
	said := f.Detail + "\n" + strings.Join(f.Evidence, "\n") + "\n" + f.Fix
	t.Log(said)
	result{stdout: said}.is(t, 0, texts...)
	return f.Fix
}

// obey runs the first command of a next action.
func (p patient) obey(t *testing.T, fix string) {
	t.Helper()
	p.kcl(t, strings.Fields(strings.Split(fix, "`")[1])[1:]...).ok(t)
}

// undo runs when the test ends, and must leave the cluster with no finding.
func (p patient) undo(t *testing.T, repair func()) {
	t.Cleanup(func() {
		repair()
		eventually(t, time.Minute, func() string {
			if r := p.kcl(t, "doctor"); r.exit != 0 {
				return r.String()
			}
			return ""
		})
	})
}

func (p patient) undoByCreate(t *testing.T) { p.undo(t, func() { p.create(t).ok(t) }) }

func (p patient) undoOn(t *testing.T, node int, script string) {
	p.undo(t, func() { p.ssh(t, node, script).ok(t) })
}

func (p patient) isHealthyAndUntouched(t *testing.T) {
	snapshot := func() string {
		return p.kcl(t, "sandbox", "resources").ok(t) +
			p.run(t, "", "find", "state", "-printf", "%p %T@\n").ok(t) +
			p.ssh(t, 0, "systemctl show -p InvocationID etcd flanneld containerd kubelet; find /etc -type f -printf '%p %T@\n' | sort; kubectl get pods -A -o name | grep -v verify").ok(t)
	}
	before := snapshot()
	r := p.kcl(t, "doctor", p.name)
	t.Log(r)
	if r.is(t, 0, "has no findings"); strings.Contains(r.stdout, "skipped") {
		t.Error("a check was skipped")
	}
	if after := snapshot(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func (p patient) overviewIsWhole(t *testing.T) {
	c := p.open(t)
	o := must(status.ReadOverview(t.Context(), c))
	// Four CAs, five and two of the nodes' own, and three of kubeadm's.
	if !o.Healthy || len(o.Problems) > 0 || len(o.Members) != 1 || !o.Members[0].Leader || o.Members[0].Error != "" ||
		len(o.Leases) != 2 || o.Leases[1].Node != "node-1" || len(o.Certificates) != 14 {
		t.Errorf("%+v", o)
	}
	const polls = 20
	lines := func() int {
		return strings.Count(p.ssh(t, 0, "journalctl -q -o cat -t sshd -t sshd-session -t sudo -t etcd").ok(t), "\n")
	}
	before := lines()
	for range polls {
		must(status.ReadOverview(t.Context(), c))
	}
	// Counting is itself a login and a sudo.
	if added := lines() - before; added >= polls {
		t.Errorf("%d polls added %d lines to the journal", polls, added)
	}
}

func (p patient) clockSkew(t *testing.T) {
	for later, way := range map[time.Duration]string{5 * time.Minute: "behind this machine", -5 * time.Minute: "ahead of this machine"} {
		r := p.doctorIn(later)
		findings(t, r, "clocks")
		r.is(t, 1, "clock skew on 2 of 2 nodes", way)
	}
	findings(t, p.doctorIn(0))
}

// The nodes' clocks stay where they are, so skew is found too.
func (p patient) certificateNearExpiry(t *testing.T) {
	const day = 24 * time.Hour
	findings(t, p.doctorIn(334*day), "clocks")
	r := p.doctorIn(336 * day)
	findings(t, r, "clocks", "certificates")
	r.is(t, 1, "expires in 28 days", "apiserver of node-0", "admin.conf of node-0", "kcl rotate certs")
	p.doctorIn(366*day).is(t, 1, "has expired", "kubelet of node-1")
	p.doctorIn(3651*day).is(t, 1, "has expired", "flannel of node-1", "etcd-ca of the cluster")
}

func (p patient) deletedRule(t *testing.T) {
	p.undoByCreate(t)
	for _, rule := range must(rules.ExtractRules(must(rules.List(p.network, rules.ListOpts{}).AllPages(t.Context())))) {
		if rule.PortRangeMin == 8472 || rule.PortRangeMin == 6443 {
			if err := rules.Delete(t.Context(), p.network, rule.ID).Err; err != nil {
				t.Fatal(err)
			}
		}
	}
	p.finds(t, "security-groups", "rule was deleted", "ill-nodes: need to allow flannel", "allow the API")
}

func (p patient) deadCredential(t *testing.T) {
	p.undoByCreate(t)
	record := p.state().Cluster()
	reply, err := p.compute.Delete(t.Context(), record.Cloud.AuthURL+"/OS-TRUST/trusts/"+record.Credential.ID, nil)
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	p.finds(t, "credential", "(trust) no longer works", "kcl rotate credential")
}

func (p patient) missingConfig(t *testing.T) {
	p.undoByCreate(t)
	p.ssh(t, 0, asRoot+"etcd del "+defaultConfigKey).mustPrint(t, "1")
	p.finds(t, "flannel-config", "is missing", defaultConfigKey)
}

func (p patient) changedConfig(t *testing.T) {
	p.undoByCreate(t)
	p.ssh(t, 0, asRoot+"etcd put "+defaultConfigKey+` '{"Network":"10.9.0.0/16"}'`).ok(t)
	p.obey(t, p.finds(t, "flannel-config", "was changed", "10.9.0.0/16", seeded))
}

func (p patient) emptyVariable(t *testing.T) {
	p.undoByCreate(t)
	p.ssh(t, 1, "sed -i 's/^FLANNEL_ETCD_PREFIX=.*/FLANNEL_ETCD_PREFIX=/' /etc/sysconfig/flanneld; systemctl restart flanneld").is(t, 1)
	p.finds(t, "flannel-variables/node-1", "FLANNEL_ETCD_PREFIX is empty")
	p.kcl(t, "doctor").is(t, 1, "because of flannel-variables/node-1")
}

func (p patient) wrongMTU(t *testing.T) {
	p.undo(t, func() {})
	p.ssh(t, 1, "ip link set flannel.1 mtu 1200").ok(t)
	p.obey(t, p.finds(t, "mtu/node-1", "flannel.1 on node-1 has the MTU 1200"))
	p.ssh(t, 1, `ip link set "$(ip -o route show default | awk '{print $5; exit}')" mtu 1300`).ok(t)
	p.obey(t, p.finds(t, "mtu/node-1", "has the MTU 1300"))
}

func (p patient) fullDisk(t *testing.T) {
	p.ssh(t, 1, "mount -t tmpfs -o size=1m full /var/log").ok(t)
	p.undoOn(t, 1, "umount -l /var/log")
	p.ssh(t, 1, "head -c 2M /dev/zero >/var/log/filler").is(t, 1, "No space left")
	p.finds(t, "disk/node-1", "/var/log on node-1 is full", "100% of its space")
}

// breakKubelet makes a worker's kubelet print the words and fail.
func (p patient) breakKubelet(t *testing.T, words string) {
	const dropIn = "/etc/systemd/system/kubelet.service.d/zz-broken.conf"
	p.undoOn(t, 1, "rm "+dropIn+"; systemctl daemon-reload; systemctl restart kubelet")
	p.ssh(t, 1, "mkdir -p $(dirname "+dropIn+"); cat >"+dropIn+" <<END\n[Service]\nRestart=no\nExecStartPre=/bin/sh -c 'echo "+words+"; sleep 0.3; exit 1'\nEND\n"+
		"systemctl daemon-reload; systemctl restart kubelet").is(t, 1)
}

func (p patient) failedUnit(t *testing.T) {
	p.breakKubelet(t, "the flux capacitor is loose")
	p.finds(t, "services/node-1", "kubelet.service is not running (failed)", "the flux capacitor is loose", "kcl logs node-1 -u kubelet")
}

func (p patient) notReady(t *testing.T) {
	p.undoOn(t, 1, "systemctl restart flanneld")
	p.ssh(t, 1, "rm /etc/cni/net.d/*; systemctl restart containerd kubelet").ok(t)
	eventually(t, time.Minute, func() string {
		return p.ssh(t, 0, "kubectl get node ill-node-1 --no-headers | awk '{print $2}'").prints("NotReady")
	})
	p.finds(t, "ready/node-1", "ill-node-1 is not Ready")
}

func (p patient) stoppedServer(t *testing.T) {
	p.undoByCreate(t)
	watched, id := p.open(t), p.serverID(t, 1)
	must(status.ReadOverview(t.Context(), watched))
	if err := servers.Stop(t.Context(), p.compute, id).Err; err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() string {
		return result{stdout: must(status.ReadOverview(t.Context(), watched)).Nodes[1].Server}.prints("SHUTOFF")
	})
	p.finds(t, "server/node-1", "ill-node-1 is stopped")
}

func (p patient) stoppedEtcd(t *testing.T) {
	p.undoOn(t, 0, "systemctl start etcd")
	p.ssh(t, 0, "systemctl kill -s KILL etcd; systemctl stop etcd").ok(t)
	p.finds(t, "etcd", "etcd has no quorum", "etcd.service is not running")
	start := time.Now()
	if o := must(status.ReadOverview(t.Context(), p.open(t))); o.Members[0].Error == "" || len(o.Problems) == 0 || time.Since(start) > 7*time.Second {
		t.Errorf("after %s: %+v", time.Since(start), o)
	}
}

// missingServer is not undone, and neither is what follows it.
func (p patient) missingServer(t *testing.T) {
	p.deleteServer(t, 1)
	p.finds(t, "server/node-1", "ill-node-1 is missing")
}

// lostQuorum leaves etcd running, as one of two members.
func (p patient) lostQuorum(t *testing.T) {
	p.ssh(t, 0, asRoot+"etcd member add absent --peer-urls https://127.0.0.1:1").ok(t)
	if f := findings(t, p.kcl(t, "doctor", "-o", "json"), "server/node-1", "etcd")[1]; !strings.Contains(f.Detail, "has no quorum") || len(f.Evidence) == 0 {
		t.Errorf("%+v", f)
	}
}

func (p patient) stoppedControlPlane(t *testing.T) {
	watched := p.open(t)
	if _, err := watched.Clients.Connect(t.Context(), "node-0"); err != nil {
		t.Fatal(err)
	}
	if err := servers.Stop(t.Context(), p.compute, p.serverID(t, 0)).Err; err != nil {
		t.Fatal(err)
	}
	eventually(t, 2*time.Minute, func() string {
		start := time.Now()
		o := must(status.ReadOverview(t.Context(), watched))
		if took := time.Since(start); took > 7*time.Second {
			t.Errorf("an overview took %s", took)
		}
		return result{stdout: o.Nodes[0].Server}.prints("SHUTOFF")
	})
	findings(t, p.kcl(t, "doctor", "-o", "json"), "server/node-0", "server/node-1")
	p.kcl(t, "bundle", "-f", "down.tar.gz").is(t, 0, "Not collected: nodes/node-0/journal.log", "Not collected: nodes/node-1/console.log")
	p.run(t, "", "tar", "-tzf", "down.tar.gz").is(t, 0, "nodes/node-0/console.log", "missing.txt")
}
