package wizard

import (
	"context"
	"errors"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/ops/create"
)

// waitTimeout bounds one wait for the cloud.
const waitTimeout = 2 * time.Minute

// dialog puts questions and waits to the user, and recovers from a missing password or a failed request.
type dialog struct {
	asker asker
	// page returns what surrounds the next question.
	page         func() page
	givePassword func(prompt, password string)
}

func (d dialog) ask(ctx context.Context, q question) (string, error) {
	q.page = d.page()
	return d.asker.ask(ctx, q)
}

// askInto leaves the field as it was if the user goes back.
func (d dialog) askInto(ctx context.Context, field *string, q question) error {
	answer, err := d.ask(ctx, q)
	if err == nil {
		*field = answer
	}
	return err
}

// await does work until it succeeds, asking for the passwords that it needs,
// and what to do when it fails.
func (d dialog) await(ctx context.Context, what string, work func(context.Context) error) error {
	for {
		err := d.asker.wait(ctx, d.page(), what, func(ctx context.Context) error { return bounded(ctx, what, work) })
		var wanted *create.PasswordError
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil, errors.Is(err, errBack):
			return err
		case errors.As(err, &wanted):
			err = d.askPassword(ctx, wanted)
		default:
			err = d.askToRetry(ctx, err)
		}
		if err != nil {
			return err
		}
	}
}

func bounded(ctx context.Context, what string, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return failure.New(failure.Failed, "gave up after %s of waiting for %s", waitTimeout, what).
			WithFix("Check that this machine can reach the cloud (VPN, proxy, firewall).")
	}
	return err
}

func (d dialog) askPassword(ctx context.Context, wanted *create.PasswordError) error {
	q := question{
		title: strings.TrimSuffix(wanted.Prompt, ": "), secret: true,
		help: "clouds.yaml does not contain it. What you type is not shown, and is not saved.",
	}
	if wanted.Rejected {
		q.lastErr = badInput("Type it again. If it is right, check the user, domain and project in clouds.yaml.", "the cloud rejected that password")
	}
	for {
		password, err := d.ask(ctx, q)
		if err != nil {
			return err
		}
		if password != "" {
			d.givePassword(wanted.Prompt, password)
			return nil
		}
	}
}

// askToRetry returns nil for another try.
func (d dialog) askToRetry(ctx context.Context, lastErr error) error {
	switch answer, err := d.ask(ctx, question{
		title: "That did not work", lastErr: lastErr, defaultAnswer: "again",
		choices: []choice{action("again", "Try again"), action("back", "Go back"), action("quit", "Quit")},
	}); answer {
	case "back":
		return errBack
	case "quit":
		return lastErr
	default:
		return err
	}
}
