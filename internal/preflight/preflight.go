package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Result is what preflight hands to the graph, beside the state.
type Result struct {
	Site     *session.Project
	File     *clusterfile.Resolved
	Identity credential.Identity
	// Existing is what the cluster has already, and quotas what the rest of it draws on.
	Existing resource.Resources
	Quotas   []resource.Quota
	// addonsTold says which add-ons are on, and why the others are not.
	addonsTold string
	Manifests  []kubeaddons.Manifest
	// Changing is set if the file may differ from the one that the cluster was made with.
	Changing bool
	// KeepsAddons is set for a run that does not finish the removal of an add-on.
	KeepsAddons bool
	// RereadsFiles is set if the local files that it names may have changed too.
	RereadsFiles bool
	// Dir holds the cluster file, if this run has read one.
	Dir string
	// Limits are the project's quotas.
	Limits []resource.Quota
	// KeyTime is what a new cluster's keys took to make.
	KeyTime time.Duration
	Findings
}

// Run logs in, and settles everything that can be known before the first
// change. It leaves the cluster's state, not yet saved, in op.
func Run(ctx context.Context, env session.Env, op *operation.Operation, doc clusterfile.Document, opts Options) (*Result, error) {
	env, selected, err := selectForCreate(env, doc)
	if err != nil {
		return nil, err
	}
	known := selected.Candidates
	config, entry, err := env.Entry("", selected.Likely())
	if err != nil {
		return nil, err
	}
	// A cluster that exists is held to the defaults that it was made with.
	file, notes, fileErr := ResolveNew(env, doc, entry)
	if file == nil && len(known) == 0 {
		return nil, fileErr
	}
	c := &Result{File: file, Dir: FolderOf(doc)}
	if c.Site, err = env.Connect(ctx, config, entry); err != nil {
		if len(known) == 0 {
			err = cmp.Or(fileErr, err)
		}
		return nil, err
	}
	if err := op.LockHome(env.Home, c.Site.Binding, opts.DryRun); err != nil {
		return nil, err
	}
	if op.Store, err = c.openSelected(env, op.Plan.Cluster, selected); err == nil {
		err = op.LockAndSync(ctx, c.Site, opts.DryRun)
	}
	switch {
	case err != nil:
	case op.Store != nil:
		err = c.resume(ctx, op, doc)
	case file == nil:
		err = fileErr
	default:
		_ = c.Take(file, "", fileErr) // It holds nothing but findings.
		op.Plan.Warn(notes...)
		for _, other := range known {
			op.Plan.Warn(fmt.Sprintf("This is a new cluster. Another named %s is on cloud %s.", file.Name, other.Cluster().Cloud))
		}
		op.Store, err = c.begin(ctx, env.Home, known)
	}
	if err != nil {
		return nil, err
	}
	if err := c.Choose(ctx, env, op, opts); err != nil {
		return nil, err
	}
	env.LogSelected(op.Plan.Cluster, op.Store.Cluster().ID)
	c.describe(op)
	return c, nil
}

// selectForCreate resolves the selectors and the file's name and cloud. It is no error if no cluster fits them.
func selectForCreate(env session.Env, doc clusterfile.Document) (session.Env, session.Selection, error) {
	env, err := env.SelectingFile(doc)
	if err != nil || !spec.ValidName(doc.Peek("name")) {
		return env, session.Selection{}, err // Resolving the file reports its name.
	}
	selected, err := env.Resolve()
	if selected.Store != nil {
		env = env.At(selected.Store.Cluster().Cloud)
	}
	return env, selected, err
}

// openSelected returns the cluster's state in the project that kcl has logged in to, or nil for a new cluster.
func (c *Result) openSelected(env session.Env, name string, selected session.Selection) (*state.Store, error) {
	store, err := env.Home.Open(name, c.Site.Binding)
	switch id := selected.ID.Value; {
	case err != nil:
		return nil, err
	case id != "" && (store == nil || store.Cluster().ID != id):
		// A new cluster gets a new ID, so an ID can only mean one that exists.
		return nil, env.NoState(selected)
	case store == nil:
		return nil, nil
	}
	c.Site.Track(store)
	return store, store.CheckKeys()
}

// begin drafts a new cluster. A name that is taken is a finding.
func (c *Result) begin(ctx context.Context, home state.Home, known []*state.Store) (*state.Store, error) {
	namesakes, err := c.Site.ListOwned(ctx, c.File.Name, resource.Scope{})
	if err != nil {
		return nil, err
	}
	for _, store := range known {
		if record := store.Cluster(); len(namesakes[record.ID]) > 0 {
			return nil, failure.New(failure.Refused, "cluster %s was made on cloud %s, which is now reached as %s", record.Name, record.Cloud, c.Site.Binding).
				WithFix("%s", session.WayBack(record.Cloud, c.Site.Binding))
		}
	}
	if len(namesakes) > 0 {
		ids := strings.Join(slices.Sorted(maps.Keys(namesakes)), ", ")
		c.refuse(c.File.Problem("name", fmt.Sprintf("the project has a cluster named %s (ID %s), and its state is not in %s", c.File.Name, ids, home),
			session.HowToGetState(c.File.Name)+" For a new cluster, choose another name."))
	}
	defer func(began time.Time) { c.KeyTime = time.Since(began) }(time.Now())
	store, err := keygen.Draft(home, c.File, c.Site.Binding)
	if err != nil {
		return nil, err
	}
	return store, keygen.AddSigningKey(store)
}

