package handover

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"example.com/kcl/internal/discovery"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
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
func Recover(ctx context.Context, env session.Env, opts RecoverOptions) (*operation.Operation, error) {
	for _, fingerprint := range opts.Fingerprints {
		if !regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`).MatchString(fingerprint) {
			return nil, failure.New(failure.BadInput, "%q is not a fingerprint", fingerprint).WithFix("Write it as `ssh-keygen -l` does: SHA256: and 43 more characters.")
		}
	}
	return discovery.Begin(ctx, env, "recover", opts.DryRun, func(d *discovery.Finder, id string) error {
		local := d.Store
		if err := discovery.FindOwner(ctx, d, id); err != nil {
			return err
		}
		if local != nil {
			if err := refuseNamesake(local, d.Owner.ID); err != nil {
				return err
			}
		}
		// The run must not save the state that it replaces.
		d.Store = nil
		plan := func(ctx context.Context, local *state.Store, opts RecoverOptions) error {
			return planRecovery(ctx, d, local, opts)
		}
		if opts.KeepLocal {
			plan = func(ctx context.Context, local *state.Store, opts RecoverOptions) error {
				return planKeepLocal(ctx, d, local, opts)
			}
		}
		err := plan(ctx, local, opts)
		if err == nil {
			d.Plan.Steps, err = engine.Plan(ctx, d.Graph)
		}
		return err
	})
}

func planRecovery(ctx context.Context, d *discovery.Finder, local *state.Store, opts RecoverOptions) error {
	s, err := newSearch(d, local, opts)
	if err != nil {
		return err
	}
	lock, err := clusterlock.New(d.Site.Inventory, d.Owner).Read(ctx)
	if err != nil {
		return err
	}
	found, err := s.Fetch(ctx)
	if err != nil {
		return err
	}
	d.Plan.AddFact("Host key", "checked against "+s.CheckedBy)
	// The node that answered may have been down for an operation, and its copy opens the others.
	snapshot, _ := statesync.Refresher{Env: s.Env, Site: d.Site, Floor: found.Version()}.FromNodes(ctx, found)
	if rival, held := lock.Rival(""); held {
		d.Plan.Warn(fmt.Sprintf("%s holds the cluster's lock. If that run is dead, `kcl unlock %s` frees it.", rival, d.Owner.Name))
	}
	if err := receiveState(d.Operation, d.Site, local, snapshot, "the control plane", true); err != nil {
		return err
	}
	if len(d.Plan.Changes) > 0 && !snapshot.Lineage.Covers(lock.State) {
		d.Plan.Changes[0].Destructive, d.Plan.Changes[0].Requested = true, true
		d.Plan.Warn(fmt.Sprintf("The cluster's lock records version %s, which no node that answers has. Operations refuse this state until such a node "+
			"is back, or you run `kcl recover %s --keep-local`.", lock.State, d.Owner.Name))
	}
	return nil
}

func newSearch(d *discovery.Finder, local *state.Store, opts RecoverOptions) (*statesync.Discovery, error) {
	keys, err := node.UserKeys(d.Env.Getenv, opts.Identity, d.Env.AskPassword)
	if err != nil {
		return nil, err
	}
	s := &statesync.Discovery{Env: d.Env, Site: d.Site, Owner: d.Owner, Keys: keys, Bastion: siteBastion(d.Site.Cloud.Entry.SiteDefaults)}
	if local != nil {
		if err := s.UseState(local); err != nil {
			return nil, err
		}
	}
	if opts.Bastion != "" {
		if s.Bastion, err = parseBastion(opts.Bastion); err != nil {
			return nil, err
		}
	}
	s.Bastion.IdentityFile = cmp.Or(s.Bastion.IdentityFile, opts.Identity)
	if opts.User != "" {
		s.Users = []string{opts.User}
	}
	s.Confirm = func(address, fingerprint string) (bool, error) {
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
