//go:build linux && e2e && long

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/kcl/internal/pki"
)

func TestLongRotation(t *testing.T) {
	file := "workers: [{count: 1, image: flatcar-stand-in}]\naddons: {ingress: octavia}\n"
	scenario[rotated]{
		{"create, with an add-on that logs in", rotated.isMadeWithIngress},
		{"a user's kubeconfig has no rights but those given, and expires", rotated.userKubeconfig},
		{"the old credential outlives an add-on that does not start", rotated.credentialWaitsForAddons},
		{"rotate cloud-ca, killed", rotated.cloudCA},
		{"rotate ssh, killed, and the old key stays dead after a boot", rotated.sshKeys},
		{"a cluster of the last release gets the timer and lasting certificates", rotated.catchesUp},
		{"the timer renews, and create keeps that", rotated.timerRenews},
		{"rotate certs after all have expired", rotated.expiredCertificates},
		{"delete leaves the project as it was", rotated.deleteLeavesTheProjectAsItWas},
	}.play(t, rotated{newCluster(t, startLab(t, "--profile", "private-ca"), "turn", 2, file), 1})
}

func TestLongRotationOfThreeMembers(t *testing.T) {
	scenario[rotated]{
		{"create", rotated.isMade},
		{"rotate certs, killed, restarts no member and one API server at a time", rotated.rollingCertificates},
		{"timers that fire together renew one node at a time", rotated.timerRenews},
		{"a node that is down is not locked out", rotated.withANodeDown},
		{"rotate certs after all have expired", rotated.expiredCertificates},
		{"rotate ca replaces every certificate", rotated.rotatesItsCAs},
		{"delete leaves the project as it was", rotated.deleteLeavesTheProjectAsItWas},
	}.play(t, rotated{newCluster(t, startLab(t), "three", 3, "controlPlane: {count: 3}\nworkers: []\n"), 3})
}

func (r rotated) isMade(t *testing.T) {
	r.create(t, "--patience", "2").is(t, 0, "is ready")
	r.openSSH(t)
	r.openKubectl(t)
}

func (r rotated) isMadeWithIngress(t *testing.T) {
	r.create(t, "--until", "cluster").ok(t)
	r.openSSH(t)
	r.loadIngress(t)
	r.isMade(t)
	r.ingressHas(t, 1)
	status := r.kcl(t, "status", "--all")
	t.Log(status.stdout)
	status.is(t, 0, "with the permissions of demo", "etcd-peer ", "scheduler.conf ", "kubelet ", "kubernetes-ca ")
	r.ssh(t, 1, "find /etc -name '*ca.key'; ls /etc/systemd/system | grep renew || true").mustPrint(t, "")
}

func (r rotated) userKubeconfig(t *testing.T) {
	as := func(flags string, args ...string) result {
		r.write(t, "user", r.kcl(t, strings.Fields("kubeconfig "+flags)...).ok(t))
		return r.kubectl(t, append([]string{"--kubeconfig", "user"}, args...)...)
	}
	as("--user ada", "get", "pods").is(t, 1, "Forbidden", `"ada"`)
	r.kubectl(t, "create", "clusterrolebinding", "viewers", "--clusterrole", "view", "--group", "viewers").ok(t)
	as("--user ada --group viewers", "get", "pods").ok(t)
	as("--user ada --group viewers", "get", "secrets").is(t, 1, "Forbidden")
	as("--ttl 10s", "get", "secrets").ok(t)
	time.Sleep(11 * time.Second)
	r.kubectl(t, "--kubeconfig", "user", "get", "secrets").is(t, 1, "logged in")
}

func (r rotated) credentialWaitsForAddons(t *testing.T) {
	old := r.saved().Cluster().Credential
	r.ssh(t, 0, "/opt/kcl/bin/ctr -n k8s.io images rm "+ingressImage).ok(t)
	r.rotate(t, "credential").is(t, 1, "cannot be pulled")
	r.kcl(t, "sandbox", "resources").is(t, 0, old.ID, old.TrusteeID)
	r.ssh(t, 0, "/opt/kcl/bin/ctr -n k8s.io images import /var/tmp/image.tar").ok(t)
	r.rotateKilled(t, "credential", "replace the pod", "revoke the old trust ")
	r.ingressHas(t, 1)
	if left := r.kcl(t, "sandbox", "resources").ok(t); strings.Contains(left, old.ID) || strings.Contains(left, old.TrusteeID) {
		t.Errorf("the old credential is among:\n%s", left)
	}
}

const startTimes = "systemctl show -p InvocationID "

