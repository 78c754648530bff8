package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func visit(cmd *cobra.Command, each func(*cobra.Command)) {
	for _, inner := range cmd.Commands() {
		if inner.IsAvailableCommand() {
			each(inner)
			visit(inner, each)
		}
	}
}

func TestAMistakenCommandLineGetsASentenceAndTheRightCommand(t *testing.T) {
	env := map[string]string{"KCL_HOME": t.TempDir()}
	for line, want := range map[string]string{
		"apply lab.yaml":             "Run `kcl apply -f lab.yaml`.",
		"create lab":                 "the cluster's name is in the cluster file",
		"delete":                     "For example: `kcl delete demo`.",
		"backup":                     "`kcl backup` needs FILE",
		"scale 3":                    "`kcl scale` needs POOL and COUNT",
		"upgrade":                    "needs a value for --version, --image or --flavor",
		"stauts":                     `Did you mean "status"?`,
		"status --wacth":             "Did you mean --watch?",
		"status --watch --all":       "--watch and --all cannot be used together",
		"status --timeout 5":         "a duration with its unit",
		"logs node-0 --lines":        "--lines needs a whole number",
		"mirror sync":                "Choose from: fetch, list, push.",
		"kubeconfig --oidc --ttl 1h": "--oidc and --ttl cannot be used together",
	} {
		run(env, strings.Fields(line)...).is(t, 2, want, "Error code: usage")
	}
	run(env, "status", "absent", "-o", "json").is(t, 2, `"code":"no-such-cluster"`)
}

func TestNoCommandAnswersWithTheParsersOwnText(t *testing.T) {
	env, parsers := map[string]string{"KCL_HOME": t.TempDir()}, regexp.MustCompile(`arg\(s\)|unknown (command|flag)|required flag|flags in the group`)
	visit(Commands(), func(cmd *cobra.Command) {
		path := strings.Fields(cmd.CommandPath())[1:]
		lines := [][]string{append(path, "--no-such-flag")}
		for _, args := range [][]string{nil, {"a", "b", "c"}} {
			if cmd.ValidateArgs(args) != nil {
				lines = append(lines, append(path[:len(path):len(path)], args...))
			}
		}
		for _, line := range lines {
			if r := run(env, line...); r.exit != 2 || parsers.MatchString(r.stderr) || !strings.Contains(r.stderr, "`kcl ") {
				t.Errorf("%q: %s", line, r)
			}
		}
	})
}

func TestEveryCommandHasAnExampleAndAGroup(t *testing.T) {
	visit(Commands(), func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("`%s` has no example", cmd.CommandPath())
		}
		if !cmd.Parent().HasParent() && cmd.GroupID == "" && cmd.Name() != "version" {
			t.Errorf("`%s` is in no group", cmd.CommandPath())
		}
	})
	help := run(nil, "--help").is(t, 0, "Find and fix faults:")
	if first := regexp.MustCompile(`(?m)^  kcl \w+`).FindString(help.stdout); first != "  kcl create" {
		t.Errorf("the help starts with %q", first)
	}
	run(nil, "--version").is(t, 0, run(nil, "version").stdout)
}

func TestExplainDescribesAKey(t *testing.T) {
	run(nil, "explain", "workers.count").is(t, 0, "workers.count", "Default:    2", "kcl apply:")
	run(nil, "explain", "network").is(t, 0, "dns")
	run(nil, "explain", "workers.cuont").is(t, 2, "workers.count")
}
