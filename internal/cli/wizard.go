package cli

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/cli/sandboxcmd"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/sandbox"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/machine"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/tui/wizard"
)

// guidedCreate is a create whose cluster file the wizard writes.
type guidedCreate struct {
	app   *app
	opts  createOptions
	guide *create.Guide
	// inSandbox is set once the user has chosen the sandbox as the cloud.
	inSandbox bool
}

func createWithWizard(ctx context.Context, a *app, opts createOptions) error {
	g := &guidedCreate{app: a, opts: opts}
	guide, err := g.newGuide(ctx)
	if err != nil {
		return err
	}
	terminal := wizard.Terminal{
		In: a.console.In, Out: a.console.Err, Environ: os.Environ(), Plain: !a.fullScreen(),
		ReadPassword: a.console.ReadPassword, ReadLine: a.console.LineReader(),
	}
	result, err := wizard.Run(ctx, terminal, wizard.Options{
		Guide: guide, Dir: ".", DryRun: opts.runner.dryRun,
		Sandbox: wizard.Sandbox{
			Boots: func(ctx context.Context) bool { return !sandboxOptions(ctx).NoNodes },
			Start: g.startSandbox,
		},
	})
	if err != nil {
		return err
	}
	return g.create(ctx, result)
}

func (g *guidedCreate) newGuide(ctx context.Context) (wizard.Guide, error) {
	env, err := g.app.env(ctx)
	if err != nil {
		return nil, err
	}
	g.guide, err = create.NewGuide(env, g.opts.until)
	return g.guide, err
}

// create creates the cluster from the file that the wizard has saved.
func (g *guidedCreate) create(ctx context.Context, result wizard.Result) error {
	a, commands := g.app, g.equivalentCommands(result)
	a.console.Notef("Saved %s. This command does the same without questions:", result.Path)
	for _, command := range commands {
		a.console.Notef("  %s", command)
	}
	a.console.Notef("")
	_, file, err := a.readFile(ctx, result.Path)
	if err != nil {
		return err
	}
	if err := g.createOrPlan(ctx, g.guide.Env(result.Place), file); err != nil {
		// Running the wizard again would create a second cluster.
		described := failure.Describe(err)
		return described.WithFix("%s", strings.TrimSpace(described.Fix+" The command to run again is: "+strings.Join(commands, "; ")))
	}
	if g.inSandbox {
		a.console.Notef("To use it from this shell, first run: %s", g.sandboxEnvCommand())
	}
	return nil
}

// createOrPlan creates the cluster. A dry run prints the plan without its list of steps, which would scroll the rest off the screen.
func (g *guidedCreate) createOrPlan(ctx context.Context, env session.Env, file clusterfile.Document) error {
	if !g.opts.runner.dryRun {
		// The wizard has already asked for confirmation.
		g.opts.runner = &runner{app: g.app, yes: true}
		return createCluster(ctx, g.app, env, file, g.opts)
	}
	op, _, err := create.PlanFile(ctx, env, file, preflight.Options{Until: g.opts.until, DryRun: true})
	if err != nil {
		return err
	}
	defer op.Close()
	report.BriefPlan(g.app.console.Out, op.Plan)
	return nil
}

// equivalentCommands returns the shell commands that do what the wizard does, without questions.
func (g *guidedCreate) equivalentCommands(result wizard.Result) []string {
	words := []string{g.app.program, "create", "-f", result.Path}
	if other := g.app.process.Getenv("OS_CLOUD"); other != "" && other != result.Place.Cloud && !g.inSandbox {
		words = append(words, "--os-cloud", result.Place.Cloud)
	}
	if result.Place.Region != "" {
		words = append(words, "--os-region-name", result.Place.Region)
	}
	if g.opts.until != "" {
		words = append(words, "--until", g.opts.until)
	}
	if g.opts.runner.dryRun {
		words = append(words, "--dry-run")
	} else {
		words = append(words, "--yes")
	}
	bare := regexp.MustCompile(`^[\w./-]+$`)
	for i, word := range words {
		if !bare.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	if g.inSandbox {
		return []string{g.sandboxEnvCommand(), strings.Join(words, " ")}
	}
	return []string{strings.Join(words, " ")}
}

func (g *guidedCreate) sandboxEnvCommand() string {
	return `eval "$(` + g.app.program + ` sandbox env)"`
}

// sandboxOptions returns the options of the running sandbox. If none runs, it asks for nodes if this user can boot them.
func sandboxOptions(ctx context.Context) sandbox.Options {
	if s, err := sandbox.FromEnvironment(); err == nil {
		if status, err := s.Status(ctx); err == nil && status.Options != nil {
			return *status.Options
		}
	}
	return sandbox.Options{NoNodes: machine.Supported() != nil}
}

// startSandbox starts the sandbox and points the rest of this run at it, as `kcl sandbox env` would.
func (g *guidedCreate) startSandbox(ctx context.Context) (wizard.Guide, error) {
	a := g.app
	s, err := sandbox.FromEnvironment()
	if err != nil {
		return nil, err
	}
	options := sandboxOptions(ctx)
	status, err := sandboxcmd.Up(ctx, s, options, a.env, a.console.Err)
	if err != nil {
		return nil, err
	}
	a.console.Notef("The sandbox runs until you run `kcl sandbox down`.")
	phases := operation.Phases()
	if options.NoNodes && !slices.Contains(phases[:slices.Index(phases, provision.PhaseServers)], engine.Phase(g.opts.until)) {
		g.opts.until = string(provision.PhaseServers)
	}
	getenv := a.process.Getenv
	a.process.Getenv = func(name string) string {
		if name == "OS_CLIENT_CONFIG_FILE" {
			return status.CloudsFile
		}
		return getenv(name)
	}
	a.flags.cloud, a.flags.region, g.inSandbox = api.MemberCloud, "", true
	return g.newGuide(ctx)
}
