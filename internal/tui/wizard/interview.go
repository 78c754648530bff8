package wizard

import (
	"context"
	"errors"

	"example.com/kcl/internal/ops/create"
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
		{"access", v.askAccess},
		{"review", v.askToConfirm},
	}
}

// run takes the steps in order. Going back returns to the last one that asked.
func (v *interview) run(ctx context.Context) (Result, error) {
	var asked []int
	for steps, i := v.steps(), 0; i < len(steps); {
		v.topic = steps[i].topic
		switch err := steps[i].run(ctx); {
		case err == nil:
			asked, i = append(asked, i), i+1
		case errors.Is(err, errSkip):
			i++
		case !errors.Is(err, errBack):
			return Result{}, err
		case len(asked) > 0:
			asked, i = asked[:len(asked)-1], asked[len(asked)-1]
		default:
			i = 0
		}
	}
	return Result{Path: v.path, Place: v.place}, nil
}

func (v *interview) page() page {
	file, _ := v.draft.answers.File() // Saving it reports an error.
	at := page{topic: v.topic, file: string(file)}
	if v.topic != "cloud" {
		at.where = v.draft.offer.Where
	}
	return at
}

func action(value string, cells ...string) choice { return choice{value: value, cells: cells} }
