package node

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	// commandDir holds a command's text until it has succeeded. sync.sh knows it too.
	commandDir  = "/opt/kcl/commands"
	outputLines = 30
)

// Task is a user's command, which a server runs until it has succeeded once.
type Task struct {
	// ID stays the same for as long as the command does.
	ID      string
	Field   string
	Text    string
	Timeout time.Duration
	Env     map[string]string
}

func (t Task) unit() string { return "kcl-command-" + t.ID + ".service" }

func (t Task) donePath() string { return bootstrap.DoneDir + "/command-" + t.ID }

// args make it a unit of its own, which outlives a lost connection and notes its own success.
func (t Task) args(script string) []string {
	args := []string{"systemd-run", "--quiet", "--no-block", "--unit", t.unit(), "--description", t.Field, "--setenv=PATH=" + unitPath, "--setenv=HOME=/root"}
	// After an upgrade of a library, Ubuntu would restart the very unit that ran apt.
	args = append(args, "--setenv=NEEDRESTART_SUSPEND=1")
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		args = append(args, "--setenv="+name+"="+t.Env[name])
	}
	for _, property := range []string{
		// What it leaves running in the background lives on.
		"Type=oneshot", "RemainAfterExit=yes",
		fmt.Sprintf("TimeoutStartSec=%dms", t.Timeout.Milliseconds()), "TimeoutStopSec=10",
		"Wants=network-online.target kcl-prepare.service", "After=network-online.target kcl-prepare.service cloud-config.service",
		"EnvironmentFile=-/etc/kcl/proxy.env", "WorkingDirectory=/root", "SyslogIdentifier=" + t.Field,
		"ExecStartPost=/bin/touch " + t.donePath(), "ExecStartPost=/bin/sync " + t.donePath(), "ExecStartPost=/bin/rm -f " + script,
	} {
		args = append(args, "--property", property)
	}
	if strings.HasPrefix(t.Text, "#!") {
		// SELinux lets systemd run env, but not any file.
		return append(args, "--", "/usr/bin/env", script)
	}
	return append(args, "--", "/bin/sh", "-e", script)
}

// Succeeded checks that the task has run to a good end on this server, and runs it if not.
func (cu Custom) Succeeded(t Task) engine.Check {
	tried, began := false, ""
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		// The unit is asked first, so that one that ends in between is not taken for failed.
		found, err := cu.node.Units.states(ctx, t.unit())
		if err != nil {
			return engine.Verdict{}, err
		}
		if state := found[0]; !state.up() && !state.down() {
			tried = true
			return engine.Wait("%s to end", t.Field), nil
		}
		if done, err := cu.node.Files.Has(ctx, t.donePath()); err != nil || done {
			return engine.Done(""), err
		}
		if tried {
			return engine.Verdict{}, cu.taskFailed(ctx, t, found[0], began)
		}
		return engine.Change("run "+t.Field, func(ctx context.Context) error {
			script := bootstrap.File{Path: commandDir + "/" + t.ID, Mode: 0o700, Content: t.Text}
			out, err := cu.node.script(ctx, braced("end_commands\n"+put(script)+Quote("mkdir", "-p", bootstrap.DoneDir)+"\ndate +@%s\n"+Quote(t.args(script.Path)...)+"\n"))
			if tried = err == nil; tried {
				began = strings.TrimSpace(out[max(strings.LastIndex(out, "@"), 0):])
			}
			return err
		}), nil
	})
}

// taskFailed shows the output since the node's time began, if that is known.
func (cu Custom) taskFailed(ctx context.Context, t Task, state UnitState, began string) error {
	how, fix := "was stopped before it finished, for example by a reboot", "Fix it in the cluster file"
	switch state.Result {
	case "exit-code":
		how = "exited with status " + state.ExitStatus
	case "signal", "core-dump", "oom-kill":
		how = "was killed by signal " + state.ExitStatus
	case "timeout":
		how, fix = fmt.Sprintf("did not finish within %s", t.Timeout), "Fix it, or give it a longer timeout,"
	}
	// The failure stands whether or not the journal can be read.
	_, _ = cu.node.Sudo(ctx, "journalctl", "--sync")
	var output []string
	// A busy journald files a short command's lines under no unit, or before systemd's line about its start.
	_ = cu.node.Journal.Read(ctx, Query{Source: t.Field, Since: began, Lines: outputLines}, func(e Entry) error {
		output = append(output, e.Message)
		return nil
	})
	return failure.New(failure.Failed, "on %s, %s %s", cu.node.Name, t.Field, how).WithEvidence(output).
		WithFix("%s and run the same command again. All of its output is in `kcl logs %s -u %s`.", fix, cu.node.Name, t.unit())
}
