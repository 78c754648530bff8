package statesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	listTimeout = 20 * time.Second
	// PeekTimeout is for a read-only command. It is short, because that command may be used to look into an outage.
	PeekTimeout = 5 * time.Second
	// stragglerTimeout is the time that the other nodes get once one has answered.
	stragglerTimeout = 500 * time.Millisecond
	fetchTimeout     = time.Minute
)

var (
	// ErrUnread means that a node lists a later version of the state, but did not deliver it.
	ErrUnread = errors.New("a node has a newer state, which could not be read")
	// ErrOutdated means that the cluster's lock records a later state, which no node that answers has.
	ErrOutdated = errors.New("is out of date")
	// ErrGone means that the cloud holds nothing of a cluster that has local state.
	ErrGone = errors.New("is gone")
)

// FetchNewer returns the control plane's copy of the state if it is later than the store's, and otherwise nil. It fails rather
// than let a run start from an outdated state. floor is the version that the cluster lock records: an earlier copy was
// abandoned, or is on a node that was down.
func FetchNewer(ctx context.Context, env session.Env, project *session.Project, store *state.Store, floor state.Version) (*state.Copy, error) {
	local, err := store.Replica().Read()
	if err != nil {
		return nil, err
	}
	best, why := LatestOnNodes(ctx, env, project.Binding, local, floor)
	if !best.Lineage.Covers(floor) && best.Version().Serial < floor.Serial {
		// The control plane may have been replaced, or have new host keys, which its servers' console logs show.
		search := Search{Env: env, Project: project, Owner: resource.OwnerOf(store.Cluster())}
		var found state.Copy
		if why = search.UseState(store); why == nil {
			found, why = search.Fetch(ctx)
		}
		if why == nil && found.Version().Serial > best.Version().Serial {
			best, why = LatestOnNodes(ctx, env, project.Binding, found, floor)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !best.Lineage.Covers(local.Version()):
		return nil, DivergedError(local, best.Version())
	case best.Version().Serial < floor.Serial:
		return nil, outdatedError(local, floor, why)
	case !best.Lineage.Covers(floor):
		return nil, DivergedError(local, floor)
	case errors.Is(why, ErrUnread):
		return nil, why
	case best.Version() == local.Version():
		return nil, nil
	}
	return &best, nil
}

// LatestOnNodes asks the nodes that a known state lists for a later copy, and returns the known state if they have none.
// The result is valid even with an error, which says why a node did not answer.
func LatestOnNodes(ctx context.Context, env session.Env, binding state.Binding, known state.Copy, floor state.Version) (state.Copy, error) {
	store, err := env.Home.Preview(known, binding)
	if err != nil {
		return known, err
	}
	clients := env.Clients(store)
	defer clients.Close()
	copies, listErr := listCopies(ctx, clients, listTimeout)
	later, err := fetchLater(ctx, clients, copies, known, floor.Serial)
	return later, cmp.Or(err, listErr)
}

// Peek asks the nodes briefly, over the caller's connections, for a later copy than local. It returns nil if they have none.
func Peek(ctx context.Context, clients *connect.Clients, local state.Copy) (later *state.Copy, anyAnswered bool, err error) {
	copies, _ := listCopies(ctx, clients, PeekTimeout)
	found, err := fetchLater(ctx, clients, copies, local, local.Version().Serial)
	if found.Version() == local.Version() {
		return nil, len(copies) > 0, err
	}
	return &found, true, nil
}

// SealAboveCopies gives the local state a serial that is higher than the floor's and than that of any node's copy.
func SealAboveCopies(ctx context.Context, env session.Env, store *state.Store, floor state.Version) (state.Copy, error) {
	clients := env.Clients(store)
	defer clients.Close()
	highest := floor.Serial
	if copies, _ := listCopies(ctx, clients, listTimeout); len(copies) > 0 {
		highest = max(highest, copies[0].version.Serial)
	}
	return store.Replica().SealAbove(highest)
}

// nodeCopy is one node's copy of the state.
type nodeCopy struct {
	node    string
	version state.Version
}

// listCopies lists the copies on the nodes that answer in time, the latest first. The error is that of a node that did not.
func listCopies(ctx context.Context, clients *connect.Clients, limit time.Duration) ([]nodeCopy, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	copies, errs := parallel.Map(CopyHolders(clients), func(name string) (nodeCopy, error) {
		version, err := clients.SSH(name).StateCopy.Version(ctx)
		if err != nil {
			return nodeCopy{}, err
		}
		time.AfterFunc(stragglerTimeout, cancel)
		return nodeCopy{name, version}, nil
	})
	copies = slices.DeleteFunc(copies, func(c nodeCopy) bool { return c.node == "" })
	slices.SortStableFunc(copies, func(a, b nodeCopy) int { return b.version.Serial - a.version.Serial })
	return copies, cmp.Or(errs...)
}

// fetchLater returns the latest copy that the known state was not made from, or else the known state.
func fetchLater(ctx context.Context, clients *connect.Clients, copies []nodeCopy, known state.Copy, floor int) (_ state.Copy, first error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	record := clients.Store.Cluster()
	for _, c := range copies {
		if known.Lineage.Covers(c.version) || c.version.Serial < floor {
			continue
		}
		fetched, err := clients.SSH(c.node).StateCopy.Read(ctx)
		if err == nil {
			err = checkOwner(fetched.Cluster(), resource.OwnerOf(record), record.Cloud)
		}
		if err == nil {
			return fetched, nil
		}
		first = cmp.Or[error](first, failure.New(failure.Refused, "%w: %w", ErrUnread, err).
			WithFix("Try again, or `kcl import` a colleague's new export. If that state is permanently lost, `kcl recover %s --keep-local` continues from the local state.", record.Name))
	}
	return known, first
}

func outdatedError(local state.Copy, floor state.Version, why error) error {
	name := local.Cluster().Name
	return failure.New(failure.Refused, "the local state of cluster %s %w (version %d of %d), and the control plane's copy is unreachable: %w",
		name, ErrOutdated, local.Version().Serial, floor.Serial, cmp.Or(why, errors.New("no reachable node has it"))).WithCode(failure.CodeStateOutdated).
		WithFix("If the control plane's servers are off, run `kcl start %[1]s`. If kcl's SSH key was rotated, run `kcl recover %[1]s` with a key of your own that is in access.sshKeys, or `kcl import` a colleague's new export. "+
			"If the newer state is permanently lost, `kcl recover %[1]s --keep-local` continues from the local state.", name)
}

// DivergedError reports that neither the local state nor the cluster's version was made from the other.
func DivergedError(local state.Copy, other state.Version) error {
	name := local.Cluster().Name
	return failure.New(failure.Refused, "the local state of cluster %s (version %s) and the cluster's own (version %s) each have changes that the other lacks; nothing was changed",
		name, local.Version(), other).WithCode(failure.CodeStateDiverged).
		WithFix("`kcl recover %[1]s` takes the cluster's state, and moves the local one to the archive. `kcl recover %[1]s --keep-local` does the reverse.", name)
}

// CheckExists returns ErrGone if a cluster once had cloud resources and has none now. It saves the answer for `kcl list`.
func CheckExists(ctx context.Context, project *session.Project, store *state.Store) error {
	record := store.Cluster()
	// The subnet is saved with the first port. A create that stopped before that may not have created anything.
	if record.SubnetID == "" {
		return nil
	}
	lock, err := project.ClusterLock(resource.OwnerOf(record)).Read(ctx)
	if err != nil {
		return err
	}
	gone := !lock.Exists()
	if gone {
		found, err := project.ListOwned(ctx, record.Name, resource.Scope{})
		if err != nil {
			return fmt.Errorf("look for the cluster's resources: %w", err)
		}
		gone = len(found[record.ID]) == 0
	}
	if store.Files().NoteGone(gone); gone {
		return GoneError(record)
	}
	return nil
}

// GoneError wraps ErrGone with the cluster's name and the next step.
func GoneError(record state.Cluster) *failure.Error {
	return failure.New(failure.Refused, "cluster %s %w: cloud %s has none of its resources, so someone has deleted it", record.Name, ErrGone, record.Cloud).WithCode(failure.CodeGone).
		WithFix("Run `kcl delete %s --id %s` to remove its state from this machine.", record.Name, record.ID)
}
