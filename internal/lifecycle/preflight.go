package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// checked is what preflight hands to the graph, beside the state.
type checked struct {
	site     *site
	file     *clusterfile.Resolved
	identity credential.Identity
	// made is what the cluster has already, and quotas what the rest of it draws on.
	made   resource.Resources
	quotas []resource.Quota
	// addonsTold says which add-ons are on, and why the others are not.
	addonsTold string
	manifests  []kubeaddons.Manifest
	// changing is set if the file may differ from the one that the cluster was made with.
	changing bool
	// keepsAddons is set for a run that does not finish the removal of an add-on.
	keepsAddons bool
	// rereads is set if the local files that it names may have changed too.
	rereads bool
	// folder holds the cluster file, if this run has read one.
	folder string
	// limits are the project's quotas.
	limits []resource.Quota
	// keyTime is what a new cluster's keys took to make.
	keyTime time.Duration
	findings
}

// preflight logs in, and settles everything that can be known before the first
// change. It leaves the cluster's state, not yet saved, in op.
func preflight(ctx context.Context, env Env, op *Operation, doc clusterfile.Document, opts CreateOptions) (*checked, error) {
	env, selected, err := selectForCreate(env, doc)
	if err != nil {
		return nil, err
	}
	known := selected.candidates
	config, entry, err := env.entry("", selected.likely())
	if err != nil {
		return nil, err
	}
	// A cluster that exists is held to the defaults that it was made with.
	file, notes, fileErr := env.resolveNew(doc, entry)
	if file == nil && len(known) == 0 {
		return nil, fileErr
	}
	c := &checked{file: file, folder: folderOf(doc)}
	if c.site, err = env.connect(ctx, config, entry); err != nil {
		if len(known) == 0 {
			err = cmp.Or(fileErr, err)
		}
		return nil, err
	}
	if err := op.lock(env.Home, c.site.binding, opts.DryRun); err != nil {
		return nil, err
	}
	if op.store, err = c.openSelected(env, op.Plan.Cluster, selected); err == nil {
		err = op.takeCharge(ctx, c.site, opts.DryRun)
	}
	switch {
	case err != nil:
	case op.store != nil:
		err = c.resume(ctx, op, doc)
	case file == nil:
		err = fileErr
	default:
		_ = c.take(file, "", fileErr) // It holds nothing but findings.
		op.warn(notes...)
		for _, other := range known {
			op.warn(fmt.Sprintf("This is a new cluster. Another named %s is on cloud %s.", file.Name, other.Cluster().Cloud))
		}
		op.store, err = c.begin(ctx, env.Home, known)
	}
	if err != nil {
		return nil, err
	}
	if err := c.choose(ctx, env, op, opts); err != nil {
		return nil, err
	}
	env.logSelected(op.Plan.Cluster, op.store.Cluster().ID)
	op.custody.firstCreate = len(c.made) == 0
	c.describe(op)
	return c, nil
}

// selectForCreate resolves the selectors and the file's name and cloud. It is no error if no cluster fits them.
func selectForCreate(env Env, doc clusterfile.Document) (Env, selection, error) {
	env, err := env.selectingFile(doc)
	if err != nil || !spec.ValidName(doc.Peek("name")) {
		return env, selection{}, err // Resolving the file reports its name.
	}
	selected, err := env.resolve()
	if selected.store != nil {
		env = env.at(selected.store.Cluster().Cloud)
	}
	return env, selected, err
}

// openSelected returns the cluster's state in the project that kcl has logged in to, or nil for a new cluster.
func (c *checked) openSelected(env Env, name string, selected selection) (*state.Store, error) {
	store, err := env.Home.Open(name, c.site.binding)
	switch id := selected.id.Value; {
	case err != nil:
		return nil, err
	case id != "" && (store == nil || store.Cluster().ID != id):
		// A new cluster gets a new ID, so an ID can only mean one that exists.
		return nil, env.noState(selected)
	case store == nil:
		return nil, nil
	}
	c.site.Track(store)
	return store, store.CheckKeys()
}

// begin drafts a new cluster. A name that is taken is a finding.
func (c *checked) begin(ctx context.Context, home state.Home, known []*state.Store) (*state.Store, error) {
	namesakes, err := c.site.ListOwned(ctx, c.file.Name, resource.Scope{})
	if err != nil {
		return nil, err
	}
	for _, store := range known {
		if record := store.Cluster(); len(namesakes[record.ID]) > 0 {
			return nil, failure.New(failure.Refused, "cluster %s was made on cloud %s, which is now reached as %s", record.Name, record.Cloud, c.site.binding).
				WithFix("%s", wayBack(record.Cloud, c.site.binding))
		}
	}
	if len(namesakes) > 0 {
		ids := strings.Join(slices.Sorted(maps.Keys(namesakes)), ", ")
		c.refuse(c.file.Problem("name", fmt.Sprintf("the project has a cluster named %s (ID %s), and its state is not in %s", c.file.Name, ids, home),
			howToGetState(c.file.Name)+" For a new cluster, choose another name."))
	}
	defer func(began time.Time) { c.keyTime = time.Since(began) }(time.Now())
	store, err := draft(home, c.file, c.site.binding)
	if err != nil {
		return nil, err
	}
	return store, addSigningKey(store)
}

