//go:build linux && e2e && long

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
)

const (
	registryLogin = "containerd: {plugins: {io.containerd.cri.v1.images: {registry: {configs: {a.test: {auth: {username: me, password: planted-password}}}}}}}\n"
	restricted    = registryLogin + "access: {allowedCIDRs: [203.0.113.1/32]}\n"
)

// auditing is the part of a cluster file that has the API server log requests at a level.
func auditing(level string) string {
	return `files: [{path: /etc/audit.yaml, content: "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: ` + level + `, users: [kcl-admin]}]"}]
api: {extraArgs: {audit-policy-file: /etc/audit.yaml, audit-log-path: /var/log/kubernetes/audit.log}}
`
}

// TestLongSafeToOperate has the default nodes and backup settings, and takes no backup by hand.
func TestLongSafeToOperate(t *testing.T) {
	c := newCluster(t, startLab(t), "safe", 3, restricted+auditing("Metadata"))
	c.create(t).is(t, 0, "Cluster safe is ready.")
	c.openSSH(t)
	c.openKubectl(t)
	scenario[*cluster]{
		{"workers hold snapshots that they cannot read", (*cluster).workersHoldCopiesThatTheyCannotRead},
		{"a registry password is in no user-data", (*cluster).registryPasswordIsPrivate},
		{"a stale file removes no protection", (*cluster).staleFileIsRefused},
		{"a local volume is not deleted with its node unasked", (*cluster).localVolumeIsNamed},
		{"a mistyped version or flag is never saved", (*cluster).typosAreNotSaved},
		{"a flag that stops the API server is rolled back", (*cluster).badFlagIsRolledBack},
		{"a changed audit policy is in force, and a bad one is rolled back", (*cluster).auditPolicyIsRolled},
		{"repair puts deleted rules back, and keeps the server", (*cluster).deletedRulesCostNoNode},
		{"no worker is drained beside one that lost its port, and repair gives that back", (*cluster).deletedPortCostsNoNode},
		{"a full etcd is found and repaired", (*cluster).fullEtcdIsFoundAndRepaired},
		{"missing components are found and repaired", (*cluster).missingComponentsAreFoundAndRepaired},
		{"verify tests again and cleans up", (*cluster).verifyTestsAgainAndCleansUp},
		{"the latest snapshot outlives the control plane", (*cluster).latestSnapshotOutlivesTheControlPlane},
		{"delete leaves the project as it was", (*cluster).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func (c *cluster) apply(t *testing.T, file string, flags ...string) result {
	t.Helper()
	c.setFile(t, file)
	return c.kcl(t, append([]string{"apply", "-f", "spec.yaml", "--yes"}, flags...)...)
}

// isAsItsFileSays demands an API that answers, no cordon, and nothing left to do for that file.
func (c *cluster) isAsItsFileSays(t *testing.T, file string) {
	t.Helper()
	c.kubectl(t, "get", "--raw", "/readyz").mustPrint(t, "ok")
	c.kubectl(t, "get", "nodes", "-o", "jsonpath={..unschedulable}").mustPrint(t, "")
	c.apply(t, file, "--dry-run", "--exit-code").is(t, 0, "Nothing to change.")
}

func (c *cluster) registryPasswordIsPrivate(t *testing.T) {
	c.ssh(t, 1, `stat -c %a /etc/containerd/config.toml; grep -c planted-password /etc/containerd/config.toml
		gzip -dcf /var/lib/cloud/instance/user-data.txt | grep -o -e containerd.service -e planted-password -e 'path: /etc/containerd/config.toml' | sort -u`).
		mustPrint(t, "600\n1\ncontainerd.service")
}

func (c *cluster) staleFileIsRefused(t *testing.T) {
	c.apply(t, registryLogin+auditing("Metadata")).is(t, 3, "opened to every address", "--allow-destroy")
	c.apply(t, restricted+auditing("Metadata")+"version: 1.37.1").is(t, 3, "a downgrade", "--allow-destroy")
	c.kcl(t, "upgrade", "--version", "1.37.1", "--yes").is(t, 3, "a downgrade", "--allow-destroy")
	c.isAsItsFileSays(t, restricted+auditing("Metadata"))
}

func (c *cluster) localVolumeIsNamed(t *testing.T) {
	image := c.verifyImage(t)
	c.ssh(t, 1, "mkdir -p /srv/pg").ok(t)
	c.kubectl(t, "apply", "-f", c.write(t, "work.yaml", fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: pg}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /srv/pg}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: pg, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: pg}
spec:
  selector: {matchLabels: {app: pg}}
  template:
    metadata: {labels: {app: pg}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: %q, command: [sleep, "1000"], volumeMounts: [{name: data, mountPath: /data}, {name: logs, mountPath: /logs}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: logs, hostPath: {path: /srv/logs}}, {name: scratch, emptyDir: {}}]
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: pg}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: pg}}}}
`, c.server(1), image))).ok(t)
	c.kubectl(t, "rollout", "status", "statefulset/pg", "--timeout", "2m").ok(t)

	server := c.serverID(t, 1)
	for _, command := range []string{"scale default 0", "replace node-1", "upgrade --flavor m1.large --pool default"} {
		c.kcl(t, append(strings.Fields(command), "--yes")...).is(t, 3, "PersistentVolume pg", "claim default/data", "--allow-destroy",
			"hostPath /srv/logs (pod default/pg-0)", "emptyDir scratch (pod default/pg-0)", "PodDisruptionBudget default/pg")
	}
	if c.serverID(t, 1) != server {
		t.Error("the server is gone")
	}
	c.kubectl(t, "delete", "-f", "work.yaml", "--wait=false").ok(t)
	c.isAsItsFileSays(t, restricted+auditing("Metadata"))
}

func withArgument(argument string) string {
	return restricted + strings.Replace(auditing("Metadata"), "extraArgs: {", "extraArgs: {"+argument+", ", 1)
}

func (c *cluster) typosAreNotSaved(t *testing.T) {
	process := c.ssh(t, 0, "pgrep -x kube-apiserver").ok(t)
	c.kcl(t, "upgrade", "--version", "1.37.30", "--yes").is(t, 1, "1.37.30", "were not saved")
	c.kcl(t, "list", "-o", "json").is(t, 0, `"version":"1.37.3"`)
	c.apply(t, withArgument("oidc-clientid: x")).is(t, 1, "unknown flag: --oidc-clientid", "were not saved")
	c.ssh(t, 0, "pgrep -x kube-apiserver").mustPrint(t, process)
	c.isAsItsFileSays(t, restricted+auditing("Metadata"))
}

// The API server parses this flag, and only then finds that it cannot start with it.
func (c *cluster) badFlagIsRolledBack(t *testing.T) {
	c.apply(t, withArgument("enable-admission-plugins: Planted")).
		is(t, 1, "the API may be unavailable", "the API server keeps exiting", `plugin \"Planted\" is unknown`, "the change was rolled back")
	c.isAsItsFileSays(t, restricted+auditing("Metadata"))
}

