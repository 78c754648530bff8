package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// RecoverOptions adjusts a recovery.
type RecoverOptions struct {
	DryRun bool
	// Identity is the file of the user's SSH key, and User the nodes' login user.
	Identity, User string
	// Bastion is USER@HOST[:PORT], or "none".
	Bastion string
	// Fingerprints are of host keys that the user has checked. Confirm, if set, asks about another.
	Fingerprints []string
	Confirm      func(address, fingerprint string) (bool, error)
	// KeepLocal makes the state here the cluster's, in place of any later one.
	KeepLocal bool
}

// Recover plans rebuilding a cluster's state from the control plane's copy.
func Recover(ctx context.Context, env Env, opts RecoverOptions) (*Operation, error) {
	for _, fingerprint := range opts.Fingerprints {
		if !regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`).MatchString(fingerprint) {
			return nil, failure.New(failure.BadInput, "%q is not a fingerprint", fingerprint).WithFix("Write it as `ssh-keygen -l` does: SHA256: and 43 more characters.")
		}
	}
	return byMarks(ctx, env, "recover", opts.DryRun, func(d *deletion, id string) error {
		local := d.store
		if err := d.findOwner(ctx, id); err != nil {
			return err
		}
		if local != nil {
			if err := refuseNamesake(local, d.owner.ID); err != nil {
				return err
			}
		}
		// The run must not save the state that it replaces.
		d.store = nil
		plan := d.planRecovery
		if opts.KeepLocal {
			plan = d.planKeepLocal
		}
		err := plan(ctx, local, opts)
		if err == nil {
			d.Plan.Steps, err = engine.Plan(ctx, d.graph)
		}
		return err
	})
}

// findOwner settles which cluster is meant, of those that the cloud holds.
func (d *deletion) findOwner(ctx context.Context, id string) error {
	found, err := d.site.ListOwned(ctx, d.Plan.Cluster, resource.Scope{})
	if err != nil {
		return err
	}
	if ids := slices.Collect(maps.Keys(found)); id == "" && len(ids) == 1 && (d.store == nil || found[d.store.Cluster().ID] == nil) {
		id = ids[0]
	}
	if err := d.identify(found, id); err != nil {
		return err
	}
	if found[d.owner.ID] == nil {
		return d.noSuchCluster(ctx)
	}
	d.fact("Cluster ID", d.owner.ID)
	return nil
}

func (d *deletion) planRecovery(ctx context.Context, local *state.Store, opts RecoverOptions) error {
	s, err := d.newSearch(local, opts)
	if err != nil {
		return err
	}
	lock, err := clusterlock.New(d.site.Inventory, d.owner).Read(ctx)
	if err != nil {
		return err
	}
	found, err := s.fetch(ctx)
	if err != nil {
		return err
	}
	d.fact("Host key", "checked against "+s.checkedBy)
	// The node that answered may have been down for an operation, and its copy opens the others.
	snapshot, _ := refresher{env: s.env, site: d.site, floor: found.Version()}.fromNodes(ctx, found)
	if rival, held := lock.Rival(""); held {
		d.warn(fmt.Sprintf("%s holds the cluster's lock. If that run is dead, `kcl unlock %s` frees it.", rival, d.owner.Name))
	}
	if err := d.receive(d.site, local, snapshot, "the control plane", true); err != nil {
		return err
	}
	if len(d.Plan.Changes) > 0 && !snapshot.Lineage.Covers(lock.State) {
		d.Plan.Changes[0].Destructive, d.Plan.Changes[0].Requested = true, true
		d.warn(fmt.Sprintf("The cluster's lock records version %s, which no node that answers has. Operations refuse this state until such a node "+
			"is back, or you run `kcl recover %s --keep-local`.", lock.State, d.owner.Name))
	}
	return nil
}

func (d *deletion) newSearch(local *state.Store, opts RecoverOptions) (*search, error) {
	keys, err := node.UserKeys(d.env.Getenv, opts.Identity, d.env.AskPassword)
	if err != nil {
		return nil, err
	}
	s := &search{env: d.env, site: d.site, owner: d.owner, keys: keys, bastion: siteBastion(d.site.session.Entry.SiteDefaults)}
	if local != nil {
		if err := s.useState(local); err != nil {
			return nil, err
		}
	}
	if opts.Bastion != "" {
		if s.bastion, err = parseBastion(opts.Bastion); err != nil {
			return nil, err
		}
	}
	s.bastion.IdentityFile = cmp.Or(s.bastion.IdentityFile, opts.Identity)
	if opts.User != "" {
		s.users = []string{opts.User}
	}
	s.confirm = func(address, fingerprint string) (bool, error) {
		if given := slices.Contains(opts.Fingerprints, fingerprint); given || len(opts.Fingerprints) > 0 || opts.Confirm == nil {
			return given, nil
		}
		return opts.Confirm(address, fingerprint)
	}
	return s, nil
}

// siteBastion is the one that a cluster has unless its file says otherwise.
func siteBastion(site []clusterfile.Document) (b spec.Bastion) {
	for _, doc := range site {
		peek := func(field string) string { return doc.Peek("access.bastion." + field) }
		port, _ := strconv.Atoi(peek("port")) // None is the usual one.
		b = spec.Bastion{
			Host: cmp.Or(peek("host"), b.Host), Port: cmp.Or(port, b.Port), User: cmp.Or(peek("user"), b.User),
			IdentityFile: cmp.Or(peek("identityFile"), b.IdentityFile), HostKey: cmp.Or(peek("hostKey"), b.HostKey),
		}
	}
	return b
}

func parseBastion(text string) (spec.Bastion, error) {
	if text == "none" {
		return spec.Bastion{}, nil
	}
	u, err := url.Parse("ssh://" + text)
	if err != nil || u.User.Username() == "" || u.Hostname() == "" || u.Path != "" {
		return spec.Bastion{}, failure.New(failure.BadInput, "%q is not a bastion", text).WithFix("Write USER@HOST, USER@HOST:PORT or none.")
	}
	port, _ := strconv.Atoi(u.Port()) // None is the usual one.
	return spec.Bastion{Host: u.Hostname(), Port: port, User: u.User.Username()}, nil
}
