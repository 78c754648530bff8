package swarm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/swarm/dockerd"
)

const (
	waitForLeader = "the swarm to have a leader"
	// stuckAfter is several times what a node takes to report to the managers.
	stuckAfter = 45 * time.Second
)

// Restart guards a check whose change restarts Docker on one node. It queries a manager's local
// socket, which works even when the API's certificate has expired.
type Restart struct {
	// Server is the node's name in the swarm. Manager must be Node itself if the node is a manager.
	Server        string
	Node, Manager *node.Client
	// before records which services had all their tasks before the restart.
	before map[string]bool
	// unready is the time since which the managers have not listed the node as Ready, although its Docker runs.
	unready time.Time
}

// Around lets the change be made only if the managers keep their quorum, and is done once the node and the services are back.
func (r *Restart) Around(restart engine.Check) engine.Check {
	guarded := func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := restart(ctx)
		if err != nil || verdict.IsDone() {
			return verdict, err
		}
		if safe, err := r.safe(ctx); err != nil || !safe.IsDone() {
			return safe, err
		}
		return verdict, nil
	}
	return engine.Sequence(engine.Once(guarded), r.Node.Units.Running(dockerd.Unit), r.back)
}

// listing runs `docker KIND ls` and returns the fields of each line. answered is false if the swarm has no leader, or Docker is down.
func (r *Restart) listing(ctx context.Context, kind, format string) (rows [][]string, answered bool, err error) {
	out, err := r.Manager.Sudo(ctx, "timeout", "30", bootstrap.BinDir+"/docker", kind, "ls", "--format", format)
	if errors.As(err, new(*node.ExitError)) {
		return nil, false, nil
	}
	for line := range strings.Lines(out) {
		if fields := strings.Fields(line); len(fields) > 1 {
			rows = append(rows, fields)
		}
	}
	return rows, err == nil, err
}

// managerView is what the managers report about the node and about each other.
type managerView struct {
	answered, ready bool
	// others counts the reachable managers other than the node.
	managers, others int
}

func (r *Restart) managerView(ctx context.Context) (s managerView, err error) {
	var rows [][]string
	rows, s.answered, err = r.listing(ctx, "node", "{{.Hostname}} {{.Status}} {{.ManagerStatus}}")
	for _, row := range rows {
		name, _, _ := strings.Cut(row[0], ".")
		isManager := len(row) > 2
		reached := isManager && (row[2] == "Leader" || row[2] == "Reachable")
		if isManager {
			s.managers++
		}
		if name == r.Server {
			s.ready = s.ready || row[1] == "Ready" && isManager == reached
		} else if reached {
			s.others++
		}
	}
	return s, err
}

// safe checks that the swarm keeps its quorum during the restart. No answer counts as unsafe, unless the node's Docker is already down.
func (r *Restart) safe(ctx context.Context) (engine.Verdict, error) {
	if out, err := r.Node.Run(ctx, "systemctl", "show", "--property=ActiveState", "--value", dockerd.Unit); err != nil || strings.TrimSpace(out) != "active" {
		return engine.Done(""), err
	}
	s, err := r.managerView(ctx)
	if err != nil || !s.answered {
		return engine.Wait(waitForLeader), err
	}
	// A swarm that is scaled between one and three managers briefly has two, and two cannot keep a quorum through any restart.
	if needed := min(s.managers/2+1, s.managers-1); r.Node == r.Manager && s.managers > 1 && s.others < needed {
		return engine.Wait("%d other managers, as the swarm would lose its quorum with %d", needed, s.others), nil
	}
	services, answered, err := r.services(ctx)
	if !answered {
		return engine.Wait(waitForLeader), err
	}
	if r.before == nil {
		r.before = services
	}
	return engine.Done(""), nil
}

// services says, by name, whether each has all its tasks.
func (r *Restart) services(ctx context.Context) (complete map[string]bool, answered bool, err error) {
	rows, answered, err := r.listing(ctx, "service", "{{.Name}} {{.Replicas}}")
	complete = map[string]bool{}
	for _, row := range rows {
		running, wanted, _ := strings.Cut(row[1], "/")
		complete[row[0]] = running == wanted
	}
	return complete, answered, err
}

func (r *Restart) back(ctx context.Context) (engine.Verdict, error) {
	switch s, err := r.managerView(ctx); {
	case err != nil || !s.answered:
		return engine.Wait(waitForLeader), err
	case !s.ready:
		return r.awaitReady(ctx)
	case len(r.before) == 0:
		return engine.Done(""), nil
	}
	now, answered, err := r.services(ctx)
	if !answered {
		return engine.Wait(waitForLeader), err
	}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if r.before[name] && !now[name] {
			return engine.Wait("the service %s to have all its tasks again", name), nil
		}
	}
	return engine.Done(""), nil
}

// awaitReady works around a race in Swarm: a node that returns just as its heartbeat expires stays Down until it registers again.
func (r *Restart) awaitReady(ctx context.Context) (engine.Verdict, error) {
	if r.unready.IsZero() {
		r.unready = time.Now()
	}
	if time.Since(r.unready) < stuckAfter {
		return engine.Wait("the node to be Ready"), nil
	}
	if safe, err := r.safe(ctx); err != nil || !safe.IsDone() {
		return safe, err
	}
	return engine.Change("restart Docker again, as the managers do not see that it has restarted", func(ctx context.Context) error {
		r.unready = time.Time{}
		_, err := r.Node.Sudo(ctx, "systemctl", "restart", "--no-block", dockerd.Unit)
		return err
	}), nil
}
