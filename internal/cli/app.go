package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/cli/console"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/tui/look"
)

// app is what the commands of one run share: the streams, the global flags and the environment.
type app struct {
	process Process
	// program is the name that the user types to run kcl.
	program    string
	console    console.Console
	flags      globalFlags
	interrupts *interrupts

	// clusterArgument is the command's NAME argument, if it has one.
	clusterArgument string
	// parsed is false until cobra has accepted the command line. Until then, every error is a usage error.
	parsed bool
}

func newApp(p Process) *app {
	return &app{process: p, program: programName(p.Program), console: console.Console{In: p.Stdin, Out: p.Stdout, Err: p.Stderr}}
}

// programName allows for a renamed binary, because another project's binary is also called kcl.
func programName(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), ".exe")
	if !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(name) {
		return "kcl"
	}
	return name
}

// begin runs before every command. It checks the global flags, and starts the clock of --timeout.
func (a *app) begin(cmd *cobra.Command, args []string) error {
	if err := cmp.Or(cmd.ValidateRequiredFlags(), checkExclusiveFlags(cmd)); err != nil {
		return err
	}
	a.parsed = true
	if err := a.flags.validate(); err != nil {
		return err
	}
	cmd.SetContext(a.interrupts.limit(a.flags.timeout))
	// Only the commands that change something have --yes. Of those, create takes its cluster from the file.
	if cmd.Flag("yes") != nil && cmd.Name() != "create" {
		return refuseEmptyTarget(cmd, args)
	}
	return nil
}

// env returns the environment that the packages below the command line work in.
func (a *app) env(ctx context.Context) (session.Env, error) {
	home, err := state.FindHome(a.process.Getenv)
	note := func(message string) { a.console.Notef("%s", message) }
	env := session.Env{
		Home: home, Getenv: a.process.Getenv, Now: a.process.Now, NewSigningKey: a.process.NewSigningKey,
		Log: slog.New(slog.DiscardHandler), Note: note,
		Cloud: a.flags.cloud, Region: a.flags.region, Selectors: a.selectors(), Logins: session.NewKeyring(home),
	}
	if a.flags.debug {
		env.Log = slog.New(slog.NewTextHandler(a.console.Err, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	if a.console.Interactive() {
		env.AskPassword = func(prompt string) (string, error) { return a.console.ReadPassword(ctx, prompt) }
		env.Tell = note
	}
	return env, err
}

func (a *app) json() bool { return a.flags.output == "json" }

// encode writes one line of JSON to standard output.
func (a *app) encode(value any) error {
	encoder := json.NewEncoder(a.console.Out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printResult writes a command's result in the format that --output asks for.
func printResult[T any](a *app, result T, asText func(io.Writer, T)) error {
	if a.json() {
		return a.encode(result)
	}
	asText(a.console.Out, result)
	return nil
}

// mayRedraw reports whether text on a terminal may be overwritten. The log of --debug would get in the way.
func (a *app) mayRedraw() bool {
	return !a.flags.plain && !a.flags.debug && a.process.Getenv("TERM") != "dumb"
}

// fullScreen reports whether a view may take over the terminal.
func (a *app) fullScreen() bool { return a.console.Interactive() && !a.json() && a.mayRedraw() }

// screen returns the terminal of a full-screen view. It draws on standard error, as all progress does.
func (a *app) screen() look.Terminal {
	return look.Terminal{In: a.console.In, Out: a.console.Err, Environ: os.Environ()}
}

// meter returns a view of downloads and uploads, which has a progress bar if the terminal allows.
func (a *app) meter() *report.Meter {
	if !console.IsTerminal(a.console.Err) || !a.mayRedraw() {
		return report.NewMeter(a.console.Err, nil)
	}
	return report.NewMeter(a.console.Err, func() int {
		if width, _ := console.Size(a.console.Err); width > 0 {
			return width
		}
		return 80
	})
}