func (r rotated) cloudCA(t *testing.T) {
	r.rotate(t, "cloud-ca").is(t, 0, "Nothing to change")
	path, next := r.cacert(t), must(pki.NewCA("the cloud's next CA"))
	own, untouched := must(os.ReadFile(path)), r.ssh(t, 0, startTimes+"etcd flanneld").ok(t)
	r.trusts(t, next, false)
	must(0, os.WriteFile(path, slices.Concat(own, []byte(next.Cert)), 0o600))
	r.rotateKilled(t, "cloud-ca", "update the trust store", "write Secret")
	r.trusts(t, next, true)
	r.ingressHas(t, 2)

	must(0, os.WriteFile(path, own, 0o600))
	r.rotate(t, "cloud-ca").ok(t)
	r.trusts(t, next, false)
	r.ingressHas(t, 1)
	r.ssh(t, 0, startTimes+"etcd flanneld").mustPrint(t, untouched)
}

func (r rotated) sshKeys(t *testing.T) {
	old := r.keepSSHKeys(t)
	r.withOldKey(t, old, 1).ok(t)
	r.rotateKilled(t, "ssh", "install the new host key", "add the new login key", "log in with the new key")
	r.haveNewSSHKeys(t, old)
	for node := range r.nodes {
		r.power(t, node, false)
		r.power(t, node, true)
	}
	r.isWell(t)
	r.haveNewSSHKeys(t, old)
}

func (r rotated) catchesUp(t *testing.T) {
	kcls := func(path string) bool { return !kubeadmsLeaf(path) && path != kubeletsPair }
	r.ssh(t, 0, "systemctl disable --now kcl-renew-certs.timer; rm /etc/systemd/system/kcl-renew-certs.* /opt/kcl/bin/kcl-renew-certs; systemctl daemon-reload").ok(t)
	for node := range r.nodes {
		r.age(t, node, time.Now().Add(200*aDay), kcls)
	}
	before, etcd := r.allLeaves(t), r.ssh(t, 0, startTimes+"etcd").ok(t)
	r.create(t).is(t, 0, "is ready")
	r.haveReplaced(t, before, kcls)
	if left := time.Until(r.leaves(t, 1)["/etc/flannel/pki/client.crt"].NotAfter); left < 9*365*aDay {
		t.Errorf("the worker's certificate has %s left", left)
	}
	r.ssh(t, 0, startTimes+"etcd; systemctl is-active kcl-renew-certs.timer; systemctl is-enabled kcl-renew-certs.timer").mustPrint(t, etcd+"\nactive\nenabled")
}

// watchAPIs fails the test if two API servers are ever down at once.
func (r rotated) watchAPIs(t *testing.T) (stop func()) {
	if r.controlPlane == 1 {
		return func() {}
	}
	const watch = `while :; do down=0; for a in $(awk '/api.kcl/ { print $1 }' /etc/kcl/hosts); do
		curl -fsk -m 8 -o /dev/null https://$a:6443/readyz || down=$((down + 1)); done; echo $down >>/run/apis-down; sleep 0.5; done`
	r.ssh(t, 0, "rm -f /run/apis-down; cat >/run/watch <<'END'\n"+watch+"\nEND\nsystemd-run --unit watch-apis sh /run/watch").ok(t)
	return func() { r.ssh(t, 0, "systemctl stop watch-apis; sort -u /run/apis-down").mustPrint(t, "0\n1") }
}

func (r rotated) timerRenews(t *testing.T) {
	// Each timer is made to fire at once, and starts its own unit.
	const fire = `mkdir -p /run/systemd/system/kcl-renew-certs.timer.d
		printf '[Timer]\nOnActiveSec=1\nRandomizedDelaySec=0\nAccuracySec=1ms\n' >/run/systemd/system/kcl-renew-certs.timer.d/now.conf
		systemctl stop kcl-renew-certs.timer; systemctl daemon-reload; systemctl start kcl-renew-certs.timer; sleep 5
		while [ "$(systemctl is-active kcl-renew-certs.service)" = activating ]; do sleep 1; done
		rm -r /run/systemd/system/kcl-renew-certs.timer.d; systemctl daemon-reload; journalctl --sync
		journalctl -o cat -u kcl-renew-certs.service | tail -n 8; ! systemctl -q is-failed kcl-renew-certs.service`
	before := r.allLeaves(t)
	r.ssh(t, 0, fire).is(t, 0, "days left")
	r.haveReplaced(t, before, func(string) bool { return false })

	for node := range r.controlPlane {
		r.age(t, node, time.Now().Add(100*aDay), kubeadmsLeaf)
	}
	stop, results := r.watchAPIs(t), make([]result, r.controlPlane)
	var timers sync.WaitGroup
	for node := range results {
		timers.Go(func() { results[node] = r.ssh(t, node, fire) })
	}
	timers.Wait()
	for node, fired := range results {
		fired.is(t, 0, "runs with new certificates")
		r.serves(t, node, 6443, "/etc/kubernetes/pki/apiserver.crt")
	}
	stop()
	r.haveReplaced(t, before, kubeadmsLeaf)
	r.isWell(t)
	if changes := r.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("create then changed %q", changes)
	}
}

