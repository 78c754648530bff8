package swarm

import (
	"context"
	_ "embed"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

//go:embed assets/verify.sh
var verifyScript string

const (
	probeTimeout = 90 * time.Second
	probesAtOnce = 16
)

// Verification remembers whether the cluster, as it is now, has passed verification.
type Verification interface {
	Passed() bool
	MarkPassed() error
}

// verifier proves, with containers on every node, that the cluster carries traffic.
type verifier struct {
	Swarm
	// verification is nil for a verifier that only cleans up.
	verification Verification
}

// Verify adds the steps of the verify phase. They start no container if the cluster has already passed.
func (s Swarm) Verify(verification Verification, after ...*engine.Step) {
	v := verifier{Swarm: s, verification: verification}
	endpoint := v.step("api", "API from this machine", v.endpointAnswers).After(after...)
	endpoint.Timeout = time.Minute
	endpoint.Fix = "SSH works, so check that nothing between here and the cluster's address blocks port 2376."

	network := v.probe(probe{
		id: "container-network", title: "Full-size packets over flannel", awaited: "a full-size packet and an answer over flannel",
		fix: "Check that the nodes let flannel's traffic through, and the network's MTU. See `kcl logs --all -u flanneld`.",
		try: overFlannel, crossesNodes: true,
	}).After(v.tasks().After(after...))
	overlay := v.probe(probe{
		id: "overlay", title: "Full-size packets on an overlay", awaited: "a full-size packet and an answer from a task by its name",
		fix: "Check that UDP 4789 and port 7946 are open between the nodes. See `kcl logs --all -u docker`.",
		try: overOverlay, crossesNodes: true,
	}).After(network)
	service := v.probe(probe{
		id: "service", title: "Service by name", awaited: "an answer from a service by its name",
		fix: "See `kcl logs --all -u docker`.", try: byServiceName,
	}).After(overlay)
	v.cleanUp().After(service, endpoint)
}

func (v verifier) step(name, title string, check engine.Check) *engine.Step {
	return v.Graph.Add(engine.Step{ID: "verify/" + name, Title: title, Phase: PhaseVerify, Check: check})
}

func (v verifier) endpointAnswers(ctx context.Context) (engine.Verdict, error) {
	api, err := v.EndpointAPI()
	if err == nil {
		err = api.get(ctx, "/version", nil)
	}
	return engine.Done(""), err
}

// probe is one check that a container on each node must pass.
type probe struct {
	id, title, awaited, fix string
	crossesNodes            bool
	// try is given a node's tasks and the next node's. It returns why it failed, or "".
	try func(ctx context.Context, own, next testTasks) (reason string, err error)
}

func overFlannel(ctx context.Context, own, next testTasks) (string, error) {
	address, err := next.flannelAddress(ctx)
	if err != nil {
		return "", err
	}
	return own.machine.exec(ctx, own.onFlannel, "reach", address)
}

func overOverlay(ctx context.Context, own, next testTasks) (string, error) {
	return own.machine.exec(ctx, own.onOverlay, "reach", next.onOverlay.name(overlayService))
}

func byServiceName(ctx context.Context, own, _ testTasks) (string, error) {
	return own.machine.exec(ctx, own.onOverlay, "get", overlayService)
}

// probe tries on each node until it has passed on all.
func (v verifier) probe(p probe) *engine.Step {
	step := v.step(p.id, p.title, nil)
	step.Timeout, step.Fix = probeTimeout+time.Duration(len(v.Machines))*time.Second, p.fix
	find, passed := v.finder(step), map[string]bool{}
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		switch {
		case p.crossesNodes && len(v.Machines) == 1:
			return engine.Done("skipped: there is only one node"), nil
		case v.verification.Passed():
			return engine.Done("not repeated, since the servers are the same"), nil
		}
		tasks, verdict, err := find(ctx)
		if err != nil || !verdict.IsDone() {
			return verdict, err
		}
		if p.crossesNodes && len(tasks) == 1 {
			return engine.Done("skipped: all other nodes are drained"), nil
		}
		return p.round(ctx, tasks, passed)
	}
	return step
}

// round tries once on each node that has not passed, and notes those that do.
func (p probe) round(ctx context.Context, tasks []testTasks, passed map[string]bool) (engine.Verdict, error) {
	reasons, passes := make([]string, len(tasks)), make([]bool, len(tasks))
	var group errgroup.Group
	group.SetLimit(probesAtOnce)
	for i, own := range tasks {
		if passes[i] = passed[own.machine.Name]; !passes[i] {
			group.Go(failure.Guarded(func() (err error) {
				reasons[i], err = p.try(ctx, own, tasks[(i+1)%len(tasks)])
				passes[i] = reasons[i] == "" && err == nil
				if errors.Is(err, errNotFound) || errors.Is(err, errConflict) {
					// A task has ended, and the next round finds its replacement.
					reasons[i], err = err.Error(), nil
				}
				return err
			}))
		}
	}
	err := group.Wait()
	for i, own := range tasks {
		passed[own.machine.Name] = passes[i]
	}
	if err != nil {
		return engine.Verdict{}, err
	}
	if i := slices.Index(passes, false); i >= 0 {
		return engine.Wait("%s, from a container on %s (%s)", p.awaited, tasks[i].machine.Server, reasons[i]), nil
	}
	return engine.Done(""), nil
}

func verifyCommand(args ...string) []string {
	return append([]string{"sh", "-c", verifyScript, "verify"}, args...)
}

// exec returns why the script failed, or "" if it passed.
func (m Machine) exec(ctx context.Context, in task, args ...string) (reason string, err error) {
	var (
		created struct{ ID string }
		output  string
	)
	// With a terminal the output comes as plain text, not in frames.
	request := object{"Cmd": verifyCommand(args...), "AttachStdout": true, "AttachStderr": true, "Tty": true}
	if err = m.call(ctx, http.MethodPost, "/containers/"+in.container()+"/exec", request, &created); err == nil {
		err = m.call(ctx, http.MethodPost, "/exec/"+created.ID+"/start", object{"Tty": true}, &output)
	}
	switch first, _, _ := strings.Cut(strings.TrimSpace(output), "\n"); first {
	case "passed":
		return "", err
	case "":
		return "no answer", err
	default:
		return strings.TrimSpace(first), err
	}
}

// Existing is Build for a swarm that is complete. Its steps only find a manager and the nodes' IDs, which Verify needs.
func (b Builder) Existing() Swarm {
	s := Swarm{Builder: b, manager: b.form(nil)}
	for _, m := range b.Machines {
		s.Ready = append(s.Ready, engine.Output(b.nodeStep(m, "member", "Node ID", nil), func(ctx context.Context) (string, engine.Verdict, error) {
			own, err := m.membership(ctx)
			if err == nil && own.NodeID == "" {
				return "", engine.Wait("the node to be in the swarm (%s)", own), nil
			}
			return own.NodeID, engine.Done(""), err
		}))
	}
	return s
}

// RemoveTestServices adds a step that removes what a failed Verify has left.
func (s Swarm) RemoveTestServices() { verifier{Swarm: s}.cleanUp() }
