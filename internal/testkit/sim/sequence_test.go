package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/spec"
)

// commandsPerSequence does not count the create, the delete, and the commands that resume or recover.
const commandsPerSequence = 2

// history is what has happened in a sequence.
type history struct {
	mu    sync.Mutex
	lines []string
	// failed is set by the first violation. What follows from that is not recorded.
	failed bool
}

func (h *history) note(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.failed {
		h.lines = append(h.lines, fmt.Sprintf(format, args...))
	}
}

func (h *history) violation(format string, args ...any) {
	h.note("VIOLATION: "+format, args...)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failed = true
}

func (h *history) hasFailed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failed
}

func (h *history) must(err error) {
	if err != nil {
		h.violation("%v", err)
	}
}

// sequence is the life of one cluster.
type sequence struct {
	*history
	site *site
	// surges chooses each command's --max-surge, and random everything else.
	random, surges  *rand.Rand
	file            clusterFile
	resourcesBefore []api.Resource
	// verbose adds each change that kcl makes to the history.
	verbose bool
	// lastRunTook is the simulated time of the last command.
	lastRunTook time.Duration

	// These say why the cluster may not be at rest. A command may then be refused, or fail.
	nodeIsDown, hasDrift bool
	unfinished           []command
}

func (q *sequence) atRest() bool { return !q.nodeIsDown && !q.hasDrift && len(q.unfinished) == 0 }

// play creates a cluster, takes the steps, recovers from them, and deletes the cluster.
func (q *sequence) play(file clusterFile, steps ...func()) {
	q.file, q.resourcesBefore = file, q.site.cloud.Resources()
	for _, stage := range slices.Concat([]func(){q.create}, steps, []func(){q.recover, q.checkDryRun, q.delete}) {
		if stage(); q.hasFailed() {
			return
		}
	}
}

func (q *sequence) chance(percent int) bool { return q.random.IntN(100) < percent }

func (q *sequence) create() {
	if q.finish(createCommand(q.file), q.chance(15)); q.hasFailed() {
		return
	}
	q.site.change(func() { q.site.world.Deploy(3) })
	q.checkAgreement()
}

// step is one random command, after a random mishap or none.
func (q *sequence) step() {
	switch mishap := q.random.IntN(100); {
	case mishap < 25 && !q.nodeIsDown:
		q.failNode()
	case mishap < 40:
		q.drift()
	case mishap < 48 && q.atRest() && !q.file.swarm:
		q.restoreAfterDisaster()
		return
	}
	c := randomCommand(q.random, q.file, q.nodeNames())
	c.maxSurge = pick(q.surges, "", "0", "2", "100%")
	if c.maxUnavailable = pick(q.random, 1, 1, 2); strings.HasPrefix(c.line, "restore") {
		q.snapshotByTimer()
	}
	if q.atRest() && q.chance(60) {
		q.finish(c, q.chance(50))
		q.checkAgreement()
		return
	}
	mayFail, at := !q.atRest(), map[int]func(*process){}
	if q.chance(70) {
		at[1+q.random.IntN(c.size)] = (*process).kill
	}
	if name := pick(q.random, q.nodeNames()...); !q.nodeIsDown && q.chance(30) {
		at[1+q.random.IntN(c.size/2)] = func(*process) { q.failWorkerSoon(name) }
	}
	switch killed, err := q.run(c, at); {
	case killed, err != nil && (mayFail || q.nodeIsDown):
		q.unfinished = append(q.unfinished, c)
	case err != nil:
		q.violation("the command failed on a healthy cluster")
	case q.atRest():
		q.checkAgreement()
	}
}

func (q *sequence) restoreAfterDisaster() {
	// The snapshot must be newer than the workload, for the restore to bring that back.
	q.snapshotByTimer()
	q.loseControlPlane()
	allLost := len(q.nodeNames()) == 0
	if q.finish(restoreCommand(), q.chance(40)); allLost && !q.hasFailed() {
		// Only the user's machine had a snapshot, which may be older than the workload.
		q.site.change(func() { q.site.world.Deploy(3) })
	}
	q.checkAgreement()
}

// finish runs a command that must succeed. With kill, it is killed at a random change first.
func (q *sequence) finish(c command, kill bool) {
	at := map[int]func(*process){}
	if kill {
		at[1+q.random.IntN(c.size)] = (*process).kill
	}
	killed, err := q.run(c, at)
	if killed {
		_, err = q.run(c, nil)
	}
	if err != nil {
		q.violation("the command had to succeed")
	}
}

// recover does what kcl's messages tell a user to do: finish a restore, repair, and run the unfinished commands again.
func (q *sequence) recover() {
	if q.atRest() {
		return
	}
	var commands []command
	if q.nodeIsDown {
		q.deleteBrokenNewServers()
		commands = append(commands, repairCommand())
	}
	for _, c := range q.unfinished {
		if strings.HasPrefix(c.line, "restore") {
			q.deleteBrokenControlPlane()
			commands = slices.Insert(commands, 0, c)
		} else if !c.finishedByApply {
			commands = append(commands, c)
		}
	}
	// One command may have to wait for a later one, so those that fail get a second turn.
	commands = slices.DeleteFunc(append(commands, command{}), func(c command) bool {
		if len(c.nodes) > 0 && !slices.Contains(q.nodeNames(), c.nodes[0]) {
			return true // Another command has replaced that node.
		}
		_, err := q.run(q.orApply(c), nil)
		return err == nil
	})
	for _, c := range commands {
		q.finish(q.orApply(c), false)
	}
	q.checkAgreement()
}