func (r rotated) rollingCertificates(t *testing.T) {
	members := func() (starts []string) {
		for node := range r.controlPlane {
			starts = append(starts, r.ssh(t, node, startTimes+"etcd").ok(t))
		}
		return starts
	}
	before, starts, stop := r.allLeaves(t), members(), r.watchAPIs(t)
	r.rotateKilled(t, "certs", `node-1.*issue etcd-server`, `node-0.*send /etc/flannel/pki/client`, `node-0.*renew kubeadm's`)
	stop()
	r.haveReplaced(t, before, func(path string) bool { return path != kubeletsPair })
	if !slices.Equal(starts, members()) {
		t.Error("an etcd member was restarted")
	}
	for node := range r.controlPlane {
		r.serves(t, node, 2379, "/etc/etcd/pki/server.crt")
		r.serves(t, node, 2380, "/etc/etcd/pki/peer.crt")
		r.serves(t, node, 6443, "/etc/kubernetes/pki/apiserver.crt")
	}
}

func (r rotated) withANodeDown(t *testing.T) {
	old := r.keepSSHKeys(t)
	r.power(t, 2, false)
	r.rotate(t, "ssh").is(t, 1, "node-2", "1 of 3 were left out", "the old login key stays in use")
	r.power(t, 2, true)
	r.withOldKey(t, old, 2).ok(t)
	r.kcl(t, "status").is(t, 0, "Run `kcl rotate ssh` again")
	r.rotate(t, "ssh").is(t, 0, "resumes where")
	r.haveNewSSHKeys(t, old)
	r.isWell(t)
}

// expireAll restarts what uses the certificates, since a connection outlives them.
func (r rotated) expireAll(t *testing.T, restart string) (before []map[string]leaf) {
	for node := range r.nodes {
		r.age(t, node, time.Now().Add(-aDay), anyLeaf)
	}
	for node := range r.nodes {
		r.ssh(t, node, restart).ok(t)
	}
	r.kcl(t, "status").is(t, 0, "expired on", "kcl rotate certs")
	return r.allLeaves(t)
}

func (r rotated) expiredCertificates(t *testing.T) {
	r.kubectl(t, "create", "configmap", "kept", "--from-literal", "a=b").ok(t)
	before := r.expireAll(t, "systemctl try-restart --no-block flanneld kubelet; [ ! -d /etc/etcd ] || systemctl restart --no-block etcd")
	time.Sleep(20 * time.Second)
	r.kubectl(t, "--request-timeout", "5s", "get", "nodes").is(t, 1)
	r.ssh(t, 0, "curl -fsk -m 5 https://127.0.0.1:6443/readyz || echo down; systemctl -q is-active flanneld || echo down").mustPrint(t, "down\ndown")

	r.rotateKilled(t, "certs", "issue etcd-server", "replace the kubelet's")
	since := time.Now()
	r.haveReplaced(t, before, anyLeaf)
	r.kubectl(t, "get", "configmap", "kept", "-o", "jsonpath={.data.a}").mustPrint(t, "b")
	for node := range r.nodes {
		eventually(t, time.Minute, func() string {
			lease := r.kubectl(t, "-n", "kube-node-lease", "get", "lease", r.server(node), "-o", "jsonpath={.spec.renewTime}")
			if renewed, err := time.Parse(time.RFC3339, lease.stdout); err != nil || !renewed.After(since) {
				return fmt.Sprint("the kubelet to renew its lease: ", lease)
			}
			return ""
		})
	}
	// This takes the controller manager, the scheduler, a kubelet, and the API server's login to that.
	r.kubectl(t, "-n", "kube-system", "rollout", "restart", "deployment/coredns").ok(t)
	r.kubectl(t, "-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout", "3m").ok(t)
	r.kubectl(t, "-n", "kube-system", "logs", "daemonset/kube-proxy").ok(t)
	r.ssh(t, 0, "kubectl get --raw /readyz").mustPrint(t, "ok")
	r.isWell(t)
}