func (c *cluster) auditPolicyIsRolled(t *testing.T) {
	c.apply(t, restricted+auditing("Request")).is(t, 0, "restart the services that read /etc/audit.yaml")
	c.apply(t, restricted+auditing("Planted")).is(t, 1, "the API server keeps exiting", "Planted", "the change was rolled back")
	c.isAsItsFileSays(t, restricted+auditing("Request"))
	c.kubectl(t, "get", "namespace", "default").ok(t)
	eventually(t, time.Minute, func() string {
		return c.ssh(t, 0, `tail -n 1 /var/log/kubernetes/audit.log | grep -o '"level":"Request"'`).prints(`"level":"Request"`)
	})
}

func (c *cluster) deletedRulesCostNoNode(t *testing.T) {
	const identity = "cat /srv/data /proc/sys/kernel/random/boot_id"
	c.ssh(t, 2, "echo precious >/srv/data").ok(t)
	server, before := c.serverID(t, 2), c.ssh(t, 2, identity).ok(t)
	for _, rule := range must(rules.ExtractRules(must(rules.List(c.network, rules.ListOpts{}).AllPages(t.Context())))) {
		if rule.RemoteGroupID != "" && (rule.PortRangeMin == 2379 || rule.PortRangeMin == 6443) {
			if err := rules.Delete(t.Context(), c.network, rule.ID).Err; err != nil {
				t.Fatal(err)
			}
		}
	}
	// That ends the connection which the kubelet had from before.
	c.ssh(t, 2, "systemctl restart kubelet").ok(t)
	c.kubectl(t, "wait", "--for", "condition=Ready=Unknown", "node/"+c.server(2), "--timeout", "3m").ok(t)

	r := c.kcl(t, "repair", "--yes")
	if r.is(t, 0, "allow etcd, the API", "fix the network and wait", "dns: ok", "repair is done"); strings.Contains(r.stderr, "node-2: restart its services") {
		t.Errorf("the node was touched: %s", r)
	}
	if c.ssh(t, 2, identity).mustPrint(t, before); c.serverID(t, 2) != server {
		t.Error("the node has another server")
	}
}

func (c *cluster) deletedPortCostsNoNode(t *testing.T) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := c.ssh(t, 2, bootID).ok(t)
	port := must(ports.ExtractPorts(must(ports.List(c.network, ports.ListOpts{Name: c.server(2)}).AllPages(t.Context()))))[0]
	if err := ports.Delete(t.Context(), c.network, port.ID).Err; err != nil {
		t.Fatal(err)
	}
	c.kubectl(t, "wait", "--for", "condition=Ready=Unknown", "node/"+c.server(2), "--timeout", "3m").ok(t)
	c.kcl(t, "scale", "default", "1", "--remove", "node-1", "--yes").is(t, 3, "node-2 is down", "node-1 cannot be drained")
	c.kcl(t, "repair", "--yes").is(t, 0, "pod-network: ok")
	c.ssh(t, 2, bootID).mustPrint(t, before)
}
