//go:build linux && e2e && long

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/config"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
)

const (
	colleagueCloud = "sandbox-colleague"
	stateCopy      = "/var/lib/kcl/state/copy.json"
)

// team is a cluster as its creator sees it, and as others do.
type team struct {
	*cluster
	// second is another member, and stale has the first export and has done nothing since.
	second, stale *cluster
}

// seenFrom is the cluster for someone with a home, a state directory and a login of their own.
func (c *cluster) seenFrom(home, cloud string, env ...string) *cluster {
	other, lab := *c, *c.lab
	lab.env = slices.Concat(c.env, []string{"HOME=" + c.path(home), "KCL_HOME=" + c.path(home+"/state"), "OS_CLOUD=" + cloud}, env)
	other.lab = &lab
	return &other
}

// newTeam makes a cluster of one node, with an empty pool, that the key in the file "own" opens.
func newTeam(t *testing.T, l *lab, file string) *team {
	l.env = append(l.env, "KCL_PASSPHRASE=correct horse")
	l.run(t, "", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "own").ok(t)
	key := strings.TrimSpace(string(must(os.ReadFile(l.path("own.pub")))))
	c := newCluster(t, l, "shared", 1, file+"workers: [{name: default, count: 0}]\naccess: {sshKeys: ['"+key+"']}\n")
	c.create(t).is(t, 0, "is ready")
	return &team{cluster: c, second: c.seenFrom("second", colleagueCloud), stale: c.seenFrom("stale", colleagueCloud)}
}

func TestLongImport(t *testing.T) {
	scenario[*team]{
		{"the control plane has a root-only copy, and a rerun changes nothing", (*team).copyIsKept},
		{"a second member imports the cluster", (*team).secondImports},
		{"a run keeps others out, and they carry on when its machine is lost", (*team).colleagueCarriesOn},
		{"a stale state refreshes, and an old export does not replace it", (*team).staleStateRefreshes},
		{"a run whose lock is broken stops, and a killed one takes its own back", (*team).lockIsLostAndRegained},
		{"with the creator gone, rotate, scale and delete work", (*team).worksWithoutTheCreator},
	}.play(t, newTeam(t, startLab(t), ""))
}

func (c *team) copyIsKept(t *testing.T) {
	c.kcl(t, "ssh", "node-0", "--", "sudo stat -c %U:%a "+stateCopy+" /var/lib/kcl/state").mustPrint(t, "root:600\nroot:700")
	const written = "sudo stat -c %y " + stateCopy
	before, resources := c.kcl(t, "ssh", "node-0", "--", written).ok(t), c.kcl(t, "sandbox", "resources").ok(t)
	if changes := c.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("a rerun changed %q", changes)
	}
	c.kcl(t, "ssh", "node-0", "--", written).mustPrint(t, before)
	c.kcl(t, "sandbox", "resources").mustPrint(t, resources)
}

func (c *team) secondImports(t *testing.T) {
	c.kcl(t, "export", "first.age").is(t, 0, "is exported")
	for _, member := range []*cluster{c.second, c.stale} {
		member.kcl(t, "import", "first.age").is(t, 0, "is imported")
		member.kcl(t, "import", "first.age", "--dry-run").is(t, 0, "Nothing to change")
	}
	c.second.kcl(t, "status").is(t, 0, "Ready")
	if changes := c.second.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("the second member's create changed %q", changes)
	}
}

// running is a kcl that has been started.
type running struct {
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	output string
}

// startUntil returns as soon as kcl reports a text.
func (c *cluster) startUntil(t *testing.T, text string, args ...string) *running {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	t.Cleanup(cancel)
	r := &running{cmd: c.command(ctx, c.path("kcl"), args...)}
	r.lines = bufio.NewScanner(must(r.cmd.StderrPipe()))
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for !strings.Contains(r.output, text) && r.lines.Scan() {
		r.output += r.lines.Text() + "\n"
	}
	if !strings.Contains(r.output, text) {
		t.Fatalf("%s ended before %q:\n%s", r.cmd, text, r.output)
	}
	return r
}

func (r *running) signal(t *testing.T, signal os.Signal) {
	t.Helper()
	if err := r.cmd.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
}

func (r *running) wait() result {
	for r.lines.Scan() {
		r.output += r.lines.Text() + "\n"
	}
	_ = r.cmd.Wait() // The result has its status.
	return result{command: r.cmd.String(), stderr: r.output, exit: r.cmd.ProcessState.ExitCode()}
}

