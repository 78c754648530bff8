package cli

import (
	"bufio"
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/sandbox"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/machine"
	"example.com/kcl/internal/tui/wizard"
)

// guided is a create whose file the wizard writes.
type guided struct {
	*app
	cmd   *cobra.Command
	until string
	guide *create.Guide
	// inSandbox is set once the wizard has turned to the sandbox.
	inSandbox bool
}

func (a *app) createByWizard(cmd *cobra.Command, until string, dryRun bool) error {
	ctx, g := cmd.Context(), &guided{app: a, cmd: cmd, until: until}
	guide, err := g.newGuide(ctx)
	if err != nil {
		return err
	}
	result, err := wizard.Run(ctx, a.wizardTerminal(), wizard.Options{
		Guide: guide, Dir: ".", DryRun: dryRun,
		Sandbox: wizard.Sandbox{Boots: g.sandboxBoots, Start: g.startSandbox},
	})
	if err != nil {
		return err
	}
	commands := g.commands(result, dryRun)
	report.Line(g.Stderr, "Saved %s. This does the same without questions:", result.Path)
	for _, command := range commands {
		report.Line(g.Stderr, "  %s", command)
	}
	report.Line(g.Stderr, "")
	_, file, err := a.readFile(ctx, result.Path)
	if err != nil {
		return err
	}
	err = a.create(ctx, g.guide.Env(result.Place), file, g.until, consent{yes: true, dryRun: dryRun})
	if err != nil {
		// The wizard itself would make a second cluster.
		described := failure.Describe(err)
		return described.WithFix("%s", strings.TrimSpace(described.Fix+" The command to run again is: "+strings.Join(commands, "; ")))
	}
	if g.inSandbox {
		report.Line(g.Stderr, "To use it from this shell, first run: %s", g.sandboxEnv())
	}
	return nil
}

func (a *app) wizardTerminal() wizard.Terminal {
	lines := bufio.NewReader(a.Stdin)
	return wizard.Terminal{
		In: a.Stdin, Out: a.Stderr, Environ: os.Environ(), Plain: !a.fullScreen(), ReadPassword: a.askPassword,
		ReadLine: func(ctx context.Context) (string, error) {
			return await(ctx, func() (string, error) { return lines.ReadString('\n') })
		},
	}
}

func (g *guided) newGuide(ctx context.Context) (wizard.Guide, error) {
	env, err := g.env(ctx)
	if err != nil {
		return nil, err
	}
	g.guide, err = create.NewGuide(env, g.until)
	return g.guide, err
}

// commands do what the wizard does, without questions.
func (g *guided) commands(result wizard.Result, dryRun bool) []string {
	words := []string{g.name(), "create", "-f", result.Path}
	if other := g.Getenv("OS_CLOUD"); other != "" && other != result.Place.Cloud && !g.inSandbox {
		words = append(words, "--os-cloud", result.Place.Cloud)
	}
	if result.Place.Region != "" {
		words = append(words, "--os-region-name", result.Place.Region)
	}
	if g.until != "" {
		words = append(words, "--until", g.until)
	}
	if words = append(words, "--yes"); dryRun {
		words[len(words)-1] = "--dry-run"
	}
	bare := regexp.MustCompile(`^[\w./-]+$`)
	for i, word := range words {
		if !bare.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	if g.inSandbox {
		return []string{g.sandboxEnv(), strings.Join(words, " ")}
	}
	return []string{strings.Join(words, " ")}
}

// sandboxOptions are those of the sandbox that runs, or the most that this user can start.
func sandboxOptions(ctx context.Context) sandbox.Options {
	if s, err := sandbox.FromEnvironment(); err == nil {
		if status, err := s.Status(ctx); err == nil && status.Options != nil {
			return *status.Options
		}
	}
	return sandbox.Options{NoNodes: machine.Supported() != nil}
}

func (*guided) sandboxBoots(ctx context.Context) bool { return !sandboxOptions(ctx).NoNodes }

// startSandbox points the rest of this run at the sandbox, as `kcl sandbox env` would.
func (g *guided) startSandbox(ctx context.Context) (wizard.Guide, error) {
	s, err := sandbox.FromEnvironment()
	if err != nil {
		return nil, err
	}
	options, before := sandboxOptions(ctx), s.Projects()
	status, err := s.Up(ctx, options, g.Stderr)
	if err = errors.Join(err, g.archiveLostClusters(g.cmd, s, before)); err != nil {
		return nil, err
	}
	report.Line(g.Stderr, "The sandbox runs until `kcl sandbox down`.")
	phases := operation.Phases()
	if options.NoNodes && !slices.Contains(phases[:slices.Index(phases, provision.PhaseServers)], engine.Phase(g.until)) {
		g.until = string(provision.PhaseServers)
	}
	getenv := g.Getenv
	g.Getenv = func(name string) string {
		if name == "OS_CLIENT_CONFIG_FILE" {
			return status.CloudsFile
		}
		return getenv(name)
	}
	g.cloud, g.region, g.inSandbox = api.MemberCloud, "", true
	return g.newGuide(ctx)
}

func (g *guided) sandboxEnv() string { return `eval "$(` + g.name() + ` sandbox env)"` }
