//go:build linux && long

package long

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/compute"
)

const (
	clusterFile = `name: vm
image: debian-12
flavor: m1.medium
workers: []
`
	createArguments = "create --yes --patience 10 -f"

	bootID      = "/proc/sys/kernel/random/boot_id"
	listModules = `cut -d ' ' -f 1 /proc/modules`
)

func clusterModules() []string { return []string{"br_netfilter", "overlay", "vxlan"} }

// create runs a command that makes the cluster, and demands that it passed verify.
func (l *lab) create(t *testing.T, command ...string) {
	t.Helper()
	var progress strings.Builder
	began := time.Now()
	output, err := l.try(io.MultiWriter(t.Output(), &progress), command...)
	check(t, err)
	t.Log("The create took", time.Since(began).Round(time.Second))
	contains(t, progress.String()+output, "service: ok", "dns: ok", "Cluster vm is ready.")
}

// node is the one node of a cluster.
type node struct {
	lab *lab
	// command returns what runs a script there as root.
	command func(script string) []string
}

func (n node) run(t *testing.T, script string) string {
	t.Helper()
	return n.lab.run(t, n.command(script)...)
}

// awaits runs a script until it prints exactly that.
func (n node) awaits(t *testing.T, want, script string) {
	t.Helper()
	eventually(t, func() string {
		var complaints strings.Builder
		got, err := n.lab.try(&complaints, n.command(script)...)
		if err != nil || got != want {
			return fmt.Sprintf("%q from %s, which gave %q, %v: %s", want, script, got, err, &complaints)
		}
		return ""
	})
}

// isReady does not take a status from before the last boot.
func (n node) isReady(t *testing.T) {
	t.Helper()
	n.awaits(t, "True "+n.run(t, "cat "+bootID),
		`kubectl get node vm-node-0 -o jsonpath='{.status.conditions[?(@.type=="Ready")].status} {.status.nodeInfo.bootID}'`)
}

// confinesAPod shows that a pod's limits reach cgroup v2, that it is kept out of swap, and that it has DNS.
func (n node) confinesAPod(t *testing.T, name string) {
	t.Helper()
	const probe = `cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max; ` +
		`until nslookup kubernetes.default.svc.cluster.local >/dev/null 2>&1; do sleep 2; done; echo resolved`
	pod := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": {"restartPolicy": "Never", "containers": [`+
		`{"name": "probe", "image": %q, "command": ["sh", "-c", %q], "resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "64Mi", "cpu": "500m"}}}]}}`,
		name, n.lab.busybox(t), probe)
	n.awaits(t, "pod/"+name, "echo "+quote(pod)+" | kubectl apply -o name -f -")
	n.awaits(t, "ended", "kubectl get pod "+name+" -o jsonpath={.status.phase} | grep -Eq 'Succeeded|Failed' && echo ended")
	contains(t, n.run(t, "stat -fc %T /sys/fs/cgroup; kubectl logs "+name), "cgroup2fs\n67108864\n0\n50000 100000\nresolved")
}

// busybox names the image that the sandbox's mirror has for verify.
func (l *lab) busybox(t *testing.T) string {
	t.Helper()
	mirror, err := l.content.Mirror(compute.External{}.ServiceAddress())
	check(t, err)
	defer mirror.Close()
	components, _ := mirror.SiteDefaults()["components"].(object)
	verify, _ := components["verify"].(object)
	return fmt.Sprint(verify["image"])
}
