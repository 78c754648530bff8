package wizard

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
)

// review is the last question's content.
type review struct {
	facts    []plan.Fact
	warnings []string
	quotas   []resource.Quota
	// phases lists the steps of each phase, and extent sums them up.
	phases []plan.Fact
	extent string
	// path is where the file will be, and verb is what Enter does.
	path, verb string
}

func (v *interview) askToConfirm(ctx context.Context) error {
	var found create.Review
	err := v.user.await(ctx, "the cloud's check of the plan", func(ctx context.Context) (err error) {
		found, err = v.Guide.Review(ctx, v.place, v.draft.answers)
		return err
	})
	if err != nil {
		return err
	}
	text, err := v.draft.answers.File()
	if err != nil {
		return err
	}
	r := newReview(found, freePath(v.Dir, v.draft.answers.Name, text))
	q := question{title: "Create cluster " + v.draft.answers.Name + "?", review: r}
	if v.DryRun {
		q.title, r.verb = "Save and print the plan of "+v.draft.answers.Name+"?", "save"
	}
	if _, err := v.user.ask(ctx, q); err != nil {
		return err
	}
	if short := shortOf(found.Quotas); short != "" {
		return v.askAboutQuota(ctx, short)
	}
	for {
		if v.path, err = save(v.Dir, v.draft.answers.Name, text); err == nil {
			return nil
		}
		if err := v.user.askToRetry(ctx, err); err != nil {
			return err
		}
	}
}

// askAboutQuota stops a create that preflight would refuse.
func (v *interview) askAboutQuota(ctx context.Context, short string) error {
	answer, err := v.user.ask(ctx, question{
		title: "The cluster does not fit", defaultAnswer: "back",
		lastErr: failure.New(failure.Refused, "the project has too little quota left: %s", short).
			WithFix("Choose fewer workers or a smaller flavor, free some quota, or ask for more."),
		choices: []choice{action("back", "Go back"), action("again", "Check the quota again")},
	})
	if answer == "again" {
		return v.askToConfirm(ctx)
	}
	return cmp.Or[error](err, errBack)
}

func newReview(found create.Review, path string) *review {
	r := &review{warnings: found.Plan.Warnings, quotas: found.Quotas, path: path, verb: "create"}
	// The plan's own names are too wide for a small screen, or say too little alone.
	names := map[string]string{"Pool " + spec.ControlPlanePool: "Control plane", "Open to": "SSH, API from"}
	for _, fact := range found.Plan.Facts {
		r.facts = append(r.facts, plan.Fact{Name: cmp.Or(names[fact.Name], fact.Name), Value: fact.Value})
	}
	for _, phase := range operation.Phases() {
		if titles := stepTitles(found.Plan.Steps, phase); len(titles) > 0 {
			r.phases = append(r.phases, plan.Fact{Name: operation.PhaseTitle(phase), Value: strings.Join(titles, ", ")})
			r.extent = fmt.Sprintf("%d steps, up to %s", len(found.Plan.Steps), operation.PhaseTitle(phase))
		}
	}
	return r
}

// stepTitles lists a phase's steps, and counts those that each node has.
func stepTitles(steps []engine.Planned, phase engine.Phase) (titles []string) {
	counts := map[string]int{}
	for _, s := range steps {
		if s.Phase != phase {
			continue
		}
		if counts[s.Title]++; counts[s.Title] == 1 {
			titles = append(titles, s.Title)
		}
	}
	for i, title := range titles {
		if counts[title] > 1 {
			titles[i] += fmt.Sprintf(" ×%d", counts[title])
		}
	}
	return titles
}

// figures gives a quota's name with its unit, and its numbers as used+needed/limit.
func figures(q resource.Quota) (name, numbers string) {
	name, write := q.Name, strconv.Itoa
	if q.Name == resource.QuotaRAM {
		name, write = "RAM in GB", gigabytes
	}
	switch {
	case !q.Known:
		return name, "?+" + write(q.Needed) + "/?"
	case q.Limit < 0:
		return name, write(q.Used) + "+" + write(q.Needed) + "/∞"
	}
	return name, write(q.Used) + "+" + write(q.Needed) + "/" + write(q.Limit)
}
