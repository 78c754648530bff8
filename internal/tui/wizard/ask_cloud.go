package wizard

import (
	"cmp"
	"context"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
)

func (v *interview) askCloud(ctx context.Context) error {
	entries, err := v.Guide.Clouds()
	for err == nil && len(entries) == 0 {
		if err = v.offerSandbox(ctx); err == nil {
			entries, err = v.Guide.Clouds()
		}
	}
	if err != nil {
		return err
	}
	q := question{title: "Which cloud?", help: "These are the entries of your clouds.yaml.", columns: []string{"CLOUD", "PROJECT", "HOST"}}
	preferred := ""
	for _, e := range entries {
		q.choices = append(q.choices, choice{value: e.Name, cells: []string{e.Name, e.Project, e.Host}})
		if e.Preferred {
			preferred = e.Name
		}
	}
	q.defaultAnswer = firstUsable(q.choices, v.place.Cloud, preferred)
	name, err := v.user.ask(ctx, q)
	if err == nil && name != v.place.Cloud {
		v.place, v.draft.answers.Cloud = create.Place{Cloud: name}, name
	}
	return err
}

// offerSandbox returns nil to look for a clouds.yaml again.
func (v *interview) offerSandbox(ctx context.Context) error {
	help := "kcl found no entry in a clouds.yaml. Download one from your cloud's dashboard (API Access), " +
		"and put it in this directory or in ~/.config/openstack.\n\nWith no account, try the sandbox: a small OpenStack on this machine. "
	if v.Sandbox.Boots(ctx) {
		help += "Its first start downloads and builds for some minutes."
	} else {
		help += "It will serve only the APIs, so no node will boot, and the create stops after the servers phase. Real nodes need Linux and root."
	}
	answer, err := v.user.ask(ctx, question{
		title: "No cloud is set up", help: help, defaultAnswer: "sandbox",
		choices: []choice{action("sandbox", "Use the sandbox"), action("again", "Look for clouds.yaml again")},
	})
	if answer == "sandbox" {
		return errSandbox
	}
	return err
}

func (v *interview) askRegion(ctx context.Context) error {
	var regions []string
	err := v.user.await(ctx, "the login to "+v.place.Cloud, func(ctx context.Context) (err error) {
		regions, err = v.Guide.Regions(ctx, v.place.Cloud)
		return err
	})
	if err != nil {
		return err
	}
	if len(regions) < 2 {
		v.place.Region = cmp.Or(regions...)
		return errSkip
	}
	q := question{title: "Which region?", help: "The whole cluster is in one region.", columns: []string{"REGION"}}
	for _, region := range regions {
		q.choices = append(q.choices, action(region, region))
	}
	q.defaultAnswer = firstUsable(q.choices, v.place.Region)
	return v.user.askInto(ctx, &v.place.Region, q)
}

// loadOffer asks the cloud once for each place. Answers given for another place are discarded.
func (v *interview) loadOffer(ctx context.Context) error {
	if v.place == v.offerOf {
		return errSkip
	}
	v.offerOf = create.Place{} // The guide forgets the old place, even if this fails.
	var offer create.Offer
	err := v.user.await(ctx, "the images, flavors, networks and quota of "+v.place.Cloud, func(ctx context.Context) (err error) {
		if offer, err = v.Guide.Offer(ctx, v.place); err != nil {
			return err
		}
		return checkOffer(offer)
	})
	if err != nil {
		return err
	}
	v.draft.offer, v.offerOf, v.draft.answers = offer, v.place, preflight.Answers{Name: v.draft.answers.Name, Cloud: v.place.Cloud}
	return errSkip
}

func checkOffer(offer create.Offer) error {
	lack := func(what, fix string) error {
		return failure.New(failure.Refused, "the cloud offers this project no %s", what).WithFix("%s", fix)
	}
	switch {
	case len(offer.Images) == 0:
		return lack("image", "Upload a Debian cloud image with `kcl image import`.")
	case len(offer.Flavors) == 0:
		return lack("flavor", "Ask the cloud's operator.")
	case len(offer.External)+len(offer.Joinable) == 0:
		return lack("external or shared network", "Ask the cloud's operator.")
	}
	return nil
}

// firstUsable returns the first of the wanted values that can be chosen, or else
// the first choice that can.
func firstUsable(choices []choice, wanted ...string) string {
	for _, value := range wanted {
		if slices.ContainsFunc(choices, func(c choice) bool { return c.value == value && c.refusal == nil }) {
			return value
		}
	}
	return choices[max(slices.IndexFunc(choices, func(c choice) bool { return c.refusal == nil }), 0)].value
}
