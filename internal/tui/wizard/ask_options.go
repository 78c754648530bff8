package wizard

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/kcl/internal/releases"
)

// done is the answer that leaves a menu.
const done = "done"

// option is an entry of the menu of further settings.
type option struct {
	// name identifies the entry, and current describes its present value.
	name, current string
	ask           func(context.Context) error
}

// askOptions offers the settings that most users leave alone in one menu, so that keeping them all takes one key.
func (v *interview) askOptions(ctx context.Context) error {
	for {
		options := v.options()
		q := question{
			title: "Change anything else?", help: "Choose a setting to change it, or continue to the plan.",
			defaultAnswer: done, choices: []choice{action(done, "Continue")},
		}
		for _, o := range options {
			q.choices = append(q.choices, action(o.name, o.name, o.current))
		}
		answer, err := v.user.ask(ctx, q)
		if err != nil || answer == done {
			return err
		}
		chosen := options[slices.IndexFunc(options, func(o option) bool { return o.name == answer })]
		if err := chosen.ask(ctx); err != nil && !errors.Is(err, errBack) {
			return err
		}
	}
}

func (v *interview) options() []option {
	var options []option
	if !v.draft.swarm() {
		options = append(options,
			option{"Kubernetes version", v.draft.version(), v.askVersion},
			option{"Add-ons", v.draft.describeAddons(), v.askAddons})
	}
	options = append(options, option{"SSH key", v.draft.describeSSHKey(), v.askSSHKey})
	return append(options, v.poolOptions()...)
}

func (v *interview) askVersion(ctx context.Context) error {
	q := question{
		title: "Which Kubernetes version?", help: "You can upgrade the cluster later, but you cannot downgrade it.",
		columns: []string{"VERSION", "END OF LIFE"}, defaultAnswer: v.draft.version(),
	}
	usual, versions := v.draft.offer.Defaults.Version, []string(nil)
	for _, release := range slices.Backward(releases.All()) {
		versions = append(versions, release.Patch)
	}
	if !slices.Contains(versions, usual) {
		versions = slices.Insert(versions, 0, usual)
	}
	for _, version := range versions {
		q.choices = append(q.choices, v.versionChoice(version))
	}
	answer, err := v.user.ask(ctx, q)
	if err == nil {
		v.draft.answers = v.draft.withVersion(answer)
	}
	return err
}

func (v *interview) versionChoice(version string) choice {
	c := action(version, version, "unknown")
	if version == v.draft.offer.Defaults.Version {
		c.note = "default"
	}
	if release, known := releases.Lookup(version); known {
		if c.cells[1] = release.EndOfLife.Format(time.DateOnly); release.Ended(v.draft.offer.Time) {
			c.note = "no more security fixes"
		}
	}
	return v.refusedIfInvalid(c, v.draft.withVersion(version))
}
