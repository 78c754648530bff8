//go:build linux && e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/testkit/ptytest"
)

// TestTerminal uses kcl as a person does, in a pseudo-terminal. Its cluster has every default, so it also serves their checks.
func TestTerminal(t *testing.T) {
	scenario[*cluster]{
		{"the wizard's defaults give a Ready cluster, with journals on screen", (*cluster).wizardToReady},
		{"the cluster is secure by default", (*cluster).hasTheSecureDefaults},
		{"the dashboard shows the cluster and its journals", (*cluster).dashboardShowsTheCluster},
		{"logs leaves out kcl's own activity, and reads static pods", (*cluster).logsAreOfTheCluster},
		{"the dashboard reboots a node, after a plan and a question", (*cluster).dashboardRebootsANode},
		{"ssh gives a shell with the terminal's size", (*cluster).shellHasATerminal},
		{"logs ends quietly on a closed pipe", (*cluster).closedPipeIsQuiet},
		{"the dashboard sees a server stop", (*cluster).dashboardSeesAStop},
		{"delete asks, and shows its progress", (*cluster).deleteOnATerminal},
	}.play(t, newCluster(t, startLab(t), "demo", 3, ""))
}

func (l *lab) onTerminal(t *testing.T, width, height int, args ...string) *ptytest.Terminal {
	t.Helper()
	return ptytest.Start(t, l.command(t.Context(), l.path("kcl"), args...), ptytest.Options{Width: width, Height: height})
}

func awaitMatch(terminal *ptytest.Terminal, limit time.Duration, pattern string) {
	terminal.AwaitThat(limit, pattern, regexp.MustCompile(pattern).MatchString)
}

// picturesVariable names the directory in which `make picture` wants the screens.
const picturesVariable = "KCL_TEST_PICTURES"

