package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Options adjusts a create.
type Options struct {
	// Until names the last phase to run. Empty means all.
	Until  string
	DryRun bool
	// OverQuota accepts a cluster that does not fit, so that a review can show what is missing.
	OverQuota bool
}

// Phases lists the phases that the create runs.
func (o Options) Phases() ([]engine.Phase, error) {
	var names []string
	phases := operation.Phases()
	for i, phase := range phases {
		if names = append(names, string(phase)); names[i] == o.Until {
			return phases[:i+1], nil
		}
	}
	if o.Until != "" {
		return nil, failure.New(failure.BadInput, "there is no phase %q", o.Until).WithFix("%s", spec.Suggest(o.Until, names))
	}
	return phases, nil
}

// ForCreate logs in, locks the cluster and checks the file of a new or resumed create. It leaves the cluster's state in op.
func ForCreate(ctx context.Context, env session.Env, op *operation.Operation, doc clusterfile.Document, opts Options) (*Result, error) {
	phases, err := opts.Phases()
	if err != nil {
		return nil, err
	}
	env, selected, err := selectCluster(env, doc)
	if err != nil {
		return nil, err
	}
	config, entry, err := env.Entry("", selected.Candidates)
	if err != nil {
		return nil, err
	}
	// A cluster that exists keeps the defaults that it was created with, so fileErr counts only for a new one.
	file, notes, fileErr := ResolveNew(env, doc, entry)
	if file == nil && len(selected.Candidates) == 0 {
		return nil, fileErr
	}
	project, err := env.Connect(ctx, config, entry)
	if err != nil {
		if len(selected.Candidates) == 0 {
			err = cmp.Or(fileErr, err)
		}
		return nil, err
	}
	if err := lockState(ctx, env, op, project, selected); err != nil {
		return nil, err
	}
	if op.Store != nil {
		file, fileErr = ResolveFor(op.Store.Cluster(), doc)
	}
	if fileErr != nil && (file == nil || op.Store != nil) {
		return nil, fileErr
	}

	result := &Result{Request: Request{File: file, Dir: DirOf(doc)}, Project: project, Phases: phases}
	c := checker{Result: result, op: op, env: env, overQuota: opts.OverQuota, found: findings{file: file}}
	if op.Store != nil {
		c.Existing, err = checkResumable(ctx, op, project, file)
	} else {
		_ = c.found.collect("", fileErr) // It holds nothing but problems.
		op.Plan.Warn(notes...)
		op.Store, err = c.draftState(ctx, selected.Candidates)
	}
	if err != nil {
		return nil, err
	}
	if _, err := c.run(ctx); err != nil {
		return nil, err
	}
	env.LogSelected(op.Plan.Cluster, op.Store.Cluster().ID)
	describe(op, result, c.addonsSummary)
	return result, nil
}

// selectCluster resolves the selectors with the file's name and cloud. It is not an error if no cluster matches them.
func selectCluster(env session.Env, doc clusterfile.Document) (session.Env, session.Selection, error) {
	env, err := env.SelectingFile(doc)
	if err != nil || !spec.ValidName(doc.Peek("name")) {
		return env, session.Selection{}, err // Resolving the file reports an invalid name.
	}
	selected, err := env.Resolve()
	if selected.Store != nil {
		env = env.At(selected.Store.Cluster().Cloud)
	}
	return env, selected, err
}

// lockState locks the cluster and opens its state in the project that kcl has logged in to. op.Store stays nil for a new cluster.
func lockState(ctx context.Context, env session.Env, op *operation.Operation, project *session.Project, selected session.Selection) error {
	if err := op.LockLocal(project.Binding); err != nil {
		return err
	}
	store, err := env.Home.Open(op.Plan.Cluster, project.Binding)
	switch id := selected.ID.Value; {
	case err != nil:
		return err
	case id != "" && (store == nil || store.Cluster().ID != id):
		// A new cluster gets a new ID, so an ID can only select one that exists.
		return env.NoState(selected)
	case store != nil:
		op.Store = store
		project.Track(store)
		if err := store.CheckKeys(); err != nil {
			return err
		}
	}
	return op.LockAndPullState(ctx, project)
}

// draftState checks that a new cluster's name is free, and generates its keys. known holds the local states of that name.
func (c *checker) draftState(ctx context.Context, known []*state.Store) (*state.Store, error) {
	name, binding := c.File.Name, c.Project.Binding
	var sameName map[string]resource.Resources
	var draft *state.Store
	err := resource.Concurrently(ctx, func(ctx context.Context) (err error) {
		sameName, err = c.Project.ListOwned(ctx, name, resource.Scope{})
		return err
	}, resource.Into(&draft, c.generateKeys))
	if err != nil {
		return nil, err
	}
	for _, store := range known {
		other := store.Cluster()
		if len(sameName[other.ID]) > 0 {
			return nil, failure.New(failure.Refused, "cluster %s was created on cloud %s, which is now reached as %s", other.Name, other.Cloud, binding).
				WithFix("%s", session.SwitchCloudAdvice(other.Cloud, binding))
		}
		c.op.Plan.Warn(fmt.Sprintf("This is a new cluster. Another cluster named %s is on cloud %s.", name, other.Cloud))
	}
	if len(sameName) > 0 {
		ids := strings.Join(slices.Sorted(maps.Keys(sameName)), ", ")
		c.found.refuse("name", fmt.Sprintf("the project has a cluster named %s (ID %s), and its state is not in %s", name, ids, c.env.Home),
			session.HowToGetState(name)+" For a new cluster, choose another name.")
	}
	return draft, nil
}

// generateKeys returns the state of a new cluster, which is only in memory.
func (c *checker) generateKeys(context.Context) (*state.Store, error) {
	defer func(began time.Time) { c.KeyTime = time.Since(began) }(time.Now())
	store, err := keygen.Draft(c.env.Home, c.File, c.Project.Binding)
	if err != nil {
		return nil, err
	}
	return store, keygen.AddSigningKey(store, c.env.NewSigningKey)
}
