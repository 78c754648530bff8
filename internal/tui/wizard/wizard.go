// Package wizard asks what a new cluster should be, and writes its file.
//
// The interview is plain code that asks one question after another. An asker
// puts them to the user, on a full screen or as lines.
package wizard

import (
	"context"
	"errors"
	"io"

	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
)

// Terminal is where the questions are asked.
type Terminal struct {
	In      io.Reader
	Out     io.Writer
	Environ []string
	// Plain asks line by line, and reads the answers with ReadLine and ReadPassword.
	Plain        bool
	ReadLine     func(context.Context) (string, error)
	ReadPassword func(ctx context.Context, prompt string) (string, error)
}

// Guide is the wizard's view of the cloud. create.Guide describes its methods.
type Guide interface {
	Clouds() ([]create.CloudEntry, error)
	Regions(ctx context.Context, cloud string) ([]string, error)
	Offer(context.Context, create.Place) (create.Offer, error)
	Check(preflight.Answers) error
	Needs(create.Offer, preflight.Answers) ([]resource.Quota, error)
	Review(context.Context, create.Place, preflight.Answers) (create.Review, error)
	GivePassword(prompt, password string)
}

// Sandbox is the local cloud that is offered to a user who has no other.
type Sandbox struct {
	// Boots reports whether the sandbox can boot real servers on this machine.
	Boots func(context.Context) bool
	// Start is called on the normal screen, and may write there.
	Start func(context.Context) (Guide, error)
}

// Options is what the wizard works with.
type Options struct {
	Guide   Guide
	Sandbox Sandbox
	// Dir is where the cluster file goes.
	Dir string
	// DryRun says that only a plan follows.
	DryRun bool
}

// Result is a cluster file that the user has reviewed and agreed to.
type Result struct {
	Path  string
	Place create.Place
}

// Run asks until the review is agreed to. After Ctrl-C its error is context.Canceled.
func Run(ctx context.Context, t Terminal, o Options) (Result, error) {
	for {
		var result Result
		talk := func(ctx context.Context, user asker) (err error) {
			result, err = newInterview(o, user).run(ctx)
			return err
		}
		var err error
		if t.Plain {
			err = talk(ctx, &lines{Terminal: t})
		} else {
			err = onScreen(ctx, t, talk)
		}
		if !errors.Is(err, errSandbox) {
			return result, err
		}
		if o.Guide, err = o.Sandbox.Start(ctx); err != nil {
			return Result{}, err
		}
	}
}
