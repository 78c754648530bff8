package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
)

const (
	// A unit that systemd has restarted this often is not going to start.
	maxRestarts   = 3
	evidenceLines = 15
	watchEvery    = time.Second
	// unitPath includes the directory of kcl's binaries, which some operating systems leave out of PATH.
	unitPath = bootstrap.BinDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
)

func (u UnitState) up() bool { return u.ActiveState == "active" && !u.HasJob }

// starting is true of a unit whose job a further start only joins. During a reload,
// a start makes systemd reload once more, so one who waited that way would wait for ever.
func (u UnitState) starting() bool {
	return u.HasJob && (u.ActiveState == "inactive" || u.ActiveState == "activating")
}

// looping is true of a unit that keeps ending as soon as systemd restarts it.
func (u UnitState) looping() bool {
	return u.Restarts >= maxRestarts && u.ActiveState != "active"
}

// down is true of a unit that will not come up without help.
func (u UnitState) down() bool {
	return u.looping() || (u.ActiveState == "inactive" || u.ActiveState == "failed") && !u.HasJob
}

// failed is also true of a unit that systemd never came to, as when one that it requires is missing.
func (u UnitState) failed() bool {
	return u.looping() || u.down() && (u.ActiveState == "failed" || u.NeverStarted)
}

// Units observes and controls a node's systemd units.
type Units struct {
	node *Client
	// cache is nil unless the client prefetches.
	cache *memo[UnitState]
}

func (us Units) states(ctx context.Context, names ...string) ([]UnitState, error) {
	return us.cache.recall(ctx, names, us.node.host.UnitStates)
}

// Running checks that units are active. It starts, once, each that is down. One
// that goes down again fails the step at once, with its journal.
func (us Units) Running(names ...string) engine.Check { return us.running(names, false) }

// Finished is Running for slow units that require no other. It waits on the node, since
// being asked ten times a second would take from it what it needs to boot.
func (us Units) Finished(names ...string) engine.Check { return us.running(names, true) }

func (us Units) running(names []string, onTheNode bool) engine.Check {
	started, progress := map[string]bool{}, &setupProgress{}
	return func(ctx context.Context) (engine.Verdict, error) {
		units, err := us.states(ctx, names...)
		if err != nil {
			return engine.Verdict{}, err
		}
		var (
			start, queued []string
			awaited       []UnitState
		)
		for _, u := range units {
			switch {
			case u.down() && started[u.Name]:
				return engine.Verdict{}, us.failure(ctx, u.Name+" does not start", u.Name, slices.Clone(u.Requires)...)
			case u.down():
				start = append(start, u.Name)
			case !u.up():
				if awaited = append(awaited, u); u.starting() {
					queued = append(queued, u.Name)
				}
			}
		}
		switch {
		case len(start) > 0:
			return engine.Change("start "+summary(start), func(ctx context.Context) error {
				// reset-failed refuses a unit that systemd has not loaded, which needs no reset.
				_, err := us.node.script(ctx, fmt.Sprintf("systemctl reset-failed %[1]s 2>/dev/null\nsystemctl start --no-block %[1]s\n", Quote(start...)))
				for _, name := range start {
					started[name] = err == nil
				}
				return err
			}), nil
		case onTheNode && len(queued) > 0:
			return progress.wait(awaited).Until(func(ctx context.Context) { us.awaitJobs(ctx, queued, progress) }), nil
		case len(awaited) > 0:
			return engine.Wait("%s", setupWorkOf(awaited).reason()), nil
		}
		return engine.Done(""), nil
	}
}

// awaitJobs joins the jobs that are starting the units. It pulls in no other unit.
// Only if the jobs outlast the wait does the same command measure the downloads, so a node that is done loses no time.
func (us Units) awaitJobs(ctx context.Context, units []string, progress *setupProgress) {
	join := "timeout 2 systemctl start --job-mode=ignore-requirements -- " + Quote(units...) + " && exit\n"
	// However that ends, the next check tells.
	output, err := us.node.script(ctx, join+install.DownloadSizesScript())
	if err != nil {
		us.node.Log.Debug("ssh", "node", us.node.Name, "error", err)
	}
	progress.record(install.ParseDownloadSizes(output), time.Now())
}

// StillRunning is Running for the first part of a sequence that then polls something else.
func (us Units) StillRunning(names ...string) engine.Check {
	return engine.OnceEvery(watchEvery, us.Running(names...))
}

// Run runs a command to its end as a transient unit. Its output is then in
// the journal, and it is not cut short by a lost connection.
func (us Units) Run(ctx context.Context, name string, args ...string) error {
	_, err := us.node.Sudo(ctx, append([]string{"systemd-run", "--quiet", "--wait", "--collect", "--setenv=PATH=" + unitPath, "--unit", name, "--"}, args...)...)
	var exit *ExitError
	switch {
	case !errors.As(err, &exit):
		return err
	case strings.Contains(exit.Stderr, "already"):
		return failure.New(failure.Transient, "%s is still running on %s, from an earlier try", name, us.node.Name)
	}
	exit.Command = name
	return us.failure(ctx, exit.Error(), name)
}