// readyNodes asks Kubernetes.
func (c *cluster) readyNodes(t *testing.T, want int) {
	t.Helper()
	var status struct {
		Healthy bool
		Nodes   []struct{ Name string }
	}
	c.kcl(t, "status", "-o", "json").decode(t, &status)
	listed := c.kcl(t, "ssh", status.Nodes[0].Name, "--", "sudo kubectl get nodes --no-headers").ok(t)
	if !status.Healthy || strings.Count(listed, " Ready ") != want || strings.Count(listed, "\n") != want-1 {
		t.Fatalf("want %d nodes, all Ready; kcl has %+v, and Kubernetes:\n%s", want, status, listed)
	}
}

func (c *team) colleagueCarriesOn(t *testing.T) {
	run := c.startUntil(t, "replace the one-time host key", "scale", "default", "1", "--yes")
	run.signal(t, syscall.SIGKILL)
	run.wait()
	if err := os.RemoveAll(c.path("state")); err != nil {
		t.Fatal(err)
	}
	server := c.serverID(t, 1)

	c.second.kcl(t, "scale", "default", "1", "--yes").is(t, 3, "demo@", "kcl scale", "kcl unlock shared")
	c.second.create(t).is(t, 3, "kcl unlock shared")
	c.second.kcl(t, "delete", "shared", "--yes").is(t, 3, "kcl unlock shared")
	c.second.kcl(t, "scale", "default", "1", "--dry-run").is(t, 0, "holds the cluster's lock")
	c.second.kcl(t, "unlock", "--yes").is(t, 0, "is not locked")
	c.second.kcl(t, "unlock", "--dry-run").is(t, 0, "Nothing to change")

	c.second.kcl(t, "scale", "default", "1", "--yes").is(t, 0, "updated to version")
	c.second.readyNodes(t, 2)
	if now := c.serverID(t, 1); now != server {
		t.Errorf("the server %s was made again, as %s", server, now)
	}
	c.second.kcl(t, "ssh", "node-1", "--", "sudo test ! -e /var/lib/kcl/state").ok(t)
}

func (c *team) staleStateRefreshes(t *testing.T) {
	c.stale.kcl(t, "ssh", "node-1", "--", "hostname").mustPrint(t, c.server(1))
	c.stale.kcl(t, "import", "first.age").is(t, 0, "is kept")
	c.stale.kcl(t, "list", "-o", "json").is(t, 0, `"nodeCount":2`)
}

func (c *team) lockIsLostAndRegained(t *testing.T) {
	run := c.second.startUntil(t, "create port", "scale", "default", "2", "--yes")
	run.signal(t, syscall.SIGSTOP)
	c.stale.kcl(t, "unlock", "shared", "--yes").is(t, 0)
	run.signal(t, syscall.SIGCONT)
	run.wait().is(t, 1, "lost the cluster's lock")

	run = c.second.startUntil(t, "Plan: scale", "scale", "default", "0", "--yes")
	time.Sleep(3 * time.Second)
	run.signal(t, syscall.SIGKILL)
	run.wait()
	c.stale.kcl(t, "scale", "default", "0", "--yes").is(t, 3, "colleague@")
	c.second.kcl(t, "scale", "default", "0", "--yes").ok(t)
	c.second.readyNodes(t, 1)
}

// removeCreator deletes the user who made the cluster.
func (c *cluster) removeCreator(t *testing.T) {
	auth, where, trusted, err := clouds.Parse(clouds.WithCloudName("sandbox-admin"), clouds.WithLocations(c.path("sandbox/kcl-run/clouds.yaml")))
	if err != nil {
		t.Fatal(err)
	}
	identity := must(openstack.NewIdentityV3(must(config.NewProviderClient(t.Context(), auth, config.WithTLSConfig(trusted))), where))
	creator := must(users.ExtractUsers(must(users.List(identity, users.ListOpts{Name: "demo"}).AllPages(t.Context()))))[0]
	if err := users.Delete(t.Context(), identity, creator.ID).Err; err != nil {
		t.Fatal(err)
	}
	c.seenFrom("creator", "sandbox").kcl(t, "cloud", "check").is(t, 2)
}

func (c *team) worksWithoutTheCreator(t *testing.T) {
	c.removeCreator(t)
	c.secondRunsItAlone(t)
}

func (c *team) secondRunsItAlone(t *testing.T) {
	c.second.kcl(t, "rotate", "credential", "--yes").ok(t)
	c.second.kcl(t, "status").is(t, 0, "colleague")
	// A new node passes verify only if the cloud controller's login works.
	c.second.kcl(t, "scale", "default", "1", "--yes").ok(t)
	c.second.readyNodes(t, 2)
	c.second.kcl(t, "scale", "default", "1", "--dry-run").is(t, 0, "Nothing to change")
	c.second.kcl(t, "delete", "shared", "--yes").is(t, 0, "is deleted")
	before := strings.Fields(c.before)
	for _, word := range strings.Fields(c.kcl(t, "sandbox", "resources").ok(t)) {
		if !slices.Contains(before, word) {
			t.Errorf("the project's inventory has gained %s", word)
		}
	}
}