func savePicture(t *testing.T, terminal *ptytest.Terminal, name string) {
	t.Helper()
	if dir := os.Getenv(picturesVariable); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(terminal.SVG()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func (c *cluster) wizardToReady(t *testing.T) {
	terminal := c.onTerminal(t, 80, 24, "create")
	for _, question := range []string{
		"Which cloud?", "cluster's name?", "Which engine?", "Which image?", "Which flavor?", "control-plane nodes?", "How many workers?",
		"Which external network?", "Who may reach", "Change anything else?", "Create cluster demo?",
	} {
		terminal.Await(time.Minute, question)
		terminal.Type("\r")
	}
	awaitMatch(terminal, 2*time.Minute, `node-\d console +\S`)
	terminal.Resize(156, 34)
	terminal.Type("uflanneld\r")
	awaitMatch(terminal, 3*time.Minute, `node-\d flanneld +Wrote subnet file`)
	savePicture(t, terminal, "live.svg")
	terminal.Type("u\x15kubeadm\r")
	awaitMatch(terminal, 3*time.Minute, `node-0 kubeadm +\[certs\]`)
	if exit := terminal.Wait(commandTimeout); exit != 0 {
		t.Fatalf("exit %d:\n%s", exit, terminal.Screen())
	}
	terminal.Await(time.Minute, "✓ verify", "Cluster demo is ready.")
	c.kcl(t, "create", "-f", "demo.yaml", "--dry-run").is(t, 0, "Nothing to change")
	c.openSSH(t)
	c.openKubectl(t)
	c.nodesAreReadyWithTheirServersIDs(t)
}

func (c *cluster) dashboardShowsTheCluster(t *testing.T) {
	subnet := strings.Replace(c.ssh(t, 2, `. /run/flannel/subnet.env; echo "$FLANNEL_SUBNET"`).ok(t), ".1/", ".0/", 1)
	terminal := c.onTerminal(t, 80, 24, "dashboard")
	terminal.Await(time.Minute, "✓ healthy", "3 of 3 Ready", "health checks pass")
	// The control-plane node runs at least its three static pods.
	awaitMatch(terminal, time.Minute, `node-0 +✓ Ready .*\d%.*\d%.*\d% +([3-9]|\d\d) `)
	for _, tab := range [][]string{
		{"2jj", subnet}, {"3", "Unhealthy pods", "Warning events"}, {"4", "✓ leader", "-checkpoint"}, {"5", "vCPUs", "demo-node-2"},
		{"6", "apiserver", "kubelet", "364 days"}, {"7", "demo@", "create", "✓ done"},
	} {
		terminal.Type(tab[0])
		terminal.Await(time.Minute, tab[1:]...)
	}

	terminal.Type("8/planted\r")
	c.ssh(t, 1, `printf 'planted \033]0;title\007 \033[2J 集群\n' | systemd-cat -t test`).ok(t)
	terminal.Await(time.Minute, `planted \x1b]0;title\a \x1b[2J 集群`)
	if strings.Contains(terminal.Raw(), "\x1b]0;title") {
		t.Error("a journal's escape sequence reached the terminal")
	}
	terminal.Type("q")
	if exit := terminal.Wait(time.Minute); exit != 0 {
		t.Errorf("exit %d", exit)
	}
}

func (c *cluster) logsAreOfTheCluster(t *testing.T) {
	for range 3 {
		c.kcl(t, "status").ok(t)
	}
	// This pattern is wider than kcl's filter.
	own := regexp.MustCompile(`(?im)^.*(sshd|sudo|logind|pam|\bsession|user@|user-\d+|user slice|user manager|rejected connection).*$`)
	for flag, mostly := range map[string]bool{"--verbose=false": false, "--verbose": true} {
		text := c.kcl(t, "logs", "node-0", flag).ok(t)
		matched, all := own.FindAllString(text, -1), strings.Count(text, "\n")+1
		if t.Logf("%s: %d of %d lines", flag, len(matched), all); all < 200 || (10*len(matched) > all) != mostly {
			t.Errorf("with %s, these of %d lines are about logins:\n%s", flag, all, strings.Join(matched, "\n"))
		}
	}
	c.kcl(t, "logs", "node-0", "-u", "kube-scheduler").is(t, 0, "node-0 kube-scheduler: ", "acquired lease")
	c.kcl(t, "logs", "node-1", "-u", "kublet").is(t, 2, `Did you mean "kubelet"?`)
}

func (c *cluster) dashboardRebootsANode(t *testing.T) {
	const started = "systemctl show -p InvocationID systemd-journald"
	before := c.ssh(t, 2, started).ok(t)
	terminal := c.onTerminal(t, 140, 34, "dashboard")
	terminal.Await(time.Minute, "3 of 3 Ready")
	terminal.Type("jjr")
	terminal.Await(time.Minute, "$ kcl reboot node-2", "Plan: reboot", "[y/N]")
	terminal.Type("n\r")
	terminal.Await(time.Minute, "not confirmed", "Press Enter")
	if c.ssh(t, 2, started).ok(t) != before {
		t.Fatal("the node was rebooted without a confirmation")
	}
	terminal.Type("\r")
	terminal.Await(time.Minute, "▸ node-2")
	terminal.Type("r")
	awaitMatch(terminal, time.Minute, `\[y/N\]\s*$`)
	terminal.Type("y\r")
	awaitMatch(terminal, commandTimeout, `(?s)reboot is done.*Press Enter`)
	if c.ssh(t, 2, started).ok(t) == before {
		t.Error("the node was not rebooted")
	}
	terminal.Type("\r")
	terminal.Await(time.Minute, "[1 Overview]")
	terminal.Type("7")
	awaitMatch(terminal, time.Minute, `reboot +✓ done .*node-2`)
	terminal.Type("1")
	if os.Getenv(picturesVariable) != "" {
		// The graphs need time to fill.
		time.Sleep(100 * time.Second)
	}
	terminal.Await(time.Minute, "✓ healthy", "3 of 3 Ready")
	savePicture(t, terminal, "dashboard.svg")
	terminal.Type("q")
	if exit := terminal.Wait(time.Minute); exit != 0 {
		t.Errorf("exit %d", exit)
	}
}

func (c *cluster) shellHasATerminal(t *testing.T) {
	terminal := c.onTerminal(t, 100, 30, "ssh", "node-1")
	terminal.Await(time.Minute, "debian@demo-node-1")
	terminal.Type("stty size; until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; exit 5\r")
	terminal.Await(time.Minute, "30 100")
	terminal.Resize(120, 40)
	if exit := terminal.Wait(time.Minute); exit != 5 {
		t.Errorf("exit %d", exit)
	}
}

func (c *cluster) closedPipeIsQuiet(t *testing.T) {
	r := c.run(t, "", "sh", "-c", "./kcl logs --all -f -n -1 -o json | head -n 1")
	if r.is(t, 0, `"cursor":`); r.stderr != "" {
		t.Errorf("not quiet: %s", r)
	}
}

func (c *cluster) dashboardSeesAStop(t *testing.T) {
	terminal := c.onTerminal(t, 200, 60, "status", "--watch")
	terminal.Await(time.Minute, "✓ healthy")
	if err := servers.Stop(t.Context(), c.compute, c.serverID(t, 2)).Err; err != nil {
		t.Fatal(err)
	}
	terminal.Await(time.Minute, "✗ not healthy", "✗ SHUTOFF")
	terminal.Type("\x03")
	terminal.Wait(time.Minute)
}

func (c *cluster) deleteOnATerminal(t *testing.T) {
	terminal := c.onTerminal(t, 100, 40, "delete", "demo")
	terminal.Await(time.Minute, "To delete cluster demo, type its name:")
	terminal.Type("demo\r")
	terminal.Await(time.Minute, "✓ network", "Cluster demo is deleted.")
	terminal.Wait(time.Minute)
	c.kcl(t, "sandbox", "resources").mustPrint(t, c.before)
}
