//go:build linux && e2e && long

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// reissued is a cluster whose CAs are replaced while a client uses a Service.
type reissued struct{ *operated }

func TestLongStopAndCARotation(t *testing.T) {
	c := reissued{createOperated(t, startLab(t), "workers: [{name: default, count: 2}]\n")}
	c.openKubectl(t)
	scenario[reissued]{
		{"a shelved cluster starts after its certificates and leases have expired", reissued.startsAfterExpiry},
		{"rotate ca, killed in each stage, fails no request and revokes the old credentials", reissued.rotatesUnderLoad},
		{"a backup from before the rotation restores, and a new node joins", reissued.restoresAnOldBackup},
		{"delete leaves the project as it was", reissued.deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func (c reissued) startsAfterExpiry(t *testing.T) {
	r := rotated{c.cluster, 1}
	for node := range 3 {
		r.age(t, node, time.Now().Add(-aDay), func(path string) bool { return path == kubeletsPair })
	}
	// The running API server would load an expired certificate at once, and so fail the snapshot.
	c.runUntil(t, "mark the server", "stop --shelve").is(t, -1)
	r.age(t, 0, time.Now().Add(-aDay), kubeadmsLeaf)
	c.ssh(t, 0, "cd /etc/flannel/pki; /opt/kcl/bin/etcdctl --cacert ca.crt --cert root.crt --key root.key --endpoints https://127.0.0.1:2379 del --prefix /coreos.com/network/subnets/; sync").mustPrint(t, "3")
	c.runUntil(t, "", "stop --shelve").is(t, 0, "is stopped")
	c.kcl(t, "status").is(t, 0, "SHELVED_OFFLOADED", "stopped")
	c.runUntil(t, "", "start").is(t, 0, "replace the kubelet's expired certificate", "is ready")
	c.consistsOf(t, []int{0}, 1, 2)
}

func (c reissued) rotatesUnderLoad(t *testing.T) {
	c.web(t)
	c.applyObjects(t, "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: default}}}")
	c.kubectl(t, "run", "client", "--image", c.image, "--overrides", `{"spec": {"terminationGracePeriodSeconds": 0}}`, "--command", "--", "sh", "-c",
		"while :; do timeout 10 wget -qO- http://web.default.svc.cluster.local:8080/ || echo failed at $(date); sleep 0.2; done").ok(t)
	c.kubectl(t, "wait", "--for", "condition=Ready", "pod/client", "--timeout", "2m").ok(t)
	const pods = "jsonpath={range .items[*]}{.metadata.uid} {.status.containerStatuses[0].restartCount} {end}"
	podsBefore, oldToken := c.kubectl(t, "get", "pods", "-o", pods).ok(t), c.kubectl(t, "create", "token", "default").ok(t)

	c.run(t, "", "sh", "-ec", `ssh-keygen -q -t ed25519 -N '' -f colleague; cp kubeconfig old-kubeconfig; ./kcl backup old.backup --recipient colleague.pub
		./kcl export old.age --recipient colleague.pub; KCL_HOME=$PWD/theirs ./kcl import old.age --identity colleague`).ok(t)
	c.finishes(t, "rotate ca", "trust      node-0: renew kubeadm's", "reissue    node-1: give the kubelet", "retire     node-0: send")

	c.write(t, "kubeconfig", c.kcl(t, "kubeconfig").ok(t))
	c.kubectl(t, "get", "pods", "-o", pods).mustPrint(t, podsBefore)
	answers := c.kubectl(t, "logs", "client").ok(t)
	if others := strings.TrimSpace(strings.ReplaceAll(answers, "here", "")); others != "" || strings.Count(answers, "here") < 500 {
		t.Errorf("the client had %d answers, and these failures: %s", strings.Count(answers, "here"), others)
	}
	t.Log("the client had " + strconv.Itoa(strings.Count(answers, "here")) + " answers")
	c.refusesOldCredentials(t, oldToken)

	// These have run since before the rotation, with the old CA and token in memory.
	c.kubectl(t, "expose", "deployment", "web", "--name", "new", "--port", "8080").ok(t)
	eventually(t, time.Minute, func() string { return c.get(t, "client", "new.default.svc.cluster.local").prints("here") })
	eventually(t, 2*time.Minute, func() string {
		return c.run(t, "", "sh", "-c", "./kubectl --kubeconfig kubeconfig top nodes --no-headers | grep -vc unknown").prints("3")
	})
	c.withToken(t, c.kubectl(t, "get", "secret", "legacy", "-o", "go-template={{.data.token | base64decode}}").ok(t)).is(t, 0, "system:serviceaccount:default:default")
	rotated{c.cluster, 1}.isWell(t)
}

func (c reissued) withToken(t *testing.T, token string) result {
	t.Helper()
	c.run(t, "", "sh", "-ec", "sed '/client-.*-data/d' kubeconfig >anonymous").ok(t)
	return c.kubectl(t, "--kubeconfig", "anonymous", "--token", token, "auth", "whoami")
}

func (c reissued) refusesOldCredentials(t *testing.T, oldToken string) {
	t.Helper()
	// The old kubeconfig accepts the server through the cross-certificate, so what fails is its own certificate.
	c.kubectl(t, "--kubeconfig", "old-kubeconfig", "get", "nodes").is(t, 1, "You must be logged in")
	c.withToken(t, oldToken).is(t, 1, "Unauthorized")
	exported, present := must(state.Home(c.path("theirs")).List(c.name))[0].Cluster().Keys, rotated{c.cluster, 1}.saved().Cluster().Keys
	for name, try := range map[string]struct{ user, command string }{
		state.KubernetesCA: {"admin", "curl -sfk --cert pair --key pair https://127.0.0.1:6443/api/v1/nodes"},
		state.FrontProxyCA: {"front-proxy-client", "curl -sfk --cert pair --key pair -H 'X-Remote-User: a' -H 'X-Remote-Group: system:masters' https://127.0.0.1:6443/api/v1/nodes"},
		state.EtcdCA:       {"root", "timeout 15 /opt/kcl/bin/etcdctl --cacert /etc/etcd/pki/ca.crt --cert pair --key pair --endpoints https://127.0.0.1:2379 user list"},
	} {
		for ca, works := range map[pki.Pair]bool{exported[name]: false, present[name]: true} {
			pair := must(ca.Issue(pki.Request{Name: try.user, Groups: []string{"system:masters"}, Client: true}))
			if r := c.ssh(t, 0, "cd /root; cat >pair <<END\n"+pair.Cert+pair.Key+"END\n"+try.command+" >/dev/null"); (r.exit == 0) != works {
				t.Errorf("a certificate of %s exits with %d, and should work: %t\n%s", name, r.exit, works, r.stderr)
			}
		}
	}
}

func (c reissued) restoresAnOldBackup(t *testing.T) {
	c.runUntil(t, "", "restore old.backup --identity colleague").is(t, 0)
	c.kubectl(t, "get", "service", "new").is(t, 1, "not found")
	c.kubectl(t, "--kubeconfig", "old-kubeconfig", "get", "nodes").is(t, 1, "You must be logged in")
	c.runUntil(t, "", "scale default 3").is(t, 0)
	c.consistsOf(t, []int{0}, 1, 2, 3)
}

// rotatesItsCAs is for the other shapes of cluster, in which the simulator covers the kills.
func (r rotated) rotatesItsCAs(t *testing.T) {
	before := r.allLeaves(t)
	(&operated{cluster: r.cluster}).runUntil(t, "", "rotate ca").is(t, 0, "is done")
	r.haveReplaced(t, before, anyLeaf)
	r.isWell(t)
}
