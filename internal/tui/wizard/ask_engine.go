package wizard

import (
	"cmp"
	"context"
	"strconv"

	"example.com/kcl/internal/lifecycle"
	"example.com/kcl/internal/spec"
)

func (v *interview) engine() string { return cmp.Or(v.answers.Engine, v.offer.Defaults.Engine) }

func (v *interview) swarm() bool { return v.engine() == spec.EngineSwarm }

func (v *interview) askEngine(ctx context.Context) error {
	q := question{
		title: "Which engine?", help: "It runs the cluster's containers, and cannot be changed later.", standard: v.engine(),
		choices: []choice{action(spec.EngineKubernetes, "Kubernetes"), action(spec.EngineSwarm, "Docker Swarm")},
	}
	answer, err := v.ask(ctx, q)
	if err == nil && answer != v.engine() {
		v.answers = v.withEngine(answer)
	}
	return err
}

// withEngine writes only what differs from the site's defaults.
func (v *interview) withEngine(engine string) lifecycle.Answers {
	a, site := v.answers, v.offer.Defaults
	a.Engine, a.ControlPlane.Count = "", 0
	if engine != site.Engine {
		a.Engine = engine
	}
	if engine == spec.EngineKubernetes && site.ControlPlane.Count != 1 {
		a.ControlPlane.Count = 1
	}
	return a
}

func (v *interview) askManagers(ctx context.Context) error {
	if !v.swarm() {
		return errSkip
	}
	answer, err := v.ask(ctx, question{
		title: "How many managers?", help: "They hold the swarm's state.",
		standard: strconv.Itoa(cmp.Or(v.answers.ControlPlane.Count, v.offer.Defaults.ControlPlane.Count)),
		choices:  []choice{action("1", "One"), action("3", "Three: the swarm outlives the loss of one")},
	})
	if err == nil {
		v.answers.ControlPlane.Count, _ = strconv.Atoi(answer) // It is one of the choices.
	}
	return err
}