// orApply gives an empty command the meaning of an apply of the file as it is by then.
func (q *sequence) orApply(c command) command {
	if c.plan == nil {
		return applyCommand(q.file)
	}
	return c
}

func (q *sequence) checkDryRun() {
	c := applyCommand(q.file)
	c.line, c.dryRun = "apply --dry-run", true
	q.finish(c, false)
}

func (q *sequence) delete() {
	q.finish(deleteCommand(), q.chance(15))
	if left := slices.DeleteFunc(q.site.cloud.Resources(), func(r api.Resource) bool { return slices.Contains(q.resourcesBefore, r) }); len(left) > 0 {
		q.violation("the delete has left %v", left)
	}
}

func (q *sequence) checkAgreement() {
	if !q.hasFailed() {
		agreement{history: q.history, world: q.site.world, file: q.file}.check()
	}
}

func (q *sequence) snapshotByTimer() {
	q.site.change(q.site.world.RunSnapshotTimers)
	time.Sleep(time.Second)
}

// nodeNames lists the nodes that have a server.
func (q *sequence) nodeNames() (names []string) {
	q.site.change(func() {
		for _, s := range q.site.world.Servers {
			names = append(names, strings.TrimPrefix(s.Hostname, clusterName+"-"))
		}
	})
	slices.Sort(names)
	return names
}

// run runs a command as a user who confirms every plan. at says what happens to it after which of its changes.
func (q *sequence) run(c command, at map[int]func(*process)) (killed bool, err error) {
	if q.hasFailed() {
		return false, nil
	}
	c.maxUnavailable = max(c.maxUnavailable, 1)
	q.note("kcl %s (max unavailable: %d, max surge: %q)", c.line, c.maxUnavailable, c.maxSurge)
	ctx, cancel := context.WithCancel(context.Background())
	p, watched := &process{site: q.site, cancel: cancel}, &watchedRun{dryRun: c.dryRun, maxUnavailable: c.maxUnavailable, file: q.file, at: map[int]func(){}}
	watched.surge, _ = spec.SurgeOf(c.maxSurge, q.file.workers)
	for change, happen := range at {
		watched.at[change] = func() { happen(p) }
	}
	q.site.monitor.begin(watched)
	began := time.Now()
	err = q.execute(ctx, c, p)
	q.lastRunTook = time.Since(began)
	killed, exitErr := p.exit()
	// What the command has set off, such as a reboot, comes to its end.
	time.Sleep(5 * time.Second)
	q.site.monitor.end()
	q.must(exitErr)

	switch described := failure.Describe(err); {
	case killed:
		q.note("  killed")
	case err == nil:
		q.note("  done, after %d changes", watched.changes)
	case described.Class == failure.Failed && described.Fix == "" || strings.Contains(err.Error(), "kcl has a bug"):
		q.violation("the error is a bug, or does not say what to do: %v", err)
	default:
		q.note("  failed: %v", err)
	}
	if stores, _ := q.site.home.List(clusterName); len(stores) == 1 { // Before a create has begun, and after a delete, there is none.
		q.file = q.file.following(stores[0].Cluster().Spec)
	}
	return killed, err
}

func (q *sequence) execute(ctx context.Context, c command, p *process) error {
	target := operation.Target{Cluster: clusterName, Nodes: c.nodes, Command: "kcl " + c.line, DryRun: c.dryRun}
	op, err := c.plan(ctx, p.env(), target, rollout.Options{MaxUnavailable: c.maxUnavailable, MaxSurge: c.maxSurge})
	if err != nil {
		return err
	}
	defer op.Close()
	defer q.site.monitor.unlock()
	for _, change := range op.Plan.Changes {
		q.note("  %s %s: %s", change.Sign, change.Subject, change.Text)
	}
	for _, warning := range op.Plan.Warnings {
		if q.site.warnings.note("%s", warning); q.verbose {
			q.note("  warning: %s", warning)
		}
	}
	if c.dryRun {
		q.checkEmpty(op.Plan)
		return nil
	}
	op.AllowDestroy = true
	q.site.monitor.confirm(op.Plan)
	return op.Run(ctx, engine.Options{Events: func(e engine.Event) {
		if q.verbose && (e.Kind == engine.StepChanged || e.Kind == engine.StepWaiting || e.Kind == engine.StepRetrying) {
			q.note("    %s %s %s: %s%s", e.Time.Format("15:04:05.000"), e.Kind, e.Step, e.Message, e.Error)
		}
	}})
}

func (q *sequence) checkEmpty(planned plan.Plan) {
	for _, step := range planned.Steps {
		if step.Outlook != engine.IsDone {
			q.violation("the dry run is not empty: %s: %s", step.ID, step.Message)
		}
	}
	if !planned.Settled() {
		q.violation("the dry run is not empty")
	}
}
