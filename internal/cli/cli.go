// Package cli is kcl's command line: flags, wiring and exit codes.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/sandbox"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

const maxPatience = 100

// Process is what a command may use of the world.
type Process struct {
	// Program is the path or name by which kcl was started.
	Program        string
	Args           []string
	Getenv         func(string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals carries Ctrl-C and SIGTERM.
	Signals <-chan os.Signal
	// Now is kcl's clock. Nil means the system's.
	Now func() time.Time
}

// Main runs kcl as this process, and returns its exit code.
func Main() int {
	sandbox.Init()
	return Run(Process{Program: os.Args[0], Args: os.Args[1:], Getenv: os.Getenv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Signals: notify()})
}

// app is the state that the commands of one run share.
type app struct {
	Process
	interrupts *interrupts

	cloud, region, cluster, id, output string
	// argument is the cluster that the command's NAME argument gives.
	argument              string
	timeout               time.Duration
	patience              int
	debug, plain, timings bool
	// reportsGone is set for a command that is of use also when someone has deleted the cluster.
	reportsGone bool
	// parsed is false while an error can only be one of usage.
	parsed bool
}

// Run runs one command line, and returns its exit code.
func Run(p Process) int {
	stdout := &checkedWriter{Writer: p.Stdout}
	p.Stdout = stdout
	a := &app{Process: p, interrupts: watch(p.Signals)}
	defer a.interrupts.close()
	root := a.rootCommand()
	root.SetArgs(p.Args)
	root.SetIn(p.Stdin)
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	cmd, err := root.ExecuteContextC(a.interrupts.first)
	if lost := stdout.failure(err); lost != nil {
		err, a.parsed = lost, true
	}
	return a.exit(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               a.name(),
		Short:             "Kubernetes and Swarm clusters on OpenStack, from a clouds.yaml and a stock image",
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.begin,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.cloud, "os-cloud", "", "the clouds.yaml entry (default: OS_CLOUD, the file's cloud, the cluster's, or the only entry)")
	flags.StringVar(&a.region, "os-region-name", "", "the region (default: OS_REGION_NAME, the cluster's, or the entry's)")
	flags.StringVarP(&a.cluster, "cluster", "c", "", "the cluster's name or ID (default: KCL_CLUSTER, or the only cluster)")
	flags.StringVar(&a.id, "id", "", "the cluster's ID, where its name is not enough")
	flags.StringVarP(&a.output, "output", "o", "text", "text or json")
	flags.DurationVar(&a.timeout, "timeout", 0, "give up after this long, such as 20m (each step has its own limit too)")
	flags.IntVar(&a.patience, "patience", 1, "multiply each step's own time limit, for slow machines")
	flags.BoolVar(&a.debug, "debug", false, "log each request and node command, without their content")
	flags.BoolVar(&a.plain, "plain", false, "write lines, not full screens, also on a terminal")
	root.AddCommand(a.applyCommand(), a.scaleCommand(), a.upgradeCommand(), a.replaceCommand(), a.rebootCommand(), a.repairCommand())
	root.AddCommand(
		a.createCommand(), a.deleteCommand(), a.unprotectCommand(), a.listCommand(), a.statusCommand(), a.logsCommand(), a.sshCommand(),
		a.configCommand(), a.kubeconfigCommand(), a.dockerEnvCommand(), a.validateCommand(), a.renderCommand(), a.schemaCommand(), a.versionCommand(), a.sandboxCommand(),
		a.rotateCommand(), a.flannelCommand(), a.imageCommand(), a.mirrorCommand(), a.cloudCommand(), a.versionsCommand(),
	)
	root.AddCommand(a.diagnoseCommands()...)
	root.AddCommand(a.handoverCommands()...)
	root.AddCommand(a.backupCommand(), a.snapshotsCommand(), a.restoreCommand())
	a.complete(root)
	return root
}

// Commands returns the tree of commands, for the manual.
func Commands() *cobra.Command { return (&app{}).rootCommand() }

// name is what the user types. Another project's program is called kcl too, so this one may have been renamed.
func (p Process) name() string {
	name := strings.TrimSuffix(filepath.Base(p.Program), ".exe")
	if !regexp.MustCompile(`^\w[\w.-]*$`).MatchString(name) {
		return "kcl"
	}
	return name
}

func (a *app) begin(cmd *cobra.Command, args []string) error {
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return err
	}
	a.parsed = true
	if a.output != "text" && a.output != "json" {
		return usage("there is no output format %q", a.output).WithFix("Choose text or json.")
	}
	if a.timeout < 0 {
		return usage("--timeout is below zero").WithFix("Write one like 20m.")
	}
	if a.patience < 1 || a.patience > maxPatience {
		return usage("--patience is not from 1 to %d", maxPatience).WithFix("Write one like 3.")
	}
	cmd.SetContext(a.interrupts.limit(a.timeout))
	a.reportsGone = slices.Contains([]string{"status", "doctor", "bundle", "config"}, cmd.Name())
	// create takes its cluster from the file.
	if cmd.Flag("yes") != nil && cmd.Name() != "create" {
		if strings.Contains(cmd.Use, "NAME") && slices.Contains(args, "") {
			return usage("the cluster's name is empty").WithFix("Give a name or an ID.")
		}
		return refuseEmpty(cmd, "cluster", "id", "pool", "remove", "snapshot")
	}
	return nil
}

