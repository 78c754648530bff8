package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/cloudtest"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/ops/destroy"
	"example.com/kcl/internal/ops/replace"
	"example.com/kcl/internal/ops/restore"
	"example.com/kcl/internal/ops/scale"
	"example.com/kcl/internal/ops/verify"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// cloudTestOptions are the flags of `kcl cloud test`.
type cloudTestOptions struct {
	cloudtest.Options
	path, reportPath  string
	yes, dryRun, keep bool
}

func newCloudTestCommand(a *app) *cobra.Command {
	var opts cloudTestOptions
	cmd := &cobra.Command{
		Use:     "test",
		Short:   "Create a small cluster, operate it, delete it, and write a report",
		Example: "  kcl cloud test\n  kcl cloud test --image debian-13 --flavor m1.medium --yes\n  kcl cloud test -f cluster.yaml    # with that file's network, bastion and mirrors",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return testCloud(cmd.Context(), a, opts) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&opts.path, "file", "f", "", "a cluster file to start from; its name, workers, manifests, object storage and external etcd are left out")
	flags.StringVar(&opts.Image, "image", "", "the image's name or ID (default: the file's, or the most likely one)")
	flags.StringVar(&opts.Flavor, "flavor", "", "the flavor's name or ID (default: the file's, or the smallest that fits)")
	flags.StringVar(&opts.reportPath, "report", "", "the file to write the report to, which must not exist (default: the cluster's name with .txt)")
	flags.BoolVar(&opts.keep, "keep", false, "keep the cluster if the test fails")
	flags.BoolVarP(&opts.yes, "yes", "y", false, "do not ask for confirmation")
	flags.BoolVar(&opts.dryRun, "dry-run", false, "print the plan and change nothing")
	return cmd
}

