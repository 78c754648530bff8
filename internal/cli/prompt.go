package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/live"
)

// terminal returns a stream's descriptor, if it is a terminal.
func terminal(stream any) (fd int, ok bool) {
	if checked, ok := stream.(*checkedWriter); ok {
		stream = checked.Writer
	}
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// interactive reports whether there is someone to ask.
func (a *app) interactive() bool {
	_, in := terminal(a.Stdin)
	_, out := terminal(a.Stderr)
	return in && out
}

// fullScreen reports whether the terminal can be taken over. --debug would write across it.
func (a *app) fullScreen() bool {
	return a.interactive() && !a.plain && !a.debug && !a.json() && a.Getenv("TERM") != "dumb"
}

// screen is on stderr, as all progress is.
func (a *app) screen() live.Terminal {
	return live.Terminal{In: a.Stdin, Out: a.Stderr, Environ: os.Environ()}
}

// await runs a read that nothing can interrupt, and leaves it behind if ctx ends first.
func await[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (a *app) askPassword(ctx context.Context, prompt string) (string, error) {
	fd, _ := terminal(a.Stdin)
	before, err := term.GetState(fd)
	if err != nil {
		return "", fmt.Errorf("ask for the password: %w", err)
	}
	fmt.Fprint(a.Stderr, report.Clean(prompt))
	defer fmt.Fprintln(a.Stderr)
	defer func() { _ = term.Restore(fd, before) }() // A read that is left behind would not turn echo on again.
	return await(ctx, func() (string, error) {
		password, err := term.ReadPassword(fd)
		return string(password), err
	})
}

// ask prints a prompt and returns the line that the user types, without the spaces around it.
func (a *app) ask(ctx context.Context, prompt string) (string, error) {
	if !a.interactive() {
		return "", usage("there is no terminal to confirm on, and nothing was changed").WithFix("Pass --yes, or --dry-run to see the plan alone.")
	}
	fmt.Fprint(a.Stderr, prompt)
	// An interrupt or the end of the input gives an answer that confirms nothing.
	answer, _ := await(ctx, func() (string, error) { return bufio.NewReader(a.Stdin).ReadString('\n') })
	return strings.TrimSpace(answer), nil
}

func (a *app) confirm(ctx context.Context, question string) error {
	answer, err := a.ask(ctx, question+" [y/N] ")
	if err != nil || strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes") {
		return err
	}
	return failure.New(failure.Interrupted, "not confirmed, and nothing was changed")
}

// confirmPlan asks whether to run the plan that was just shown.
func (a *app) confirmPlan(ctx context.Context, plan plan.Plan) error {
	switch verb := plan.Operation; {
	case verb == "delete":
		return a.confirmDeletion(ctx, plan.Cluster)
	case plan.Alters():
		return a.confirm(ctx, "Do this to cluster "+plan.Cluster+"?")
	default:
		return a.confirm(ctx, fmt.Sprintf("%s%s cluster %s?", strings.ToUpper(verb[:1]), verb[1:], plan.Cluster))
	}
}

// confirmDeletion asks for the cluster's name, because people type "y" out of habit.
func (a *app) confirmDeletion(ctx context.Context, name string) error {
	answer, err := a.ask(ctx, "To delete cluster "+name+", type its name: ")
	if err != nil || answer == name {
		return err
	}
	return failure.New(failure.Interrupted, "not confirmed, and nothing was changed").WithFix("To delete the cluster, run the command again and type %s.", name)
}
