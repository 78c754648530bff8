package wizard

import (
	"context"
	"errors"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/choose"
)

// patience bounds one wait for the cloud.
const patience = 2 * time.Minute

type interview struct {
	Options
	user  asker
	topic string

	place create.Place
	// offer is that of offerOf.
	offer   create.Offer
	offerOf create.Place
	image   choose.Image
	answers preflight.Answers
	path    string
}

type step struct {
	topic string
	run   func(context.Context) error
}

func (v *interview) steps() []step {
	return []step{
		{"cloud", v.askCloud},
		{"cloud", v.askRegion},
		{"cloud", v.lookAround},
		{"name", v.askName},
		{"image", v.askEngine},
		{"image", v.askImage},
		{"image", v.askOS},
		{"flavor", v.askFlavor},
		{"workers", v.askControlPlane},
		{"workers", v.askWorkers},
		{"network", v.askNetwork},
		{"access", v.askAccess},
		{"review", v.askToGoAhead},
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
	file, _ := v.answers.File() // Saving it reports an error.
	at := page{topic: v.topic, file: string(file)}
	if v.topic != "cloud" {
		at.where = v.offer.Where
	}
	return at
}

func (v *interview) ask(ctx context.Context, q question) (string, error) {
	q.page = v.page()
	return v.user.ask(ctx, q)
}

// askInto leaves the field as it was if the user goes back.
func (v *interview) askInto(ctx context.Context, field *string, q question) error {
	answer, err := v.ask(ctx, q)
	if err == nil {
		*field = answer
	}
	return err
}

// await does work until it succeeds, asking for the passwords that it needs,
// and what to do when it fails.
func (v *interview) await(ctx context.Context, what string, work func(context.Context) error) error {
	for {
		err := v.user.wait(ctx, v.page(), what, func(ctx context.Context) error { return bounded(ctx, what, work) })
		var wanted *create.PasswordError
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil, errors.Is(err, errBack):
			return err
		case errors.As(err, &wanted):
			err = v.askPassword(ctx, wanted)
		default:
			err = v.askToRetry(ctx, err)
		}
		if err != nil {
			return err
		}
	}
}

func bounded(ctx context.Context, what string, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return failure.New(failure.Failed, "gave up after %s of waiting for %s", patience, what).
			WithFix("Check that this machine can reach the cloud (VPN, proxy, firewall).")
	}
	return err
}

func (v *interview) askPassword(ctx context.Context, wanted *create.PasswordError) error {
	q := question{
		title: strings.TrimSuffix(wanted.Prompt, ": "), secret: true,
		help: "clouds.yaml has none. What you type is not shown, and is not saved.",
	}
	if wanted.Rejected {
		q.trouble = mistake("Type it again. If it is right, check the user, domain and project in clouds.yaml.", "the cloud rejected that password")
	}
	for {
		password, err := v.ask(ctx, q)
		if err != nil {
			return err
		}
		if password != "" {
			v.Guide.GivePassword(wanted.Prompt, password)
			return nil
		}
	}
}

// askToRetry returns nil for another try.
func (v *interview) askToRetry(ctx context.Context, trouble error) error {
	switch answer, err := v.ask(ctx, question{
		title: "That did not work", trouble: trouble, standard: "again",
		choices: []choice{action("again", "Try again"), action("back", "Go back"), action("quit", "Quit")},
	}); answer {
	case "back":
		return errBack
	case "quit":
		return trouble
	default:
		return err
	}
}

func action(value string, cells ...string) choice { return choice{value: value, cells: cells} }
