//go:build linux && e2e

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
)

const oneWorker = "workers: [{name: default, count: 1}]\n"

// operationTimeout allows for several nodes, one after another, on a busy machine.
const operationTimeout = 30 * time.Minute

// operated is a cluster whose nodes are added, changed and removed.
type operated struct {
	*cluster
	// image has a shell and a web server.
	image string
}

func createOperated(t testing.TB, l *lab, file string) *operated {
	t.Helper()
	c := &operated{cluster: newCluster(t, l, "ops", 0, file)}
	c.create(t).is(t, 0, "is ready.")
	c.open(t)
	return c
}

// open prepares the test's access to a cluster that has just been created.
func (c *operated) open(t testing.TB) {
	t.Helper()
	c.image = c.verifyImage(t)
	c.openSSH(t)
}

// runUntil runs an operation, and kills it once it has printed the moment, if one is given.
func (c *operated) runUntil(t *testing.T, moment, command string) result {
	t.Helper()
	ctx, kill := context.WithTimeout(t.Context(), operationTimeout)
	defer kill()
	var stdout strings.Builder
	cmd := c.command(ctx, c.path("kcl"), append(strings.Fields(command), "--yes")...)
	cmd.Stdout = &stdout
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	r, running := result{command: "kcl " + command}, false
	t.Log(r.command)
	for lines.Scan() {
		t.Log(lines.Text())
		r.stderr += lines.Text() + "\n"
		running = running || strings.Contains(lines.Text(), "s  ")
		if moment != "" && running && strings.Contains(lines.Text(), moment) {
			kill()
			break
		}
	}
	_ = cmd.Wait() // The exit code tells.
	r.exit, r.stdout = cmd.ProcessState.ExitCode(), stdout.String()
	return r
}

// finishes kills an operation at each moment in turn, runs it to its end, and finds nothing left to do.
func (c *operated) finishes(t *testing.T, command string, moments ...string) result {
	t.Helper()
	for _, moment := range moments {
		c.runUntil(t, moment, command).is(t, -1, moment)
	}
	r := c.runUntil(t, "", command)
	if r.is(t, 0); strings.Contains(r.stderr, "its vote in etcd: etcd did not answer") {
		t.Error("a follower was asked for a new member's vote")
	}
	c.write(t, "current.yaml", c.kcl(t, "config").ok(t))
	c.kcl(t, "apply", "-f", "current.yaml", "--dry-run", "--exit-code").is(t, 0, "Nothing to change.")
	// A reboot that has come to its end can be asked for again.
	if !strings.HasPrefix(command, "reboot") {
		c.kcl(t, append(strings.Fields(command), "--dry-run")...).is(t, 0, "Nothing to change.")
	}
	c.openSSH(t)
	return r
}

// cloudHas demands that these nodes, and no others, have a server and a port.
func (c *operated) cloudHas(t *testing.T, nodes ...int) (names []string) {
	t.Helper()
	for _, node := range nodes {
		names = append(names, c.server(node))
	}
	slices.Sort(names)
	var haveServers, havePorts []string
	for _, s := range must(servers.ExtractServers(must(servers.List(c.compute, nil).AllPages(t.Context())))) {
		haveServers = append(haveServers, s.Name)
	}
	for _, p := range must(ports.ExtractPorts(must(ports.List(c.network, nil).AllPages(t.Context())))) {
		if strings.HasPrefix(p.Name, c.name+"-node-") {
			havePorts = append(havePorts, p.Name)
		}
	}
	slices.Sort(haveServers)
	if slices.Sort(havePorts); !slices.Equal(haveServers, names) || !slices.Equal(havePorts, names) {
		t.Fatalf("want %q; the servers are %q, and the ports %q", names, haveServers, havePorts)
	}
	return names
}

// etcdHas asks etcd itself, on the first of the members, for them, its users and flannel's leases.
func (c *operated) etcdHas(t *testing.T, members, workers []int) {
	t.Helper()
	const etcdctl = "cd /etc/flannel/pki; /opt/kcl/bin/etcdctl --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert root.crt --key root.key "
	var voters, users []string
	for _, node := range members {
		voters = append(voters, "started "+c.server(node)+" false")
	}
	for _, node := range slices.Concat(members, workers) {
		users = append(users, c.server(node))
	}
	slices.Sort(voters)
	slices.Sort(users)
	c.ssh(t, members[0], etcdctl+`member list | awk -F', ' '{print $2, $3, $6}' | LC_ALL=C sort`).mustPrint(t, strings.Join(voters, "\n"))
	c.ssh(t, members[0], etcdctl+"user list | grep -vx root | LC_ALL=C sort").mustPrint(t, strings.Join(users, "\n"))
	c.ssh(t, members[0], etcdctl+"get --prefix --keys-only /coreos.com/network/subnets/ | grep -c .").mustPrint(t, fmt.Sprint(len(users)))
}

// consistsOf demands exactly these nodes in the cloud, in etcd, and Ready and schedulable in Kubernetes.
func (c *operated) consistsOf(t *testing.T, controlPlane []int, workers ...int) {
	t.Helper()
	names := c.cloudHas(t, slices.Concat(controlPlane, workers)...)
	c.etcdHas(t, controlPlane, workers)
	c.write(t, "kubeconfig", c.kcl(t, "kubeconfig").ok(t))
	c.kubectl(t, "get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{.spec.unschedulable}{"\n"}{end}`).
		mustPrint(t, strings.Join(names, " True\n")+" True")
}

func (c *operated) applyObjects(t testing.TB, objects string) {
	t.Helper()
	c.kubectl(t, "apply", "-f", c.write(t, "objects.yaml", objects)).ok(t)
}

// guarded returns a Deployment with two replicas of a script, and a PDB that keeps one of them running.
func (c *operated) guarded(name, script, more string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 20
      containers: [{name: main, image: %[2]q, command: [sh, -c, %[3]q], %[4]s}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %[1]s}
spec: {minAvailable: 1, selector: {matchLabels: {app: %[1]s}}}
---
`, name, c.image, script, more)
}

// web starts a Service. Its pods keep serving for a moment after they are told to stop, so that every node can remove their endpoints first.
func (c *operated) web(t *testing.T) {
	t.Helper()
	c.applyObjects(t, c.guarded("web", "echo here >/tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait",
		"readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}, lifecycle: {preStop: {sleep: {seconds: 5}}}")+
		"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 8080}]}}")
	c.kubectl(t, "rollout", "status", "deployment/web", "--timeout", "3m").ok(t)
}