// refuseEmpty keeps a script's unset variable from choosing a flag's default.
func refuseEmpty(cmd *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if f := cmd.Flag(name); f != nil && f.Changed && (f.Value.String() == "" || f.Value.String() == "[]") {
			return usage("--%s is empty", name).WithFix("Give it a value, or leave it out.")
		}
	}
	return nil
}

func usage(format string, args ...any) *failure.Error {
	return failure.New(failure.BadInput, format, args...)
}

// exitStatus ends kcl with a code and no message.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func (a *app) exit(cmd *cobra.Command, err error) int {
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case !a.parsed:
		err = usage("%w", err).WithFix("See `%s --help`.", cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		err = failure.New(failure.Interrupted, "interrupted")
	case cmd.Context().Err() != nil && errors.Is(err, context.DeadlineExceeded):
		err = failure.New(failure.Failed, "the --timeout of %s is over: %w", a.timeout, err).WithFix("Allow more time.")
	}
	code := map[failure.Class]int{
		failure.Failed: 1, failure.Transient: 1, failure.BadInput: 2, failure.Refused: 3, failure.Interrupted: 130,
	}[failure.Describe(err).Class]
	report.Error(a.Stderr, err)
	if a.json() {
		_ = a.encode(errorEvent(err, code)) // The error is on stderr already.
	}
	return code
}

func errorEvent(err error, code int) any {
	var problems clusterfile.Problems
	errors.As(err, &problems)
	described := failure.Describe(err)
	return struct {
		Schema   int                  `json:"schema"`
		Kind     string               `json:"kind"`
		Error    string               `json:"error"`
		Fix      string               `json:"fix,omitempty"`
		Evidence []string             `json:"evidence,omitempty"`
		Problems clusterfile.Problems `json:"problems,omitempty"`
		Exit     int                  `json:"exit"`
	}{engine.Schema, "error", err.Error(), described.Fix, described.Evidence, problems, code}
}

func (a *app) json() bool { return a.output == "json" }

// encode writes one line of JSON to stdout.
func (a *app) encode(value any) error {
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (a *app) env(ctx context.Context) (session.Env, error) {
	home, err := state.FindHome(a.Getenv)
	env := session.Env{Home: home, Getenv: a.Getenv, Now: a.Now, Cloud: a.cloud, Region: a.region, Log: slog.New(slog.DiscardHandler)}
	env.Selectors = a.selectors()
	env.Logins = session.NewKeyring(home)
	env.Note = func(message string) { report.Line(a.Stderr, "%s", message) }
	if a.debug {
		env.Log = slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	if a.interactive() {
		env.AskPassword = func(prompt string) (string, error) { return a.askPassword(ctx, prompt) }
		env.Tell = func(message string) { report.Line(a.Stderr, "%s", message) }
	}
	return env, err
}

// withCluster opens the selected cluster for use. The nodes may help to select it.
func (a *app) withCluster(ctx context.Context, nodes []string, use func(*existing.Cluster) error) error {
	env, err := a.env(ctx)
	if err != nil {
		return err
	}
	cluster, err := existing.Open(env, a.cluster, nodes...)
	if err != nil {
		return err
	}
	cluster.PullState(ctx)
	defer cluster.Close()
	if err := cluster.Gone(); err != nil && !a.reportsGone {
		return err
	}
	return use(cluster)
}