// RunWatching is Run for a command that starts another unit and waits
// for it. If that one fails for good, the command is stopped, and it is blamed.
func (us Units) RunWatching(ctx context.Context, watched, name string, args ...string) error {
	// Restarts from an earlier try must not count. A unit with none has nothing to reset.
	if _, err := us.node.script(ctx, Quote("systemctl", "reset-failed", watched)+" || true\n"); err != nil {
		return err
	}
	ended := make(chan error, 1)
	run := failure.Guarded(func() error { return us.Run(ctx, name, args...) })
	go func() { ended <- run() }()
	for {
		select {
		case err := <-ended:
			return err
		case <-time.After(watchEvery):
		}
		// If the node cannot be asked, the command's own end will say why.
		if units, err := us.states(ctx, watched); err == nil && units[0].looping() {
			_, err := us.node.Sudo(ctx, "systemctl", "stop", name)
			return errors.Join(us.failure(ctx, watched+" does not start", watched), err)
		}
	}
}

func (us Units) failure(ctx context.Context, cause, name string, required ...string) error {
	units := append(slices.DeleteFunc(required, func(name string) bool { return !strings.HasSuffix(name, ".service") }), name)
	var evidence []string
	// The failure stands whether or not the journal can be read.
	_ = us.node.Journal.Read(ctx, Query{Units: units, Lines: evidenceLines}, func(e Entry) error {
		evidence = append(evidence, e.Source+": "+e.Message)
		return nil
	})
	return failure.New(failure.Failed, "on %s, %s", us.node.Name, cause).WithEvidence(evidence).
		WithFix("See `kcl logs %s -u %s`, fix the cause, and run the same command again.", us.node.Name, name)
}

// Rerun runs a one-shot unit to its end.
func (us Units) Rerun(ctx context.Context, name string) error {
	_, err := us.node.script(ctx, "systemctl daemon-reload\n"+Quote("systemctl", "restart", "--", name)+"\n")
	if exited(err) {
		return us.failure(ctx, name+" failed", name)
	}
	return err
}

// Reload reloads a one-shot unit, and waits for that to end. Unlike a restart, it leaves the units that require this one running.
func (us Units) Reload(ctx context.Context, name string) error {
	_, err := us.node.Sudo(ctx, "systemctl", "reload", "--", name)
	if exited(err) {
		return us.failure(ctx, name+" failed", name)
	}
	return err
}

// Active is the read-only Running: it fails for the first of the units that is
// not up, with its journal and that of the services that it requires.
func (us Units) Active(ctx context.Context, names ...string) error {
	units, err := us.states(ctx, names...)
	if err != nil {
		return err
	}
	for _, u := range units {
		if u.up() {
			continue
		}
		required := slices.DeleteFunc(slices.Clone(u.Requires), func(name string) bool { return !strings.HasSuffix(name, ".service") })
		return failure.New(failure.Failed, "on %s, %s is not running (%s)", us.node.Name, u.Name, u.ActiveState).
			WithEvidence(us.node.Journal.LastLines(ctx, append(required, u.Name)...)).
			WithFix("See `kcl logs %s -u %s` and fix the cause. `kcl repair` then starts the unit again, or `kcl create` if that has not finished.", us.node.Name, u.Name)
	}
	return nil
}

// Up returns those of the units that run.
func (us Units) Up(ctx context.Context, names ...string) (up []string, err error) {
	units, err := us.states(ctx, names...)
	for _, u := range units {
		if u.up() {
			up = append(up, u.Name)
		}
	}
	return up, err
}

// Restart restarts units, also those that have failed or are stopped. It does not wait for them.
func (us Units) Restart(ctx context.Context, names ...string) error {
	// reset-failed refuses a unit that systemd has not loaded, which needs no reset.
	_, err := us.node.script(ctx, fmt.Sprintf("systemctl daemon-reload\nsystemctl reset-failed %[1]s 2>/dev/null\nsystemctl restart --no-block %[1]s\n", Quote(names...)))
	return err
}

// StayUp is Running for units that have just been restarted. One that cannot read its
// configuration is active for a moment too, so they must be seen running for a while.
func (us Units) StayUp(names ...string) engine.Check {
	const steady = 3 * time.Second
	running := us.Running(names...)
	var since time.Time
	return func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := running(ctx)
		switch {
		case err != nil || !verdict.IsDone():
			since = time.Time{}
			return verdict, err
		case since.IsZero():
			since = time.Now()
		}
		if time.Since(since) < steady {
			return engine.Wait("%s to keep running", summary(names)), nil
		}
		return verdict, nil
	}
}
