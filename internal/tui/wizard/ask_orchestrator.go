package wizard

import (
	"cmp"
	"context"
	"strconv"

	"example.com/kcl/internal/spec"
)

func (v *interview) askOrchestrator(ctx context.Context) error {
	q := question{
		title: "Which engine?", help: "It runs the cluster's containers, and cannot be changed later.", defaultAnswer: v.draft.orchestrator(),
		choices: []choice{action(spec.EngineKubernetes, "Kubernetes"), action(spec.EngineSwarm, "Docker Swarm")},
	}
	answer, err := v.user.ask(ctx, q)
	if err == nil && answer != v.draft.orchestrator() {
		v.draft.answers = v.draft.withOrchestrator(answer)
	}
	return err
}

func (v *interview) askControlPlane(ctx context.Context) error {
	q := question{
		title: "How many control-plane nodes?", help: "They hold the cluster's state, and serve its API.",
		defaultAnswer: strconv.Itoa(cmp.Or(v.draft.answers.ControlPlane.Count, v.draft.offer.Defaults.ControlPlane.Count)),
		choices:       []choice{action("1", "One"), action("3", "Three: the cluster outlives the loss of one"), action("5", "Five: it outlives the loss of two")},
	}
	if v.draft.swarm() {
		q.title, q.help, q.choices = "How many managers?", "They hold the swarm's state.", q.choices[:2]
	}
	answer, err := v.user.ask(ctx, q)
	if err != nil {
		return err
	}
	// Only what differs from the site's defaults is written.
	count, _ := strconv.Atoi(answer) // It is one of the choices.
	if v.draft.answers.ControlPlane.Count = count; count == v.draft.offer.Defaults.ControlPlane.Count {
		v.draft.answers.ControlPlane.Count = 0
	}
	return nil
}
