package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// RecoverOptions adjusts a recovery.
type RecoverOptions struct {
	DryRun bool
	// Identity is the file of the user's SSH key, and User is the nodes' login user.
	Identity, User string
	// Bastion is [USER@]HOST[:PORT], or "none".
	Bastion string
	// File, if set, is the cluster's file, whose bastion takes the place of the site's.
	File *clusterfile.Document
	// Fingerprints are those of the host keys that the user has checked. If there are none, Confirm, if set, is asked.
	Fingerprints []string
	Confirm      func(address, fingerprint string) (bool, error)
	// KeepLocal makes the local state the cluster's, in place of any later one.
	KeepLocal bool
}

// Recover plans rebuilding a cluster's local state from the control plane's copy, or with KeepLocal the reverse.
func Recover(ctx context.Context, env session.Env, opts RecoverOptions) (*operation.Operation, error) {
	for _, fingerprint := range opts.Fingerprints {
		if !regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`).MatchString(fingerprint) {
			return nil, failure.New(failure.BadInput, "%q is not a fingerprint", fingerprint).WithFix("Write it as `ssh-keygen -l` does: SHA256: and 43 more characters.")
		}
	}
	return operation.Find(ctx, env, "recover", opts.DryRun, func(f *operation.Finder) error {
		local := f.State
		err := f.IdentifyExisting(ctx)
		if err := cmp.Or(err, refuseOtherCluster(local, f.Owner.ID)); err != nil {
			return err
		}
		if opts.KeepLocal {
			return planKeepLocal(ctx, f)
		}
		return planFetch(ctx, f, opts)
	})
}

// planFetch plans installing the control plane's copy.
func planFetch(ctx context.Context, f *operation.Finder, opts RecoverOptions) error {
	search, err := newSearch(f, opts)
	if err != nil {
		return err
	}
	lock, err := f.Project.ClusterLock(f.Owner).Read(ctx)
	if err != nil {
		return err
	}
	found, err := search.Fetch(ctx)
	if err != nil {
		return err
	}
	p := &f.Op.Plan
	p.AddFact("Host key", "checked against "+search.TrustSource)
	// The node that answered may have been down during an operation. Its copy has the keys to ask the other nodes.
	latest, _ := statesync.LatestOnNodes(ctx, f.Op.Env, f.Project.Binding, found, found.Version())
	if rival, held := lock.Rival(""); held {
		p.Warn(fmt.Sprintf("%s holds the cluster's lock. If that run is dead, `kcl unlock %s` releases the lock.", rival, f.Owner.Name))
	}
	if err := planInstall(f.Op, f.Project.Binding, f.State, latest, "the control plane", true); err != nil {
		return err
	}
	if len(p.Changes) > 0 && !latest.Lineage.Covers(lock.State) {
		p.Changes[0].Destructive, p.Changes[0].Requested = true, true
		p.Warn(fmt.Sprintf("The cluster's lock records version %s, which no node that answers has. Operations refuse this state until such a node "+
			"is back, or you run `kcl recover %s --keep-local`.", lock.State, f.Owner.Name))
	}
	return nil
}

func newSearch(f *operation.Finder, opts RecoverOptions) (*statesync.Search, error) {
	env := f.Op.Env
	keys, err := node.UserKeys(env.Getenv, opts.Identity, env.AskPassword)
	if err != nil {
		return nil, err
	}
	documents := slices.Clone(f.Project.Cloud.Entry.SiteDefaults)
	if opts.File != nil {
		documents = append(documents, *opts.File)
	}
	s := &statesync.Search{Env: env, Project: f.Project, Owner: f.Owner, Keys: keys, Confirm: opts.Confirm, Bastion: bastionIn(documents)}
	if f.State != nil {
		if err := s.UseState(f.State); err != nil {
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
	if len(opts.Fingerprints) > 0 {
		s.Confirm = func(_, fingerprint string) (bool, error) { return slices.Contains(opts.Fingerprints, fingerprint), nil }
	}
	return s, nil
}

// bastionIn reads the bastion from the site defaults and any cluster file. A later document overrides an earlier one.
func bastionIn(documents []clusterfile.Document) (b spec.Bastion) {
	for _, doc := range documents {
		peek := func(field string) string { return doc.Peek("access.bastion." + field) }
		port, _ := strconv.Atoi(peek("port")) // Zero means the default port.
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
	to, err := openssh.ParseDestination(text)
	if err != nil {
		return spec.Bastion{}, failure.New(failure.BadInput, "%q is not a bastion", text).WithFix("Write [USER@]HOST[:PORT], or none.")
	}
	return spec.Bastion{Host: to.Host, Port: to.Port, User: to.User}, nil
}

// planKeepLocal plans replacing the control plane's copy with the local state.
func planKeepLocal(ctx context.Context, f *operation.Finder) error {
	op, local := f.Op, f.State
	if local == nil {
		return failure.New(failure.BadInput, "there is no state of cluster %s on this machine to keep", f.Owner.Name).WithFix("Leave out --keep-local, or `kcl import` one first.")
	}
	lock, floor, err := f.Lock(ctx)
	if err != nil {
		return err
	}
	have, err := local.Replica().Read()
	if err != nil {
		return err
	}
	other, why := statesync.LatestOnNodes(ctx, op.Env, f.Project.Binding, have, floor)
	if have.Lineage.Covers(floor) && have.Lineage.Covers(other.Version()) && !errors.Is(why, statesync.ErrUnread) {
		op.Plan.AddFact("State", fmt.Sprintf("version %d is on this machine, and is the latest", have.Version().Serial))
		return nil
	}
	op.Plan.Warn("Nodes and keys that only the other state knows are forgotten. Colleagues who have that state must run `kcl recover`.")
	gotOther := other.Version() != have.Version()
	if gotOther {
		op.Plan.AddFact("Secrets", "the other state's encryption keys, if it has any, are kept")
	} else {
		op.Plan.Warn("No node provided the other state. If it has a newer encryption key, the Secrets and snapshots written with that key become unreadable.")
	}
	found, err := f.Project.ListOwned(ctx, f.Owner.Name, resource.Scope{})
	if err != nil {
		return err
	}
	next := max(warnOfOrphans(&op.Plan, found[f.Owner.ID], local.Cluster().Nodes()), other.Cluster().Nodes().Next)
	change := plan.Change{Sign: plan.Alters, Subject: "state", Text: "discard the cluster's own state and keep the local state", Destructive: true, Requested: true}
	op.Once("state", change, func(ctx context.Context) error {
		if err := cmp.Or(encryption.KeepKeys(local, other.Cluster().Encryption), skipNodeNumbers(local, next)); err != nil {
			return err
		}
		if gotOther {
			dir, err := op.Env.Home.ArchiveCopy(other)
			if err != nil {
				return err
			}
			op.Remarkf("The discarded state is in %s.", dir)
		}
		return publish(ctx, op, local, lock, floor)
	})
	return nil
}

// warnOfOrphans names the servers that the node inventory lacks. It returns the first node number that no resource has.
func warnOfOrphans(p *plan.Plan, resources resource.Resources, nodes *state.Inventory) (next int) {
	ofNode := regexp.MustCompile(`^` + p.Cluster + `-(node-([0-9]+))$`)
	for _, r := range resources {
		parts := ofNode.FindStringSubmatch(r.Name)
		if parts == nil {
			continue
		}
		number, _ := strconv.Atoi(parts[2]) // The pattern has checked it.
		if next = max(next, number+1); r.Kind == resource.KindServer && nodes.Find(parts[1]) == nil {
			p.Warn(fmt.Sprintf("Server %s (%s) is not in the local state. kcl will not manage it, and a restore disconnects it from the cluster. "+
				"Move its workloads and delete it; `kcl delete` also removes it.", r.Name, r.ID))
		}
	}
	return next
}

// skipNodeNumbers keeps a new node from taking the name, and with it the server, of a node that the state has forgotten.
func skipNodeNumbers(store *state.Store, next int) error {
	if next <= store.Cluster().Nodes().Next {
		return nil
	}
	if err := store.Persist(); err != nil {
		return err
	}
	return store.UpdateInventory(func(r *state.Inventory) { r.Next = next })
}

// publish gives the local state the highest serial, and writes it to the nodes and to the lock, which may be nil.
func publish(ctx context.Context, op *operation.Operation, local *state.Store, lock *statesync.Lock, floor state.Version) error {
	sealed, err := statesync.SealAboveCopies(ctx, op.Env, local, floor)
	if err != nil {
		return err
	}
	if _, err := statesync.NewCopier(op.Env, local, sealed.Version().Serial).Finish(ctx); err != nil {
		op.Remarkf("No control-plane node stored the state (%v). The next operation tries again.", err)
	}
	if lock == nil {
		return nil
	}
	lock.Record(sealed.Version())
	return lock.Renew(ctx)
}