// resume checks that an existing cluster can be taken further with this file.
func (c *Result) resume(ctx context.Context, op *operation.Operation, doc clusterfile.Document) (err error) {
	store, record := op.Store, op.Store.Cluster()
	if c.File, err = ResolveFor(record, doc); err != nil {
		return err
	}
	resources, err := c.Site.ListOwned(ctx, record.Name, resource.Scope{BootVolumes: record.Reached(state.BootVolumeRequested)})
	if err != nil {
		return err
	}
	servers, err := c.Site.Compute.Statuses(ctx, resource.OwnerOf(record))
	if err != nil {
		return err
	}
	all, err := inventory.Nodes(store)
	if err != nil {
		return err
	}
	if err := cmp.Or(rollout.RefuseHeldUnits(record.Restore), rollout.RefuseUnfinished(record)); err != nil {
		return err
	}
	for _, m := range all {
		if _, listed := servers[m.Name]; listed {
			continue
		}
		if err := c.Site.Compute.ConfirmGone(ctx, m.Record().ServerID); err != nil {
			return err
		}
		if m.HoldsData() {
			return inventory.ServerLostError(m)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(resources)) {
		if id != record.ID {
			op.Plan.Warn(fmt.Sprintf("The project has another cluster named %s (ID %s). This one has the ID %s.", record.Name, id, record.ID))
		}
	}
	c.Existing = resources[record.ID]
	use := usage{site: c.Site, record: record, resources: c.Existing, servers: servers}
	return use.allows(ctx, c.File)
}

// Choose asks the cloud and, if nothing is found amiss, freezes the answers in the state.
func (c *Result) Choose(ctx context.Context, env session.Env, op *operation.Operation, opts Options) error {
	record := op.Store.Cluster()
	record.Choices.Lone = c.Changing && record.Spec.ControlPlane.Count == 1
	chosen, err := choose.Resolve(ctx, c.Site.Inventory, c.File, record.Choices, c.Existing)
	if err != nil {
		return err
	}
	op.Plan.Warn(chosen.Warnings...)
	c.refuse(chosen.Findings...)
	c.Limits = chosen.Quotas
	c.Quotas = infra.LayoutOf(c.File.Cluster, chosen.Choices).Needs(chosen.Quotas, c.Existing)
	if !opts.OverQuota {
		c.quota(c.File, c.Quotas, opts.runs)
	}
	frozen := record.Choices.IdentityMode != "" && c.File.Identity == record.Spec.Identity
	password, passwordErr := proxyPassword(env, c.File.Proxy, record)
	inputs, localErr := ReadInputs(env, c.File, op.Store, opts.runs(operation.PhaseFlannel), c.RereadsFiles)
	ca, caErr := c.Site.Cloud.Entry.CA()
	manifests, manifestErr := ReadManifests(env, c.File, record)
	c.Manifests = manifests
	identityErr := c.chooseIdentity(ctx, record, frozen)
	var addonErr error
	if identityErr == nil {
		addonErr = c.chooseAddons(ctx, op, &chosen)
	}
	err = cmp.Or(
		caErr,
		c.Take(c.File, "identity", identityErr),
		c.Take(c.File, "addons", addonErr),
		c.Take(c.File, "addons.manifests", manifestErr),
		c.Take(c.File, "files", localErr),
		c.Take(c.File, "files", CheckBootstrap(c.File, chosen.Choices, inputs)),
		c.Take(c.File, "proxy.user", passwordErr),
		c.Take(c.File, "access.bastion", c.tryBastion(ctx, env, opts)),
		c.Take(c.File, "flannel.etcdEndpoints", keepFlannelLogin(env, op, c.File)),
		c.Err(),
	)
	if err != nil {
		return err
	}
	chosen.IdentityMode, chosen.Lone = c.Identity.Mode, false
	return ReplaceFile(op.Store, func(r *state.Cluster) {
		inputs.Save(r)
		if !frozen {
			r.Credential = state.Credential{}
		}
		r.Spec, r.Choices, r.Cloud = c.File.Cluster, chosen.Choices, c.Site.Binding
		r.ProxyPassword, r.Folder = password, cmp.Or(c.Dir, r.Folder)
		// Another member's cacert is no reason to restart a finished cluster's services.
		if !r.IsCreated() {
			r.CloudCA = cmp.Or(ca, r.CloudCA)
		}
	})
}

func (c *Result) chooseIdentity(ctx context.Context, record state.Cluster, frozen bool) (err error) {
	wanted := c.File.Identity
	if frozen {
		wanted.Mode = record.Choices.IdentityMode
	}
	if c.Identity, err = c.Site.Credentials.Resume(ctx, wanted, record); frozen {
		c.Identity.Why = "as chosen before"
	}
	return err
}

// proxyPassword is the environment's, or else the one that was saved.
func proxyPassword(env session.Env, proxy spec.Proxy, record state.Cluster) (string, error) {
	if proxy.URL == "" || proxy.User == "" {
		return "", nil
	}
	if password := cmp.Or(env.Getenv(spec.ProxyPasswordVariable), record.ProxyPassword); password != "" {
		return password, nil
	}
	return "", failure.New(failure.BadInput, "the proxy's password is not known").WithFix("Put it in %s.", spec.ProxyPasswordVariable)
}

// tryBastion logs in to it, unless this run reaches no node.
func (c *Result) tryBastion(ctx context.Context, env session.Env, opts Options) error {
	if c.File.Access.Bastion.Host == "" || !opts.runs(operation.PhaseFlannel) {
		return nil
	}
	bastion := node.NewBastion(c.File.Access.Bastion, env.Getenv, env.Log)
	defer bastion.Close()
	if err := bastion.Connect(ctx); err != nil && ctx.Err() == nil {
		return failure.New(failure.Refused, "%w", err)
	}
	return ctx.Err()
}