func TestLongSwarmRotation(t *testing.T) {
	scenario[rotated]{
		{"create, with a service", rotated.isMadeWithAService},
		{"rotate ssh", func(r rotated, t *testing.T) {
			old := r.keepSSHKeys(t)
			r.rotateKilled(t, "ssh", "stop accepting the old host key")
			r.haveNewSSHKeys(t, old)
		}},
		{"rotate cloud-ca waits for a quorum to spare", rotated.swarmKeepsItsQuorum},
		{"the CA is removed only on request", rotated.cloudCAIsRemoved},
		{"rotate certs after all have expired", rotated.expiredSwarm},
		{"rotate ca replaces every certificate", rotated.rotatesItsCAs},
		{"rotate credential", func(r rotated, t *testing.T) {
			r.rotateKilled(t, "credential", "create trustee", "revoke the old trust ")
		}},
		{"delete leaves the project as it was", rotated.deleteLeavesTheProjectAsItWas},
	}.play(t, rotated{newCluster(t, startLab(t, "--profile", "private-ca"), "herd", 4, "engine: swarm\ncontrolPlane: {count: 3}\nworkers: [{count: 1}]\n"), 3})
}

func (r rotated) dockerCLI(t *testing.T, args ...string) result {
	t.Helper()
	return (&swarm{cluster: r.cluster}).docker(t, args...)
}

func (r rotated) serviceIsWhole(t *testing.T) string {
	return r.dockerCLI(t, "service", "ls", "--format", "{{.Replicas}}").prints("4/4")
}

func (r rotated) isMadeWithAService(t *testing.T) {
	r.create(t).is(t, 0, "is ready")
	r.openSSH(t)
	r.run(t, "", "scp", "-q", "-F", "ssh_config", r.server(0)+":/opt/kcl/bin/docker", ".").ok(t)
	image := r.dockerCLI(t, "images", "--format", "{{.Repository}}:{{.Tag}}").ok(t)
	r.dockerCLI(t, "service", "create", "-d", "--no-resolve-image", "--name", "idle", "--mode", "global", "--stop-signal", "KILL", image, "sleep", "86400").ok(t)
	eventually(t, time.Minute, func() string { return r.serviceIsWhole(t) })
}

func (r rotated) swarmKeepsItsQuorum(t *testing.T) {
	path, next := r.cacert(t), must(pki.NewCA("the cloud's next CA"))
	must(0, os.WriteFile(path, slices.Concat(must(os.ReadFile(path)), []byte(next.Cert)), 0o600))
	docker := r.ssh(t, 0, startTimes+"docker").ok(t)
	r.ssh(t, 2, "systemctl stop docker.socket docker").ok(t)
	eventually(t, time.Minute, func() string {
		return r.ssh(t, 0, "/opt/kcl/bin/docker node inspect -f '{{.ManagerStatus.Reachability}}' "+r.server(2)).prints("unreachable")
	})
	r.rotate(t, "cloud-ca", "--timeout", "20s").is(t, 1, "would lose its quorum")
	r.ssh(t, 0, startTimes+"docker").mustPrint(t, docker)
	r.ssh(t, 2, "systemctl start docker").ok(t)
	r.rotateKilled(t, "cloud-ca", "node-1.*update the trust store")
	r.trusts(t, next, true)
	eventually(t, time.Minute, func() string { return r.serviceIsWhole(t) })
}

func (r rotated) cloudCAIsRemoved(t *testing.T) {
	// This machine now trusts the cloud as it would a public one.
	path, env := r.cacert(t), r.env
	clouds := strings.ReplaceAll(r.run(t, "", "cat", "sandbox/kcl-run/clouds.yaml").ok(t), "cacert: "+path, "")
	r.rotate(t, "cloud-ca", "--remove").is(t, 2, "has a cacert")
	r.env = slices.Concat(env, []string{"SSL_CERT_FILE=" + path, "OS_CLIENT_CONFIG_FILE=" + r.write(t, "public.yaml", clouds)})
	defer func() { r.env = env }()
	verify := "openssl verify <<END\n" + string(must(os.ReadFile(path))) + "END\n"
	r.rotate(t, "cloud-ca").is(t, 3, "--remove")
	r.ssh(t, 3, verify).ok(t)
	r.rotate(t, "cloud-ca", "--remove").ok(t)
	r.ssh(t, 3, verify).is(t, 2)
	r.rotate(t, "cloud-ca", "--dry-run").is(t, 0, "Nothing to change")
}

func (r rotated) expiredSwarm(t *testing.T) {
	before := r.expireAll(t, "systemctl restart docker; systemctl try-restart --no-block flanneld; [ ! -d /etc/etcd ] || systemctl restart --no-block etcd")
	r.dockerCLI(t, "node", "ls").is(t, 1, "expired")
	r.rotateKilled(t, "certs", "node-1.*send /etc/docker")
	r.haveReplaced(t, before, anyLeaf)
	for node := range r.controlPlane {
		r.serves(t, node, 2376, "/etc/docker/pki/server.crt")
	}
	eventually(t, time.Minute, func() string { return r.serviceIsWhole(t) })
	r.isWell(t)
}
