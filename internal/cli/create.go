package cli

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

func addFileFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVarP(path, "file", "f", "", "the cluster file, or - for standard input")
}

// readFile parses the cluster file, and returns the environment to use it in.
func (a *app) readFile(ctx context.Context, path string) (session.Env, clusterfile.Document, error) {
	env, err := a.env(ctx)
	name, reader := "standard input", a.Stdin
	switch {
	case err != nil:
		return env, clusterfile.Document{}, err
	case path == "":
		return env, clusterfile.Document{}, usage("no cluster file is named").WithFix("Pass -f FILE. The least that it holds is name, image and flavor.")
	case path != "-":
		file, err := os.Open(path)
		if err != nil {
			return env, clusterfile.Document{}, usage("%w", err).WithFix("Pass -f with the path of a cluster file.")
		}
		defer file.Close()
		name, reader = path, file
	}
	doc, err := await(ctx, func() (clusterfile.Document, error) { return clusterfile.Parse(name, reader) })
	return env, doc, err
}

func (a *app) createCommand() *cobra.Command {
	var (
		path, until string
		consent     consent
	)
	cmd := &cobra.Command{
		Use:     "create [-f FILE]",
		Short:   "Make a cluster, or go on with one that was interrupted",
		Example: "  kcl create    # on a terminal, asks and writes the file\n  kcl create -f spec.yaml --dry-run\n  kcl create -f spec.yaml --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if path == "" && a.interactive() && !a.json() {
				return a.createByWizard(cmd, until, consent.dryRun)
			}
			env, file, err := a.readFile(cmd.Context(), path)
			if err != nil {
				return err
			}
			return a.create(cmd.Context(), env, file, until, consent)
		},
	}
	addFileFlag(cmd, &path)
	consent.addFlags(cmd)
	cmd.Flags().StringVar(&until, "until", "", "stop after this phase: "+strings.Join(phaseNames(), ", "))
	cmd.Flags().BoolVar(&a.timings, "timings", false, "afterwards, print the steps that decided how long it took")
	return cmd
}

func (a *app) create(ctx context.Context, env session.Env, file clusterfile.Document, until string, c consent) error {
	began := time.Now()
	op, checked, err := create.PlanFile(ctx, env, file, preflight.Options{Until: until, DryRun: c.dryRun})
	if err != nil {
		return err
	}
	defer op.Close()
	var run report.Run
	preflight := time.Since(began)
	if a.timings {
		op.Observe = run.Apply
	}
	if err := a.operate(ctx, op, c); err != nil || c.dryRun {
		return err
	}
	switch {
	case a.timings && a.json():
		return a.encode(run.Timings(preflight, checked.KeyTime))
	case a.json():
		return nil
	case a.timings:
		report.CriticalPath(a.Stderr, run.Timings(preflight, checked.KeyTime))
	}
	a.created(op, until)
	return nil
}

func (a *app) created(op *operation.Operation, until string) {
	name, file := op.Plan.Cluster, op.Store.Cluster().Spec
	if until != "" && until != "verify" {
		report.Line(a.Stdout, "Cluster %s has passed the %s phase. Without --until, the same command goes on to the end.", name, until)
		return
	}
	report.Line(a.Stdout, "Cluster %s is ready.", name)
	connect := a.name() + " kubeconfig -c " + name + " --merge"
	if file.Engine == spec.EngineSwarm {
		connect = `eval "$(` + a.name() + ` docker-env -c ` + name + `)"`
	}
	for _, next := range []string{connect, a.name() + " status -c " + name, a.name() + " logs " + name + "-" + op.Tails.Nodes()[0].Name} {
		report.Line(a.Stderr, "  %s", next)
	}
	if len(file.Access.SSHKeys) == 0 {
		report.Line(a.Stderr, "The cluster has no SSH key of yours, so you lose access to it if the state on this machine is lost. Save a copy, and keep it elsewhere:")
		report.Line(a.Stderr, "  %s export %s.age -c %s", a.name(), name, name)
	}
}

func phaseNames() (names []string) {
	for _, phase := range operation.Phases() {
		names = append(names, string(phase))
	}
	return names
}