// resume checks that an existing cluster can be taken further with this file.
func (c *checked) resume(ctx context.Context, op *Operation, doc clusterfile.Document) (err error) {
	store, record := op.store, op.store.Cluster()
	if c.file, err = resolveFor(record, doc); err != nil {
		return err
	}
	resources, err := c.site.ListOwned(ctx, record.Name, resource.Scope{BootVolumes: hasVolumes(record)})
	if err != nil {
		return err
	}
	servers, err := c.site.Compute.Statuses(ctx, ownerOf(record))
	if err != nil {
		return err
	}
	all, err := machines(store)
	if err != nil {
		return err
	}
	if err := cmp.Or(refuseHeldUnits(record.Restore), refuseUnfinished(record)); err != nil {
		return err
	}
	for _, m := range all {
		if _, listed := servers[m.Name]; listed {
			continue
		}
		if err := c.site.Compute.ConfirmGone(ctx, m.host().ServerID); err != nil {
			return err
		}
		if m.holdsData() {
			return m.serverLost()
		}
	}
	for _, id := range slices.Sorted(maps.Keys(resources)) {
		if id != record.ID {
			op.warn(fmt.Sprintf("The project has another cluster named %s (ID %s). This one has the ID %s.", record.Name, id, record.ID))
		}
	}
	c.made = resources[record.ID]
	use := usage{site: c.site, record: record, resources: c.made, servers: servers}
	return use.allows(ctx, c.file)
}

// choose asks the cloud and, if nothing is found amiss, freezes the answers in the state.
func (c *checked) choose(ctx context.Context, env Env, op *Operation, opts CreateOptions) error {
	record := op.store.Cluster()
	record.Choices.Lone = c.changing && record.Spec.ControlPlane.Count == 1
	chosen, err := choose.Resolve(ctx, c.site.Inventory, c.file, record.Choices, c.made)
	if err != nil {
		return err
	}
	op.warn(chosen.Warnings...)
	c.refuse(chosen.Findings...)
	c.limits = chosen.Quotas
	c.quotas = layoutOf(c.file.Cluster, chosen.Choices).Needs(chosen.Quotas, c.made)
	if !opts.overQuota {
		c.quota(c.file, c.quotas, opts.runs)
	}
	frozen := record.Choices.IdentityMode != "" && c.file.Identity == record.Spec.Identity
	password, passwordErr := proxyPassword(env, c.file.Proxy, record)
	inputs, localErr := readInputs(env, c.file, op.store, opts.runs(phaseFlannel), c.rereads)
	ca, caErr := c.site.session.Entry.CA()
	manifests, manifestErr := readManifests(env, c.file, record)
	c.manifests = manifests
	identityErr := c.chooseIdentity(ctx, record, frozen)
	var addonErr error
	if identityErr == nil {
		addonErr = c.chooseAddons(ctx, op, &chosen)
	}
	err = cmp.Or(
		caErr,
		c.take(c.file, "identity", identityErr),
		c.take(c.file, "addons", addonErr),
		c.take(c.file, "addons.manifests", manifestErr),
		c.take(c.file, "files", localErr),
		c.take(c.file, "files", checkBootstrap(c.file, chosen.Choices, inputs)),
		c.take(c.file, "proxy.user", passwordErr),
		c.take(c.file, "access.bastion", c.tryBastion(ctx, env, opts)),
		c.take(c.file, "flannel.etcdEndpoints", keepFlannelLogin(env, op, c.file)),
		c.err(),
	)
	if err != nil {
		return err
	}
	chosen.IdentityMode, chosen.Lone = c.identity.Mode, false
	return replaceFile(op.store, func(r *state.Cluster) {
		inputs.save(r)
		if !frozen {
			r.Credential = state.Credential{}
		}
		r.Spec, r.Choices, r.Cloud = c.file.Cluster, chosen.Choices, c.site.binding
		r.ProxyPassword, r.Folder = password, cmp.Or(c.folder, r.Folder)
		// Another member's cacert is no reason to restart a finished cluster's services.
		if r.Verified == "" {
			r.CloudCA = cmp.Or(ca, r.CloudCA)
		}
	})
}

func (c *checked) chooseIdentity(ctx context.Context, record state.Cluster, frozen bool) (err error) {
	wanted := c.file.Identity
	if frozen {
		wanted.Mode = record.Choices.IdentityMode
	}
	if c.identity, err = c.site.credentials.Resume(ctx, wanted, record); frozen {
		c.identity.Why = "as chosen before"
	}
	return err
}

// proxyPassword is the environment's, or else the one that was saved.
func proxyPassword(env Env, proxy spec.Proxy, record state.Cluster) (string, error) {
	if proxy.URL == "" || proxy.User == "" {
		return "", nil
	}
	if password := cmp.Or(env.Getenv(spec.ProxyPasswordVariable), record.ProxyPassword); password != "" {
		return password, nil
	}
	return "", failure.New(failure.BadInput, "the proxy's password is not known").WithFix("Put it in %s.", spec.ProxyPasswordVariable)
}

// tryBastion logs in to it, unless this run reaches no node.
func (c *checked) tryBastion(ctx context.Context, env Env, opts CreateOptions) error {
	if c.file.Access.Bastion.Host == "" || !opts.runs(phaseFlannel) {
		return nil
	}
	bastion := node.NewBastion(c.file.Access.Bastion, env.Getenv, env.Log)
	defer bastion.Close()
	if err := bastion.Connect(ctx); err != nil && ctx.Err() == nil {
		return failure.New(failure.Refused, "%w", err)
	}
	return ctx.Err()
}
