package wizard

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/lifecycle"
	"example.com/kcl/internal/provision"
)

// review is the last question's content.
type review struct {
	facts    []lifecycle.Fact
	warnings []string
	quotas   []provision.Quota
	// verb is what Enter does.
	verb string
}

func (v *interview) askToGoAhead(ctx context.Context) error {
	var found lifecycle.Review
	err := v.await(ctx, "the cloud's check of the plan", func(ctx context.Context) (err error) {
		found, err = v.Guide.Review(ctx, v.place, v.offer, v.answers)
		return err
	})
	if err != nil {
		return err
	}
	text, err := v.answers.File()
	if err != nil {
		return err
	}
	r := newReview(found, freePath(v.Folder, v.answers.Name, text))
	q := question{title: "Create cluster " + v.answers.Name + "?", review: r}
	if v.DryRun {
		q.title, r.verb = "Save the file and print the plan of "+v.answers.Name+"?", "save"
	}
	if _, err := v.ask(ctx, q); err != nil {
		return err
	}
	if err := v.askAboutQuota(ctx, found.Quotas); err != nil {
		return err
	}
	for {
		if v.path, err = save(v.Folder, v.answers.Name, text); err == nil {
			return nil
		}
		if err := v.askToRetry(ctx, err); err != nil {
			return err
		}
	}
}

// askAboutQuota keeps Enter alone from starting what cannot finish.
func (v *interview) askAboutQuota(ctx context.Context, quotas []provision.Quota) error {
	short := shortOf(quotas)
	if short == "" || v.DryRun {
		return nil
	}
	answer, err := v.ask(ctx, question{
		title: "The cluster does not fit", standard: "back",
		trouble: failure.New(failure.Refused, "the project has too little quota left: %s", short).
			WithFix("Choose fewer workers or a smaller flavor, free some quota, or ask for more."),
		choices: []choice{action("back", "Go back"), action("on", "Start anyway, and go on when there is quota")},
	})
	if answer == "back" {
		return errBack
	}
	return err
}

func newReview(found lifecycle.Review, path string) *review {
	r := &review{facts: slices.Clone(found.Plan.Facts), warnings: found.Plan.Warnings, quotas: found.Quotas, verb: "create"}
	var phases []string
	for _, phase := range lifecycle.Phases() {
		for _, s := range found.Plan.Steps {
			if s.Phase == phase {
				phases = append(phases, string(phase))
				break
			}
		}
	}
	if len(phases) > 0 {
		steps := fmt.Sprintf("%d, to the end of the %s phase", len(found.Plan.Steps), phases[len(phases)-1])
		r.facts = append(r.facts, lifecycle.Fact{Name: "Steps", Value: steps})
	}
	r.facts = append(r.facts, lifecycle.Fact{Name: "Saved as", Value: path})
	return r
}

// figures gives a quota's name with its unit, and its numbers as used+needed/limit.
func figures(q provision.Quota) (name, numbers string) {
	name, write := q.Name, strconv.Itoa
	if q.Name == provision.QuotaRAM {
		name, write = "RAM in GB", gigabytes
	}
	switch {
	case !q.Known:
		return name, "?+" + write(q.Needed) + "/?"
	case q.Limit < 0:
		return name, write(q.Used) + "+" + write(q.Needed) + "/∞"
	}
	return name, strings.Join([]string{write(q.Used), "+", write(q.Needed), "/", write(q.Limit)}, "")
}
