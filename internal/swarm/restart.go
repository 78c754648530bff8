package swarm

import (
	"context"
	"errors"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
)

// ServerCertFile is the certificate of a node's API. dockerd reads it only when it starts.
const ServerCertFile = pkiDir + "server.crt"

// Restart guards a check whose change restarts Docker on one node. It asks over
// a manager's local socket, which works when the API's certificate has expired.
type Restart struct {
	// Server is the node's name in the swarm. Manager is the node itself, if that is one.
	Server        string
	Node, Manager *node.Client
	// whole lists the services that had all their tasks before.
	whole []string
}

// Around lets the change be made only if the managers keep their quorum, and is
// done once the node and the services are back.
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
	return engine.Sequence(engine.Once(guarded), r.Node.Running(Unit), r.back)
}

// listing returns the fields of each line. It is not answered where the swarm has no leader, or Docker is down.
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

// standing is what the managers say of the node, and of each other.
type standing struct {
	answered, ready bool
	// others counts the managers, beside the node, that are reached.
	managers, others int
}

func (r *Restart) standing(ctx context.Context) (s standing, err error) {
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

func (r *Restart) safe(ctx context.Context) (engine.Verdict, error) {
	s, err := r.standing(ctx)
	if needed := s.managers/2 + 1; err == nil && r.Node == r.Manager && s.managers > 1 && s.others < needed {
		return engine.Wait("%d other managers, as the swarm would lose its quorum with %d", needed, s.others), nil
	}
	if err == nil {
		r.whole, _, err = r.services(ctx)
	}
	return engine.Done(""), err
}

func (r *Restart) services(ctx context.Context) (whole, short []string, err error) {
	rows, answered, err := r.listing(ctx, "service", "{{.Name}} {{.Replicas}}")
	if !answered {
		return nil, r.whole, err
	}
	for _, row := range rows {
		if running, wanted, _ := strings.Cut(row[1], "/"); running == wanted {
			whole = append(whole, row[0])
		} else {
			short = append(short, row[0])
		}
	}
	return whole, short, nil
}

func (r *Restart) back(ctx context.Context) (engine.Verdict, error) {
	switch s, err := r.standing(ctx); {
	case err != nil || !s.answered:
		return engine.Wait("the swarm to have a leader"), err
	case !s.ready:
		return engine.Wait("the node to be Ready"), nil
	}
	_, short, err := r.services(ctx)
	for _, name := range short {
		if slices.Contains(r.whole, name) {
			return engine.Wait("the service %s to have all its tasks again", name), err
		}
	}
	return engine.Done(""), err
}
