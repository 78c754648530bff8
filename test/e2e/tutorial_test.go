//go:build linux && e2e

package e2e

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// tutorialSkips gives the start of each command that the sandbox cannot serve, with the reason. Every other command is run.
func tutorialSkips() map[string]string {
	const (
		noController = "the sandbox lacks the cloud controller's image, so a Service gets no load balancer"
		noDriver     = "the sandbox lacks Cinder CSI's images, so a claim gets no volume"
	)
	return map[string]string{
		"kcl image import https://": "the sandbox cannot reach the publisher, nor boot an uploaded image",
		"kubectl wait service/web":  noController,
		"curl ":                     noController,
		"kubectl wait pod/writer":   noDriver,
		"kubectl exec writer":       noDriver,
	}
}

// tutorialOutputs gives the start of each command whose output the tutorial describes, with a part of that output.
func tutorialOutputs() map[string]string {
	return map[string]string{
		"kcl cloud check":                            "m1.medium",
		"kcl create -f cluster.yaml --yes":           "Cluster tutorial is ready",
		"kubectl get nodes":                          "tutorial-node-1",
		"kubectl exec deployment/web":                "Hello",
		"kcl delete tutorial --delete-volumes --yes": "is deleted",
	}
}

// TestTutorial saves the files of docs/tutorial.md, and runs its commands.
func TestTutorial(t *testing.T) {
	c := newCluster(t, startDemoLab(t), "tutorial", 2, "")
	c.env = append(c.env, "PATH="+c.dir+":"+os.Getenv("PATH"))
	// A reader would also put in the names that their own cloud has.
	page := strings.NewReplacer("OS_CLOUD=openstack", "OS_CLOUD=sandbox", "debian-12-tutorial", "debian-12", "busybox:1.36", c.verifyImage(t)).
		Replace(string(must(os.ReadFile("../../docs/tutorial.md"))))

	skips, outputs, exports := tutorialSkips(), tutorialOutputs(), ""
	for _, command := range c.saveFilesAndListCommands(t, page) {
		if reason := takeByPrefix(skips, command); reason != "" {
			t.Logf("not run, because %s: %s", reason, command)
			continue
		}
		if _, err := os.Stat(c.path("kubectl")); err != nil && strings.HasPrefix(command, "kubectl ") {
			c.openSSH(t)
			c.openKubectl(t)
		}
		t.Log(command)
		c.run(t, "", "sh", "-ec", exports+command).is(t, 0, takeByPrefix(outputs, command))
		if strings.HasPrefix(command, "export ") {
			exports += command + "\n"
		}
	}
	if stale := slices.Concat(slices.Sorted(maps.Keys(skips)), slices.Sorted(maps.Keys(outputs))); len(stale) > 0 {
		t.Errorf("the tutorial has no command that starts with %q", stale)
	}
	c.kcl(t, "sandbox", "resources").mustPrint(t, c.before)
}

// saveFilesAndListCommands saves each YAML block under the name in its first line, and returns the lines of the shell blocks.
func (c *cluster) saveFilesAndListCommands(t *testing.T, page string) (commands []string) {
	t.Helper()
	for _, block := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)\n```$").FindAllStringSubmatch(page, -1) {
		language, text := block[1], block[2]
		first, _, _ := strings.Cut(text, "\n")
		switch name, named := strings.CutPrefix(first, "# "); {
		case language == "sh":
			commands = append(commands, strings.Split(strings.ReplaceAll(text, "\\\n", ""), "\n")...)
		case language == "yaml" && named:
			c.write(t, name, text+"\n")
		case language != "text":
			t.Fatalf("this block is neither commands, output nor a file with a name:\n%s", block[0])
		}
	}
	return commands
}

// takeByPrefix removes the entry with whose key the command starts, and returns its value. It returns "" if there is none.
func takeByPrefix(entries map[string]string, command string) string {
	for prefix, value := range entries {
		if strings.HasPrefix(command, prefix) {
			delete(entries, prefix)
			return value
		}
	}
	return ""
}
