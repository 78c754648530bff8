package wizard

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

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
		choices:       []choice{action("1", "One"), action("3", "Three: the cluster survives the loss of one"), action("5", "Five: it survives the loss of two")},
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

const autoZones = "auto"

// askZones asks only where kcl would have to leave zones out. It cannot tell which of them suit the flavor, or are near each other.
func (v *interview) askZones(ctx context.Context) error {
	site, chosen := v.draft.offer.Defaults, &v.draft.answers.ControlPlane
	count, offered := cmp.Or(chosen.Count, site.ControlPlane.Count), slices.Sorted(slices.Values(v.draft.offer.Zones))
	if count == 1 || len(offered) <= count || len(site.Pools()[0].Zones) > 0 {
		chosen.Zones = nil
		return errSkip
	}
	answer, err := v.user.ask(ctx, question{
		title: "Which zones for the control plane?", help: "Write auto, or zones with commas between them: " + strings.Join(offered, ", ") + ".",
		defaultAnswer: cmp.Or(strings.Join(chosen.Zones, ", "), autoZones),
		check: func(text string) (remark, error) {
			zones := zonesIn(text)
			for _, zone := range zones {
				if !slices.Contains(offered, zone) {
					return remark{}, badInput(spec.Suggest(zone, offered), "this cloud has no zone %q", zone)
				}
			}
			if zones == nil {
				return remark{text: "kcl starts with " + strings.Join(offered[:count], ", ") + ". If a zone has no free host, it tries another."}, nil
			}
			return remark{text: "The zones should be in one site, because etcd waits for a majority of its members."}, nil
		},
	})
	if err == nil {
		chosen.Zones = zonesIn(answer)
	}
	return err
}

// zonesIn returns nil for an answer that leaves the zones to kcl.
func zonesIn(text string) (zones []string) {
	for field := range strings.SplitSeq(text, ",") {
		if zone := strings.TrimSpace(field); zone != "" && !strings.EqualFold(zone, autoZones) {
			zones = append(zones, zone)
		}
	}
	return zones
}
