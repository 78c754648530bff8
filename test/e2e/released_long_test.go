//go:build linux && e2e && long

package e2e

import (
	"os"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"
)

// inherited is a cluster that the last release created, scaled, backed up and exported.
type inherited struct{ *operated }

// TestLongClusterOfTheLastRelease shows that this kcl works with the cluster, the backup and the export that the last release made.
func TestLongClusterOfTheLastRelease(t *testing.T) {
	l := startLab(t, "--kubernetes", "1.34.3")
	l.env = append(l.env, "KCL_PASSPHRASE=correct horse")
	scenario[inherited]{
		{"the last release creates, scales, backs up and exports a cluster", inherited.isMadeByTheLastRelease},
		{"status works with its state, its export and its backup", inherited.statusWorksWithEachFile},
		{"apply restarts nothing", inherited.applyRestartsNothing},
		{"a colleague who has only the export adds a worker", inherited.colleagueAddsAWorker},
		{"scale removes the worker that the last release made", inherited.oldWorkerIsRemoved},
		{"restore brings the backup back after the control plane is lost", inherited.oldBackupIsRestored},
		{"delete leaves the project as it was", inherited.deleteLeavesTheProjectAsItWas},
	}.play(t, inherited{&operated{cluster: newCluster(t, l, "ops", 2, "workers: [{name: default, count: 0}]\n")}})
}

// The last release writes format 1 of the state at a create, and format 2 after a scale. TestLongUpgrade starts from format 1.
func (c inherited) isMadeByTheLastRelease(t *testing.T) {
	c.releasedKcl(t, "create", "--yes", "-f", "spec.yaml").is(t, 0, "1.34.3", "is ready.")
	c.releasedKcl(t, "scale", "default", "1", "--yes").ok(t)
	c.setFile(t, oneWorker)
	// Only the last release has read the state so far.
	c.releasedKcl(t, "ssh", "node-0", "--", "sudo kubectl create configmap before-the-backup").ok(t)
	c.releasedKcl(t, "backup", "backup.age").is(t, 0, "is backed up")
	c.releasedKcl(t, "export", "export.age").is(t, 0, "is exported")
	c.releasedKcl(t, "ssh", "node-0", "--", "sudo kubectl create configmap after-the-backup").ok(t)
}

func (c inherited) statusWorksWithEachFile(t *testing.T) {
	c.kcl(t, "status", "--exit-code").is(t, 0, "1.34.3")
	for _, name := range []string{"export", "backup"} {
		colleague := c.seenFrom(name, colleagueCloud)
		colleague.kcl(t, "import", name+".age").is(t, 0, "is imported")
		colleague.readyNodes(t, 2)
	}
	c.open(t)
	c.openKubectl(t)
	c.consistsOf(t, []int{0}, 1)
}

func (c inherited) applyRestartsNothing(t *testing.T) {
	before := c.processes(t)
	c.finishes(t, "apply -f spec.yaml")
	if after := c.processes(t); after != before {
		t.Errorf("the processes were\n%s\nand are\n%s", before, after)
	}
	c.consistsOf(t, []int{0}, 1)
}

func (c inherited) colleagueAddsAWorker(t *testing.T) {
	before := c.processes(t)
	colleague := c.seenFrom("export", colleagueCloud)
	colleague.kcl(t, "scale", "default", "2", "--yes").is(t, 0, "scale is done")
	colleague.readyNodes(t, 3)
	if after := c.processes(t); after != before {
		t.Errorf("the processes of the existing nodes were\n%s\nand are\n%s", before, after)
	}
}

func (c inherited) oldWorkerIsRemoved(t *testing.T) {
	c.finishes(t, "scale default 1 --remove node-1")
	c.consistsOf(t, []int{0}, 2)
}

// The backup has node-1, which is gone, and lacks node-2.
func (c inherited) oldBackupIsRestored(t *testing.T) {
	c.deleteServer(t, 0)
	c.runUntil(t, "", "restore backup.age").is(t, 0, "restore is done")
	c.openSSH(t)
	c.consistsOf(t, []int{0}, 2)
	c.kubectl(t, "get", "configmaps", "--ignore-not-found", "-o", "name", "before-the-backup", "after-the-backup").mustPrint(t, "configmap/before-the-backup")
	c.kcl(t, "status", "--exit-code").ok(t)
}

// processes lists the process IDs of the components that an unannounced restart would change.
func (c *cluster) processes(t *testing.T) (all string) {
	t.Helper()
	for node := range c.nodes {
		all += c.ssh(t, node, "pgrep -lx 'kube-apiserver|kube-controller|kube-scheduler|kube-proxy|kubelet|etcd|containerd|flanneld'").ok(t) + "\n"
	}
	return all
}

// releasedKcl runs the last release on the lab's state, with site defaults that it can read.
func (l *lab) releasedKcl(t *testing.T, args ...string) result {
	t.Helper()
	binary := os.Getenv("KCL_TEST_RELEASED_BINARY")
	if binary == "" {
		t.Fatal("$KCL_TEST_RELEASED_BINARY does not name a build of the last release; run this suite with `make test-long`")
	}
	var file map[string]any
	if err := yaml.Unmarshal(must(os.ReadFile(l.path("sandbox/kcl-run/clouds.yaml"))), &file); err != nil {
		t.Fatal(err)
	}
	for name := range section(file, "clouds") {
		site := section(section(section(file, "clouds"), name), "kcl")
		for parent, keys := range map[string][]string{"components": {"crictl", "kubeRouter", "metricsServer"}, "addons": {"networkPolicy", "metricsServer"}} {
			for _, key := range keys {
				delete(section(site, parent), key)
			}
		}
		for _, key := range []string{"version", "security", "reliability"} {
			delete(site, key)
		}
	}
	clouds := l.write(t, "released-clouds.yaml", string(must(yaml.Marshal(file))))
	old := &lab{dir: l.dir, env: append(slices.Clone(l.env), "OS_CLIENT_CONFIG_FILE="+clouds)}
	return old.run(t, "", binary, args...)
}

// section returns the mapping under a key, or nil.
func section(mapping map[string]any, key string) map[string]any {
	inner, _ := mapping[key].(map[string]any)
	return inner
}