func testCloud(ctx context.Context, a *app, opts cloudTestOptions) error {
	test, err := prepareCloudTest(ctx, a, opts)
	if err != nil {
		return err
	}
	op, checked, err := create.PlanFile(ctx, test.Env, test.File, preflight.Options{DryRun: opts.dryRun})
	if err != nil {
		return err
	}
	defer op.Close()
	if opts.dryRun && a.json() {
		return a.encode(op.Plan)
	}
	report.Plan(a.console.Err, op.Plan)
	report.QuotaNeeds(a.console.Err, checked.Quotas)
	a.console.Notef("kcl then verifies, scales, replaces a node, restores a snapshot, and deletes the cluster. Verifying may use one more volume, load balancer and floating IP.")
	if opts.dryRun {
		return nil
	}
	if !opts.yes {
		if err := a.console.Confirm(ctx, "Run the test?"); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(cmp.Or(opts.reportPath, test.Name+".txt"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return usage("could not create the report: %w", err).WithFix("Pass --report with the path of a new file.")
	}
	defer ignoreBrokenPipes()()
	test.Describe(buildVersion(), op.Plan, op.Store)
	run := cloudTestRun{app: a, test: test, store: op.Store, reportFile: file}
	err = run.operate(ctx, op)
	return run.finish(errors.Join(err, run.cleanUp(err != nil && opts.keep)))
}

func prepareCloudTest(ctx context.Context, a *app, opts cloudTestOptions) (*cloudtest.Test, error) {
	if a.flags.cluster != "" || a.flags.id != "" {
		return nil, usage("the test creates its own cluster").WithFix("Omit -c and --id.")
	}
	var base clusterfile.Document
	env, err := a.env(ctx)
	if opts.path != "" {
		env, base, err = a.readFile(ctx, opts.path)
	}
	if err != nil {
		return nil, err
	}
	return cloudtest.Prepare(ctx, env, base, opts.Options)
}

// cloudTestRun runs the stages of a confirmed test.
type cloudTestRun struct {
	app  *app
	test *cloudtest.Test
	// store is the state as the create left it.
	store      *state.Store
	reportFile *os.File
}

type stagePlanner func(context.Context) (*operation.Operation, error)

// operate stops at the first stage that fails.
func (r cloudTestRun) operate(ctx context.Context, creation *operation.Operation) error {
	env, record := r.test.Env, r.store.Cluster()
	target := operation.Target{Command: r.app.program + " cloud test"}
	oneByOne := rollout.Options{MaxUnavailable: 1, DrainTimeout: rollout.DefaultDrainTimeout}
	verifyName, balancer := "verify", record.HasServiceBalancers()
	if record.Choices.Addons.CinderCSI {
		verifyName += ", with a volume"
	} else {
		r.test.Skip("volume", "Cinder CSI is off")
	}
	if balancer {
		verifyName += ", with a load balancer"
	} else {
		r.test.Skip("load balancer", "this cluster creates no load balancers for Services")
	}
	type stage struct {
		name string
		plan stagePlanner
	}
	stages := []stage{
		{"create", func(context.Context) (*operation.Operation, error) { return creation, nil }},
		{verifyName, func(ctx context.Context) (*operation.Operation, error) {
			return verify.Plan(ctx, env, target, verify.Options{LoadBalancer: balancer})
		}},
		{"scale", func(ctx context.Context) (*operation.Operation, error) {
			return scale.Plan(ctx, env, target, cloudtest.Pool, 1, oneByOne)
		}},
		{"replace", func(ctx context.Context) (*operation.Operation, error) {
			firstWorker := target
			firstWorker.Nodes = []string{fmt.Sprint("node-", record.Spec.ControlPlane.Count)}
			return replace.Plan(ctx, env, firstWorker, oneByOne)
		}},
	}
	if record.Spec.Swarm() || record.Spec.Backup.Disabled {
		r.test.Skip("restore", "the cluster takes no snapshots")
	} else {
		stages = append(stages, stage{"restore", func(ctx context.Context) (*operation.Operation, error) {
			return restore.Plan(ctx, env, target, restore.Options{Snapshot: "latest"})
		}})
	}
	for _, s := range stages {
		if err := r.stage(ctx, r.app.interrupts.second, s.name, s.plan); err != nil {
			return fmt.Errorf("the test failed at %s: %w", s.name, err)
		}
	}
	return nil
}

// stage plans and runs one operation, and records it. It starts no new step once ctx has ended, and aborts once abort has.
func (r cloudTestRun) stage(ctx, abort context.Context, name string, plan stagePlanner) error {
	r.app.console.Notef("==> %s", name)
	began, progress, run := time.Now(), report.NewProgress(r.app.console.Err), &report.Run{}
	var notes []string
	op, err := plan(ctx)
	if err == nil {
		op.AllowDestroy = true
		err = op.Run(abort, engine.Options{TimeoutFactor: r.app.flags.patience, Stop: ctx.Done(), Events: func(event engine.Event) {
			progress.Event(event)
			run.Apply(event)
		}})
		notes = slices.Concat(op.Plan.Warnings, op.Remarks())
		op.Close()
	}
	if errors.Is(err, context.Canceled) {
		err = failure.New(failure.Interrupted, "%w", err)
	}
	var details strings.Builder
	report.Summary(&details, run)
	if report.Warnings(&details, notes); err != nil {
		report.Error(&details, err)
	}
	r.test.Record(name, began, err, details.String(), r.store)
	return err
}

// cleanUp deletes the cluster, and then looks for leaks without its state. Only a second Ctrl-C stops it.
func (r cloudTestRun) cleanUp(keep bool) error {
	ctx, id := r.app.interrupts.untimed, r.store.Cluster().ID
	command := fmt.Sprintf("%s delete %s --id %s --delete-volumes", r.app.program, r.test.Name, id)
	if keep {
		r.test.Skip("delete", "the cluster was kept")
		r.app.console.Notef("The cluster is kept. To delete it, run `%s`.", command)
		return nil
	}
	env := r.test.Env.Selecting(session.Selector{Source: "the test", Value: id, Kind: session.ByID})
	err := r.stage(ctx, ctx, "delete", func(ctx context.Context) (*operation.Operation, error) {
		return destroy.Delete(ctx, env, destroy.Options{DeleteVolumes: true, IgnoreNotFound: true})
	})
	if err != nil {
		r.app.console.Notef("The test's cluster still exists. To delete it, run `%s`.", command)
		return fmt.Errorf("could not delete the test's cluster: %w", err)
	}
	began, details := time.Now(), &strings.Builder{}
	unchecked, err := findLeaks(ctx, env)
	if report.Warnings(details, unchecked); err != nil {
		report.Error(details, err)
	}
	r.test.Record("no leaks", began, err, details.String(), r.store)
	return err
}

// findLeaks also returns the warnings about what it could not list.
func findLeaks(ctx context.Context, env session.Env) (warnings []string, err error) {
	op, err := destroy.Delete(ctx, env, destroy.Options{DryRun: true, DeleteVolumes: true, IgnoreNotFound: true})
	if err != nil {
		return nil, fmt.Errorf("could not check for leaked resources: %w", err)
	}
	defer op.Close()
	var left []string
	for _, leaked := range op.Plan.Removes {
		left = append(left, leaked.Kind+" "+leaked.ID)
	}
	for _, kept := range op.Plan.Keeps {
		left = append(left, kept.Kind+" "+kept.ID+": "+kept.Why)
	}
	if len(left) > 0 {
		err = failure.New(failure.Failed, "some of the cluster's resources remain after its deletion").WithEvidence(left).WithFix("Delete them with the openstack CLI.")
	}
	return op.Plan.Warnings, err
}

// finish writes the report, and returns the test's error.
func (r cloudTestRun) finish(testErr error) error {
	var text strings.Builder
	report.CloudTest(&text, r.test.Report)
	_, err := r.reportFile.WriteString(text.String())
	if err = errors.Join(err, r.reportFile.Close()); err != nil {
		return errors.Join(testErr, failure.New(failure.Failed, "could not write the report: %w", err).WithEvidence([]string{text.String()}))
	}
	r.app.console.Notef("The report is in %s. Read it before you share it.", r.reportFile.Name())
	if err := printResult(r.app, r.test.Report, report.CloudTestSummary); testErr == nil {
		return err
	}
	// The advice of a stage is about a cluster that may no longer exist.
	described := failure.Describe(testErr)
	described.Fix = strings.TrimSpace(described.Fix + " To look at the cluster after such a failure, run the test with --keep.")
	if described.Class != failure.Interrupted {
		described.Class = failure.Failed
	}
	return &described
}
