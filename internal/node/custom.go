package node

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// Custom applies the units, commands and files that the user adds in the cluster file.
type Custom struct{ node *Client }

// UserUnit is a unit that the cluster file speaks of.
type UserUnit struct {
	Name, Field     string
	Enable, Disable bool
	// Rewritten is set if the file gives it content or drop-ins.
	Rewritten bool
}

// restartable is false where a restart is not possible, or would bring the OS down.
func restartable(name string) bool {
	return slices.Contains([]string{".service", ".timer", ".path"}, path.Ext(name)) &&
		!strings.Contains(name, "@.") && !strings.HasPrefix(name, "dbus") && !strings.HasPrefix(name, "cloud-")
}

// Activate brings users' units to the state that they ask for. It does not wait
// for them, since one may come after the kubelet.
func (cu Custom) Activate(ctx context.Context, units []UserUnit) error {
	if _, err := cu.node.script(ctx, syncScript+"end_commands\nsystemctl daemon-reload\n"); err != nil {
		return err
	}
	var start []string
	for _, u := range units {
		script := ""
		if u.Disable {
			script = Quote("turn_off", u.Name) + "\n"
		} else if u.Enable {
			script, start = Quote("turn_on", u.Name)+"\n", append(start, u.Name)
		}
		if u.Rewritten && restartable(u.Name) {
			script += Quote("restart", u.Name) + "\n"
		}
		if _, err := cu.node.script(ctx, syncScript+script); exited(err) {
			return failure.New(failure.Failed, "on %s, systemd refused %s (%s)", cu.node.Name, u.Field, u.Name).WithEvidence(stderrOf(err)).
				WithFix("Fix it, or install it with a command in preBootstrap, and run the same command again.")
		} else if err != nil {
			return err
		}
	}
	if len(start) == 0 {
		return nil
	}
	_, err := cu.node.script(ctx, syncScript+Quote(append([]string{"start_together"}, start...)...)+"\n")
	return err
}

// Settled checks that a user's unit runs, or has ended well. One that has failed is given one more try.
func (cu Custom) Settled(u UserUnit) engine.Check {
	retried := false
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		found, err := cu.node.Units.states(ctx, u.Name)
		if err != nil {
			return engine.Verdict{}, err
		}
		state := found[0]
		switch failed := state.failed(); {
		case failed && retried:
			return engine.Verdict{}, cu.node.Units.failure(ctx, fmt.Sprintf("%s (%s) has failed", u.Field, u.Name), u.Name)
		case failed:
			return engine.Change(fmt.Sprintf("start %s (%s) again", u.Field, u.Name), func(ctx context.Context) error {
				_, err := cu.node.script(ctx, syncScript+Quote("retry", u.Name)+"\n")
				retried = err == nil
				return err
			}), nil
		case !state.up() && !state.down():
			return engine.Wait("%s (%s) to start", u.Field, u.Name), nil
		}
		return engine.Done(""), nil
	})
}

// Withdraw checks that files which kcl once sent are gone. One that has another
// content by now is someone else's, and stays.
func (cu Custom) Withdraw(files []bootstrap.File) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		if len(files) == 0 {
			return engine.Done(""), nil
		}
		found, err := cu.node.Files.stat(ctx, pathsOf(files))
		if err != nil {
			return engine.Verdict{}, err
		}
		var names []string
		var script, restarts string
		for i, f := range files {
			if found[i].SHA256 != f.Hash() {
				continue
			}
			switch unit, dropIn := f.UnitName(); {
			case dropIn && restartable(unit):
				restarts += Quote("restart", unit) + "\n"
			case !dropIn && unit != "":
				script += Quote("turn_off", unit) + " || true\n" + Quote("systemctl", "reset-failed", "--", unit) + " 2>/dev/null || true\n"
			}
			names, script = append(names, f.Path), script+Quote("rm", "-f", f.Path, sentMarker(f).Path)+"\n"
			if path.Base(f.Path) == "hosts.toml" {
				// containerd would take the registry's empty directory for its settings, in place of the default ones.
				script += Quote("rmdir", "--ignore-fail-on-non-empty", path.Dir(f.Path)) + "\n"
			}
		}
		if len(names) == 0 {
			return engine.Done(""), nil
		}
		return engine.Change("remove "+summary(names), func(ctx context.Context) error {
			_, err := cu.node.script(ctx, syncScript+script+"systemctl daemon-reload\n"+restarts)
			return err
		}), nil
	})
}