func TestLongRecover(t *testing.T) {
	scenario[*team]{
		{"only a key of access.sshKeys recovers the state", (*team).recoversWithOwnKey},
		{"an export, an import and a recovery that are killed finish when run again", (*team).killedHandOversFinish},
		{"a host key that the console does not show needs its fingerprint", (*team).recoversByFingerprint},
		{"a boot prints the host key again", (*team).bootAnnouncesTheKey},
		{"states that went different ways are never merged or dropped", (*team).divergedStatesAreKept},
		{"a stale state finds a control plane that has been replaced", (*team).findsReplacedControlPlane},
		{"a stale state whose SSH key was rotated says what to do", (*team).rotatedKeyNeedsRecover},
		{"with the creator gone, rotate, scale and delete work from an empty home", (*team).worksFromAnEmptyHome},
	}.play(t, newTeam(t, startLab(t), ""))
}

func (c *team) recoversWithOwnKey(t *testing.T) {
	c.run(t, "", "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "unlisted").ok(t)
	c.second.kcl(t, "recover", "shared", "--identity", "unlisted").is(t, 3, "accepts none of the keys", "access.sshKeys")
	c.second.kcl(t, "recover", "shared", "--identity", "own", "--dry-run").is(t, 0, "the console log of node-0")
	c.second.kcl(t, "list", "-o", "json").mustPrint(t, "[]")
	c.second.kcl(t, "recover", "shared", "--identity", "own").is(t, 0, "is recovered")
	c.second.kcl(t, "recover", "shared", "--identity", "own", "--dry-run").is(t, 0, "Nothing to change")
	c.second.readyNodes(t, 1)

	c.stale.run(t, "", "ssh-agent", "sh", "-c", "ssh-add -q own && ./kcl recover shared").is(t, 0, "is recovered")
}

func (c *team) killedHandOversFinish(t *testing.T) {
	killed := func(member *cluster, after time.Duration, args ...string) {
		run := member.startUntil(t, "Plan: ", args...)
		time.Sleep(after)
		_ = run.cmd.Process.Kill() // It may have ended.
		run.wait()
	}
	for i, after := range []time.Duration{0, 3 * time.Millisecond, 10 * time.Millisecond} {
		file := fmt.Sprintf("killed-%d.age", i)
		killed(c.cluster, after, "export", file, "-r", "own.pub")
		if _, err := os.Stat(c.path(file)); err != nil {
			c.kcl(t, "export", file, "-r", "own.pub").ok(t)
		}
		for _, args := range [][]string{{"import", file, "-i", "own"}, {"recover", "shared", "-i", "own"}} {
			member := c.seenFrom(fmt.Sprint("killed-", args[0], i), colleagueCloud)
			killed(member, after, args...)
			member.kcl(t, args...).ok(t)
			member.kcl(t, append(args, "--dry-run")...).is(t, 0, "Nothing to change")
			member.kcl(t, "ssh", "node-0", "--", "hostname").mustPrint(t, c.server(0))
		}
	}
}

func (c *team) recoversByFingerprint(t *testing.T) {
	other := strings.Join(strings.Fields(string(must(os.ReadFile(c.path("unlisted.pub")))))[:2], " ")
	c.kcl(t, "ssh", "node-0", "--", "echo kcl-host-key: debian "+other+" | sudo tee /dev/console").ok(t)
	fingerprint := strings.Fields(c.kcl(t, "ssh", "node-0", "--", "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub").ok(t))[1]
	third := c.seenFrom("third", colleagueCloud)
	third.kcl(t, "recover", "shared", "-i", "own").is(t, 3, fingerprint, "the console logs show different keys", "--fingerprint")
	third.kcl(t, "recover", "shared", "-i", "own", "--fingerprint", "SHA256:"+strings.Repeat("A", 43)).is(t, 3, "is not known")
	third.kcl(t, "list", "-o", "json").mustPrint(t, "[]")
	third.kcl(t, "recover", "shared", "-i", "own", "--fingerprint", fingerprint).is(t, 0, "checked against its fingerprint")
}

func (c *team) bootAnnouncesTheKey(t *testing.T) {
	c.openSSH(t)
	c.openKubectl(t)
	c.reboot(t, 0)
	c.seenFrom("fourth", colleagueCloud).kcl(t, "recover", "shared", "-i", "own").is(t, 0, "the console log of node-0")
}

// editAlone changes a state as a run would whose machine was cut off.
func (c *cluster) editAlone(t *testing.T, home, note string) {
	t.Helper()
	file := c.path(c.run(t, "", "find", home, "-path", "*/clusters/*", "-name", "cluster.json").ok(t))
	var record map[string]any
	if err := json.Unmarshal(must(os.ReadFile(file)), &record); err != nil {
		t.Fatal(err)
	}
	record["used"].(map[string]any)[note] = true
	if err := os.WriteFile(file, must(json.Marshal(record)), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (c *team) divergedStatesAreKept(t *testing.T) {
	c.editAlone(t, "state", "by-creator")
	c.editAlone(t, "second", "by-second")
	c.create(t).ok(t)
	c.second.create(t).is(t, 3, "each have changes that the other lacks", "--keep-local")
	c.second.kcl(t, "ssh", "node-0", "--", "true").is(t, 0, "each have changes that the other lacks")

	c.second.kcl(t, "recover", "shared", "--keep-local").is(t, 2, "Pass --yes")
	c.second.kcl(t, "recover", "shared", "--keep-local", "--yes").is(t, 0, "The discarded state is in")
	c.run(t, "", "grep", "-rq", "by-creator", "second/state/archive").ok(t)
	c.second.kcl(t, "ssh", "node-0", "--", "sudo grep -o 'by-[a-z]*\":true' "+stateCopy).mustPrint(t, `by-second":true`)

	c.create(t).is(t, 3, "each have changes that the other lacks")
	c.kcl(t, "recover", "shared", "--yes").is(t, 0, "is recovered")
	c.run(t, "", "grep", "-rq", "by-creator", "state/archive").ok(t)
	c.create(t).is(t, 0, "Nothing to change")
}

func (c *team) findsReplacedControlPlane(t *testing.T) {
	c.kcl(t, "replace", "node-0", "--yes").ok(t)
	c.stale.kcl(t, "ssh", "node-1", "--", "hostname").mustPrint(t, c.server(1))
}

func (c *team) rotatedKeyNeedsRecover(t *testing.T) {
	c.kcl(t, "rotate", "ssh", "--yes").ok(t)
	c.stale.kcl(t, "scale", "default", "1", "--yes").is(t, 3, "is out of date", "kcl recover shared")
	c.stale.kcl(t, "status").is(t, 0, "is out of date", "kcl recover shared")
	c.stale.kcl(t, "recover", "shared", "-i", "own").is(t, 0, "the console log of node-1", "is recovered")
	c.stale.readyNodes(t, 1)
}

func (c *team) worksFromAnEmptyHome(t *testing.T) {
	c.second = c.seenFrom("empty", colleagueCloud)
	c.removeCreator(t)
	c.second.kcl(t, "recover", "shared", "-i", "own").is(t, 0, "is recovered")
	c.secondRunsItAlone(t)
}

// TestLongRecoverASwarmBehindABastion has no floating IP, and its first manager is down.
func TestLongRecoverASwarmBehindABastion(t *testing.T) {
	c := newTeam(t, startLab(t, "--profile", "bastion"), "engine: swarm\ncontrolPlane: {count: 3}\napi: {endpoint: nodes}\n")
	swarmID := c.run(t, "", "sh", "-c", "cat state/clusters/*/swarm.json").ok(t)
	for _, node := range []string{"node-0", "node-1", "node-2"} {
		c.kcl(t, "ssh", node, "--", "sudo test -s "+stateCopy).ok(t)
	}
	if err := servers.Stop(t.Context(), c.compute, c.serverID(t, 0)).Err; err != nil {
		t.Fatal(err)
	}
	eventually(t, 2*time.Minute, func() string {
		return strings.TrimPrefix(must(servers.Get(t.Context(), c.compute, c.serverID(t, 0)).Extract()).Status, "SHUTOFF")
	})
	c.second.kcl(t, "recover", "shared", "-i", "own").is(t, 0, "is recovered")
	c.run(t, "", "sh", "-c", "cat second/state/clusters/*/swarm.json").mustPrint(t, swarmID)
	c.second.kcl(t, "ssh", "node-2", "--", "hostname").mustPrint(t, c.server(2))
	c.recoversThroughANamedBastion(t)
	c.second.kcl(t, "delete", "shared", "--yes").is(t, 0, "is deleted")
}

func (c *team) recoversThroughANamedBastion(t *testing.T) {
	cloudsFile := string(must(os.ReadFile(c.path("sandbox/kcl-run/clouds.yaml"))))
	setting := func(name string) string {
		return regexp.MustCompile(` ` + name + `: (.*)`).FindStringSubmatch(cloudsFile)[1]
	}
	third := c.seenFrom("third", colleagueCloud, "KCL_BASTION_IDENTITY="+setting("identityFile"))
	args := []string{"recover", "shared", "-i", "own", "--user", "debian", "--bastion", "debian@" + setting("host")}
	third.kcl(t, args...).is(t, 3, "its host key is not known")
	c.run(t, "", "mkdir", "-p", "third/.ssh").ok(t)
	c.write(t, "third/.ssh/known_hosts", setting("host")+" "+setting("hostKey")+"\n")
	third.kcl(t, args...).is(t, 0, "is recovered")
}
