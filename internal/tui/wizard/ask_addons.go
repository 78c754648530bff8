package wizard

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/spec"
)

// addonSwitch turns one add-on on and off in the answers.
type addonSwitch struct {
	addons.Addon
	purpose string
	// flip gives the add-on the opposite of its default, or returns it to its default if the answers have changed it.
	flip func(a *preflight.AddonAnswers, onByDefault bool)
}

func addonSwitches() []addonSwitch {
	flip := func(setting **bool, onByDefault bool) {
		if *setting == nil {
			*setting = new(!onByDefault)
		} else {
			*setting = nil
		}
	}
	return []addonSwitch{
		{addons.CloudController, "load balancers for Services", func(a *preflight.AddonAnswers, on bool) { flip(&a.CloudController, on) }},
		{addons.CinderCSI, "PersistentVolumes in Cinder", func(a *preflight.AddonAnswers, on bool) { flip(&a.CinderCSI, on) }},
		{addons.MetricsServer, "kubectl top and pod autoscaling", func(a *preflight.AddonAnswers, on bool) { flip(&a.MetricsServer, on) }},
		{addons.NetworkPolicy, "enforces NetworkPolicy objects", func(a *preflight.AddonAnswers, on bool) { flip(&a.NetworkPolicy, on) }},
		{addons.Ingress, "load balancers for Ingresses", flipIngress},
	}
}

func flipIngress(a *preflight.AddonAnswers, onByDefault bool) {
	switch {
	case a.Ingress != "":
		a.Ingress = ""
	case onByDefault:
		a.Ingress = spec.IngressNone
	default:
		a.Ingress = spec.IngressOctavia
	}
}

// flipped returns the answers with the add-on switched over.
func (s addonSwitch) flipped(d *draft) preflight.Answers {
	a := d.answers
	s.flip(&a.Addons, s.Entry().Wanted(d.offer.Defaults))
	return a
}

// isOn reports whether the cluster file asks for the add-on.
func (s addonSwitch) isOn(d *draft) bool {
	site, own := *d.offer.Defaults, d.answers.Addons
	site.Addons = own.Over(site.Addons)
	return s.Entry().Wanted(&site)
}

func (d *draft) describeAddons() string {
	switches, on := addonSwitches(), 0
	for _, s := range switches {
		if s.isOn(d) {
			on++
		}
	}
	return fmt.Sprintf("%d of %d are on", on, len(switches))
}

// askAddons asks again after each change, until the user is done.
func (v *interview) askAddons(ctx context.Context) error {
	switches := addonSwitches()
	for {
		q := question{
			title: "Which add-ons?", help: "Choose an add-on to turn it on or off. The plan shows whether the cloud supports it.",
			defaultAnswer: done, choices: []choice{action(done, "Done")},
		}
		for _, s := range switches {
			state := "off"
			if s.isOn(&v.draft) {
				state = "on"
			}
			q.choices = append(q.choices, v.refusedIfInvalid(action(string(s.Addon), s.Title(), state, s.purpose), s.flipped(&v.draft)))
		}
		answer, err := v.user.ask(ctx, q)
		if err != nil || answer == done {
			return err
		}
		v.draft.answers = switches[slices.IndexFunc(switches, func(s addonSwitch) bool { return string(s.Addon) == answer })].flipped(&v.draft)
	}
}
