package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// checked is what preflight hands to the graph, beside the state.
type checked struct {
	site     *site
	file     *spec.Resolved
	identity provision.Identity
}

// preflight logs in, and settles everything that can be known before the first
// change. It leaves the cluster's state, not yet saved, in op.
func preflight(ctx context.Context, env Env, op *Operation, doc spec.Document, dryRun bool) (*checked, error) {
	var known []*state.Store
	if spec.ValidName(op.Plan.Cluster) {
		known, _ = env.Home.List(op.Plan.Cluster) // If this cluster's own is unreadable, Open says so.
	}
	config, entry, err := env.entry(doc.Peek("cloud"), known)
	if err != nil {
		return nil, err
	}
	// A cluster that exists is held to the defaults that it was made with.
	file, notes, fileErr := env.resolveNew(doc, entry)
	if fileErr != nil && len(known) == 0 {
		return nil, fileErr
	}
	c := &checked{file: file}
	if c.site, err = env.connect(ctx, config, entry); err != nil {
		return nil, err
	}
	if err := op.lock(env.Home, c.site.binding, dryRun); err != nil {
		return nil, err
	}
	switch op.store, err = env.Home.Open(op.Plan.Cluster, c.site.binding); {
	case err != nil:
	case op.store != nil:
		err = c.resume(ctx, op.store, doc)
	case fileErr != nil:
		err = fileErr
	default:
		op.warn(notes...)
		for _, other := range known {
			op.warn(fmt.Sprintf("This is a new cluster. Another named %s is on cloud %s.", file.Name, other.Cluster().Cloud))
		}
		op.store, err = c.begin(ctx, env.Home, known)
	}
	if err != nil {
		return nil, err
	}
	if err := c.choose(ctx, op.store); err != nil {
		return nil, err
	}
	c.describe(op)
	return c, nil
}

// begin drafts a new cluster, unless its name is taken.
func (c *checked) begin(ctx context.Context, home state.Home, known []*state.Store) (*state.Store, error) {
	namesakes, err := c.site.Survey(ctx, c.file.Name)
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
		return nil, failure.New(failure.Refused, "the project has a cluster named %s (ID %s), and its state is not in %s", c.file.Name, ids, home).
			WithFix("Choose another name, set KCL_HOME to the folder that holds its state, or remove it with `kcl delete %s`.", c.file.Name)
	}
	return draft(home, c.file, c.site.binding)
}

// resume checks that an existing cluster can be taken further with this file.
func (c *checked) resume(ctx context.Context, store *state.Store, doc spec.Document) (err error) {
	record := store.Cluster()
	if c.file, err = spec.Resolve(record.Defaults, nil, doc); err != nil {
		return err
	}
	resources, err := c.site.Survey(ctx, record.Name)
	if err != nil {
		return err
	}
	servers, err := c.site.Servers(ctx, ownerOf(record))
	if err != nil {
		return err
	}
	all, err := machines(store)
	if err != nil {
		return err
	}
	for _, m := range all {
		if _, listed := servers[m.Name]; listed {
			continue
		}
		if err := c.site.ConfirmGone(ctx, m.host().ServerID); err != nil {
			return err
		}
		if m.holdsData() {
			return m.dataLost()
		}
	}
	use := usage{site: c.site, record: record, resources: resources[record.ID], servers: servers}
	return use.allows(ctx, c.file)
}

// choose asks the cloud, and freezes the answers in the state.
func (c *checked) choose(ctx context.Context, store *state.Store) error {
	record := store.Cluster()
	choices, err := c.site.Choose(ctx, c.file, record.Choices)
	if err != nil {
		return err
	}
	wanted := c.file.Identity
	frozen := choices.IdentityMode != "" && wanted == record.Spec.Identity
	if frozen {
		wanted.Mode = choices.IdentityMode
	}
	if c.identity, err = c.site.ChooseIdentity(ctx, wanted, c.site.login); err != nil {
		return err
	}
	if frozen {
		c.identity.Why = "as chosen before"
	}
	choices.IdentityMode = c.identity.Mode
	if err := checkBootstrap(c.file, choices); err != nil {
		return err
	}
	return store.Update(func(r *state.Cluster) {
		if !frozen {
			r.Credential = state.Credential{}
		}
		r.Spec, r.Choices, r.Cloud = c.file.Cluster, choices, c.site.binding
	})
}

// describe puts what was chosen, and why, in the plan.
func (c *checked) describe(op *Operation) {
	file, choices := c.file, op.store.Cluster().Choices
	op.fact("Cloud", fmt.Sprintf("%s, as %s", c.site.binding, c.site.session.User.Name))
	op.fact("Kubernetes", file.Version)
	nodes := file.Nodes()
	for len(nodes) > 0 {
		n, count := nodes[0], 1
		for count < len(nodes) && nodes[count].Pool == n.Pool {
			count++
		}
		op.fact("Pool "+n.Pool, fmt.Sprintf("%d × %s, %s", count, choices.Flavors[n.Flavor].Name, choices.Images[n.Image].Name))
		nodes = nodes[count:]
	}
	op.fact("Credential", c.identity.Mode+", "+c.identity.Why)
	op.fact("Network", fmt.Sprintf("%s, with a floating IP from %s", file.Network.Subnet, choices.ExternalNetwork.Name))
	op.fact("flannel", fmt.Sprintf("%s over %s, under %s in etcd", file.Flannel.Network, file.Flannel.Backend, file.Flannel.EtcdPrefix))

	op.warn(warningsOf(file)...)
	if file.Access.AllowedCIDRs == nil {
		op.warn("SSH and the API are open to every address. access.allowedCIDRs narrows that.")
	} else {
		op.fact("Open to", strings.Trim(fmt.Sprint(file.Access.AllowedCIDRs), "[]"))
	}
	if c.site.session.Entry.Insecure() {
		op.warn("clouds.yaml switches off the check of the cloud's certificates.")
	}
}
