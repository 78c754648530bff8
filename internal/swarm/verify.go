package swarm

import (
	"context"
	_ "embed"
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

// Proof remembers that a cluster, as it is now, has passed verify.
type Proof interface {
	Holds() bool
	Record() error
}

// verifier proves, with containers on every node, that the cluster carries traffic.
type verifier struct {
	Swarm
	proof Proof
}

// Verify adds the steps of the verify phase. They start no container while the proof holds.
func (s Swarm) Verify(proof Proof, after ...*engine.Step) {
	v := verifier{Swarm: s, proof: proof}
	outside := v.step("api", "API from this machine", v.answersOutside).After(after...)
	outside.Timeout = time.Minute
	outside.Fix = "SSH works, so check that nothing between here and the cluster's address blocks port 2376."

	tasks := v.tasks(after)
	network := v.probe(tasks, probe{
		id: "container-network", title: "Full-size packets over flannel", awaited: "a full-size packet and an answer over flannel", crossesNodes: true,
		fix: "Check that the nodes let flannel's traffic through, and the network's MTU. See `kcl logs --all -u flanneld`.",
		run: func(own, next testTasks) (string, []string) {
			return own.onFlannel.container(), []string{"reach", next.flannelAddress}
		},
	})
	overlay := v.probe(tasks, probe{
		id: "overlay", title: "Full-size packets on an overlay", awaited: "a full-size packet and an answer from a task by its name", crossesNodes: true,
		fix: "Check that UDP 4789 and port 7946 are open between the nodes. See `kcl logs --all -u docker`.",
		run: func(own, next testTasks) (string, []string) {
			return own.onOverlay.container(), []string{"reach", next.onOverlay.name(overlayService)}
		},
	}).After(network)
	service := v.probe(tasks, probe{
		id: "service", title: "Service by name", awaited: "an answer from a service by its name",
		fix: "See `kcl logs --all -u docker`.",
		run: func(own, _ testTasks) (string, []string) {
			return own.onOverlay.container(), []string{"get", overlayService}
		},
	}).After(overlay)
	v.cleanUp().After(service, outside)
}

func (v verifier) step(name, title string, check engine.Check) *engine.Step {
	return v.Graph.Add(engine.Step{ID: "verify/" + name, Title: title, Phase: PhaseVerify, Check: check})
}

func (v verifier) answersOutside(ctx context.Context) (engine.Verdict, error) {
	api, err := v.OutsideAPI()
	if err == nil {
		err = api.get(ctx, "/version", nil)
	}
	return engine.Done(""), err
}

// probe is one check that a container on each node must pass.
type probe struct {
	id, title, awaited, fix string
	crossesNodes            bool
	// run names the container and the script's arguments, given a node's tasks and the next node's.
	run func(own, next testTasks) (container string, args []string)
}

// probe runs the verify script on each node until it has passed on all.
func (v verifier) probe(tasks engine.Out[[]testTasks], p probe) *engine.Step {
	step := v.step(p.id, p.title, nil)
	step.Timeout, step.Fix = probeTimeout, p.fix
	targets, passed := engine.Input(step, tasks), make([]bool, len(v.Machines))
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		switch {
		case p.crossesNodes && len(v.Machines) == 1:
			return engine.Done("skipped: there is only one node"), nil
		case v.proof.Holds():
			return engine.Done("passed before"), nil
		}
		all, complaints := targets(), make([]string, len(passed))
		var group errgroup.Group
		group.SetLimit(probesAtOnce)
		for i, m := range v.Machines {
			if !passed[i] {
				group.Go(failure.Guarded(func() (err error) {
					container, args := p.run(all[i], all[(i+1)%len(all)])
					complaints[i], err = m.exec(ctx, container, args)
					passed[i] = complaints[i] == "" && err == nil
					return err
				}))
			}
		}
		if err := group.Wait(); err != nil {
			return engine.Verdict{}, err
		}
		if i := slices.Index(passed, false); i >= 0 {
			return engine.Wait("%s, from a container on %s (%s)", p.awaited, v.Machines[i].Server, complaints[i]), nil
		}
		return engine.Done(""), nil
	}
	return step
}

func verifyCommand(args ...string) []string {
	return append([]string{"sh", "-c", verifyScript, "verify"}, args...)
}

// exec returns why the script failed, or "" if it passed.
func (m Machine) exec(ctx context.Context, container string, args []string) (complaint string, err error) {
	api, err := m.API()
	if err != nil {
		return "", err
	}
	var (
		created struct{ ID string }
		output  string
	)
	// With a terminal the output comes as plain text, not in frames.
	request := object{"Cmd": verifyCommand(args...), "AttachStdout": true, "AttachStderr": true, "Tty": true}
	if err = api.call(ctx, http.MethodPost, "/containers/"+container+"/exec", request, &created); err == nil {
		err = api.call(ctx, http.MethodPost, "/exec/"+created.ID+"/start", object{"Tty": true}, &output)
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
