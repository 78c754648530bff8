package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	// A unit that systemd has restarted this often is not going to start.
	maxRestarts   = 3
	evidenceLines = 15
	watchEvery    = time.Second
	// unitPath has kcl's programs, which some systems have on no PATH of their own.
	unitPath = bootstrap.BinDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
)

// unit is what systemctl show says of one unit.
type unit map[string]string

func (u unit) name() string { return u["Id"] }

func (u unit) up() bool { return u["ActiveState"] == "active" && u["Job"] == "" }

// starting is true of a unit whose job a further start only joins. During a reload,
// a start makes systemd reload once more, so one who waited that way would wait for ever.
func (u unit) starting() bool {
	return u["Job"] != "" && (u["ActiveState"] == "inactive" || u["ActiveState"] == "activating")
}

// looping is true of a unit that keeps ending as soon as systemd restarts it.
func (u unit) looping() bool {
	restarts, _ := strconv.Atoi(u["NRestarts"])
	return restarts >= maxRestarts && u["ActiveState"] != "active"
}

// down is true of a unit that will not come up without help.
func (u unit) down() bool {
	return u.looping() || (u["ActiveState"] == "inactive" || u["ActiveState"] == "failed") && u["Job"] == ""
}

// failed is also true of a unit that systemd never came to, as when one that it requires is missing.
func (u unit) failed() bool {
	untried := u["InactiveExitTimestampMonotonic"] == "0" && u["ConditionTimestampMonotonic"] == "0"
	return u.looping() || u.down() && (u["ActiveState"] == "failed" || untried)
}

func (c *Client) units(ctx context.Context, names ...string) ([]unit, error) {
	return c.knownUnits.recall(ctx, names, c.unitsNow)
}

func (c *Client) unitsNow(ctx context.Context, names []string) ([]unit, error) {
	out, err := c.Run(ctx, append([]string{"systemctl", "show", "--property=Id,ActiveState,NRestarts,Job,Requires,Result,ExecMainStatus,InactiveExitTimestampMonotonic,ConditionTimestampMonotonic", "--"}, names...)...)
	var exit *ExitError
	if errors.As(err, &exit) {
		// Early in a boot, D-Bus may not answer yet.
		return nil, failure.New(failure.Transient, "ask systemd on %s: %w", c.Name, err)
	}
	var units []unit
	for block := range strings.SplitSeq(strings.TrimSpace(out), "\n\n") {
		u := unit{}
		for line := range strings.Lines(block) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			u[key] = value
		}
		units = append(units, u)
	}
	if err == nil && len(units) != len(names) {
		err = fmt.Errorf("systemd on %s described %d of %d units", c.Name, len(units), len(names))
	}
	return units, err
}

// Running checks that units are active. It starts, once, each that is down. One
// that goes down again fails the step at once, with its journal.
func (c *Client) Running(names ...string) engine.Check { return c.running(names, false) }

// Finished is Running for slow units that require no other. It waits on the node, since
// being asked ten times a second would take from it what it needs to boot.
func (c *Client) Finished(names ...string) engine.Check { return c.running(names, true) }

func (c *Client) running(names []string, onTheNode bool) engine.Check {
	started := map[string]bool{}
	return func(ctx context.Context) (engine.Verdict, error) {
		units, err := c.units(ctx, names...)
		if err != nil {
			return engine.Verdict{}, err
		}
		var start, awaited, queued []string
		for _, u := range units {
			switch {
			case u.down() && started[u.name()]:
				return engine.Verdict{}, c.unitFailed(ctx, u.name()+" does not start", u.name(), strings.Fields(u["Requires"])...)
			case u.down():
				start = append(start, u.name())
			case !u.up():
				if awaited = append(awaited, u.name()); u.starting() {
					queued = append(queued, u.name())
				}
			}
		}
		switch {
		case len(start) > 0:
			return engine.Change("start "+summary(start), func(ctx context.Context) error {
				// reset-failed refuses a unit that systemd has not loaded, which needs no reset.
				_, err := c.script(ctx, fmt.Sprintf("systemctl reset-failed %[1]s 2>/dev/null\nsystemctl start --no-block %[1]s\n", Quote(start...)))
				for _, name := range start {
					started[name] = err == nil
				}
				return err
			}), nil
		case onTheNode && len(queued) > 0:
			return engine.Wait("%s", summary(awaited)).Until(func(ctx context.Context) { c.awaitJobs(ctx, queued) }), nil
		case len(awaited) > 0:
			return engine.Wait("%s", summary(awaited)), nil
		}
		return engine.Done(""), nil
	}
}

// awaitJobs joins the jobs that are starting the units. It pulls in no other unit.
func (c *Client) awaitJobs(ctx context.Context, units []string) {
	// However that ends, the next check tells.
	if _, err := c.Sudo(ctx, append([]string{"timeout", "2", "systemctl", "start", "--job-mode=ignore-requirements", "--"}, units...)...); err != nil {
		c.Log.Debug("ssh", "node", c.Name, "error", err)
	}
}

// StillRunning is Running for the first part of a sequence that then polls something else.
func (c *Client) StillRunning(names ...string) engine.Check {
	return engine.OnceEvery(watchEvery, c.Running(names...))
}

// RunUnit runs a command to its end as a transient unit. Its output is then in
// the journal, and it is not cut short by a lost connection.
func (c *Client) RunUnit(ctx context.Context, name string, args ...string) error {
	_, err := c.Sudo(ctx, append([]string{"systemd-run", "--quiet", "--wait", "--collect", "--setenv=PATH=" + unitPath, "--unit", name, "--"}, args...)...)
	var exit *ExitError
	switch {
	case !errors.As(err, &exit):
		return err
	case strings.Contains(exit.Stderr, "already"):
		return failure.New(failure.Transient, "%s is still running on %s, from an earlier try", name, c.Name)
	}
	exit.Command = name
	return c.unitFailed(ctx, exit.Error(), name)
}

// RunUnitWatching is RunUnit for a command that starts another unit and waits
// for it. If that one fails for good, the command is stopped, and it is blamed.
func (c *Client) RunUnitWatching(ctx context.Context, watched, name string, args ...string) error {
	// Restarts from an earlier try must not count. A unit with none has nothing to reset.
	if _, err := c.script(ctx, Quote("systemctl", "reset-failed", watched)+" || true\n"); err != nil {
		return err
	}
	ended := make(chan error, 1)
	run := failure.Guarded(func() error { return c.RunUnit(ctx, name, args...) })
	go func() { ended <- run() }()
	for {
		select {
		case err := <-ended:
			return err
		case <-time.After(watchEvery):
		}
		// If the node cannot be asked, the command's own end will say why.
		if units, err := c.units(ctx, watched); err == nil && units[0].looping() {
			_, err := c.Sudo(ctx, "systemctl", "stop", name)
			return errors.Join(c.unitFailed(ctx, watched+" does not start", watched), err)
		}
	}
}

func (c *Client) unitFailed(ctx context.Context, cause, name string, required ...string) error {
	units := append(slices.DeleteFunc(required, func(name string) bool { return !strings.HasSuffix(name, ".service") }), name)
	var evidence []string
	// The failure stands whether or not the journal can be read.
	_ = c.Journal(ctx, Query{Units: units, Lines: evidenceLines}, func(e Entry) error {
		evidence = append(evidence, e.Source+": "+e.Message)
		return nil
	})
	return failure.New(failure.Failed, "on %s, %s", c.Name, cause).WithEvidence(evidence).
		WithFix("See `kcl logs %s -u %s`, mend the cause, and run the same command again.", c.Name, name)
}
