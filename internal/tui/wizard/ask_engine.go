package wizard

import (
	"cmp"
	"context"
	"strconv"

	"example.com/kcl/internal/preflight"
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
func (v *interview) withEngine(engine string) preflight.Answers {
	a, site := v.answers, v.offer.Defaults
	a.Engine, a.ControlPlane.Count = "", 0
	if engine != site.Engine {
		a.Engine = engine
	}
	if engine == spec.EngineSwarm && site.ControlPlane.Count > 3 {
		a.ControlPlane.Count = 3
	}
	return a
}

func (v *interview) askControlPlane(ctx context.Context) error {
	q := question{
		title: "How many control-plane nodes?", help: "They hold the cluster's state, and serve its API.",
		standard: strconv.Itoa(cmp.Or(v.answers.ControlPlane.Count, v.offer.Defaults.ControlPlane.Count)),
		choices:  []choice{action("1", "One"), action("3", "Three: the cluster outlives the loss of one"), action("5", "Five: it outlives the loss of two")},
	}
	if v.swarm() {
		q.title, q.help, q.choices = "How many managers?", "They hold the swarm's state.", q.choices[:2]
	}
	answer, err := v.ask(ctx, q)
	if err != nil {
		return err
	}
	// Only what differs from the site's defaults is written.
	count, _ := strconv.Atoi(answer) // It is one of the choices.
	if v.answers.ControlPlane.Count = count; count == v.offer.Defaults.ControlPlane.Count {
		v.answers.ControlPlane.Count = 0
	}
	return nil
}
