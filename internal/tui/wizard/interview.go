package wizard

import (
	"context"
	"errors"

	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
)

type interview struct {
	Options
	user  dialog
	topic string
	place create.Place
	// offerOf is the place that the draft's offer is from.
	offerOf create.Place
	draft   draft
	path    string
}

func newInterview(o Options, user asker) *interview {
	v := &interview{Options: o}
	v.user = dialog{asker: user, page: v.page, givePassword: o.Guide.GivePassword}
	return v
}

type step struct {
	topic string
	run   func(context.Context) error
}

func (v *interview) steps() []step {
	return []step{
		{"cloud", v.askCloud},
		{"cloud", v.askRegion},
		{"cloud", v.loadOffer},
		{"name", v.askName},
		{"image", v.askOrchestrator},
		{"image", v.askImage},
		{"image", v.askOS},
		{"flavor", v.askFlavor},
		{"workers", v.askControlPlane},
		{"workers", v.askZones},
		{"workers", v.askWorkers},
		{"network", v.askNetwork},
		{"network", v.askAccess},
		{"options", v.askMissingSSHKey},
		{"options", v.askOptions},
		{"review", v.askToConfirm},
	}
}

// run asks all the questions. Going back from the first one asks it again.
func (v *interview) run(ctx context.Context) (Result, error) {
	for {
		if err := v.walk(ctx, v.steps()); !errors.Is(err, errBack) {
			return Result{Path: v.path, Place: v.place}, err
		}
	}
}

// walk takes the steps in order. Going back returns to the last one that asked or, if none has, returns errBack.
func (v *interview) walk(ctx context.Context, steps []step) error {
	var asked []int
	for i := 0; i < len(steps); {
		v.topic = steps[i].topic
		switch err := steps[i].run(ctx); {
		case err == nil:
			asked, i = append(asked, i), i+1
		case errors.Is(err, errSkip):
			i++
		case errors.Is(err, errBack) && len(asked) > 0:
			asked, i = asked[:len(asked)-1], asked[len(asked)-1]
		default:
			return err
		}
	}
	return nil
}

func (v *interview) page() page {
	file, _ := v.draft.answers.File() // Saving it reports an error.
	at := page{topic: v.topic, file: string(file)}
	if v.topic != "cloud" {
		at.where = v.draft.offer.Where
	}
	return at
}

// refusedIfInvalid refuses a choice if the answers that it leads to have a mistake.
func (v *interview) refusedIfInvalid(c choice, a preflight.Answers) choice {
	if c.refusal = v.Guide.Check(a); c.refusal != nil {
		c.note = "not possible"
	}
	return c
}

func action(value string, cells ...string) choice { return choice{value: value, cells: cells} }
