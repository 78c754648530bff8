package statesync

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const consolesAtOnce = 8

// Discovery fetches the state's copy from a control plane that only the cloud can point to.
type Discovery struct {
	Env     session.Env
	Site    *session.Project
	Owner   resource.Owner
	Bastion spec.Bastion
	Keys    func() ([]ssh.Signer, func())
	// Users are the login users to try. With none, every system's is.
	Users []string
	// vouched says, by host key, why it is trusted.
	vouched map[string]string
	// announced is set if any console log shows a key.
	announced bool
	// CheckedBy is what vouched for the node that gave the copy.
	CheckedBy string
	// confirm, if set, is asked about a host key that nothing vouches for.
	Confirm func(address, fingerprint string) (bool, error)
}

// UseState adds what a state knows, however old it is.
func (s *Discovery) UseState(store *state.Store) error {
	if err := store.CheckKeys(); err != nil {
		return err
	}
	record := store.Cluster()
	own, err := record.SSHKey.Signer()
	if err != nil {
		return err
	}
	others := s.Keys
	s.Keys = func() ([]ssh.Signer, func()) {
		keys, done := others()
		return append([]ssh.Signer{own}, keys...), done
	}
	s.Bastion, s.vouched = record.Spec.Access.Bastion, map[string]string{}
	for _, m := range record.Nodes().Members {
		if key := store.Node(m.Name).HostKey.Public; m.ControlPlane() && key != "" {
			s.vouched[key] = "the state here"
		}
	}
	return nil
}

// isOf checks that a snapshot is the state of that cluster in that place.
func isOf(snapshot state.Snapshot, owner resource.Owner, place state.Binding) error {
	if c := snapshot.Cluster(); resource.OwnerOf(c) != owner || !c.Cloud.Same(place) {
		return failure.New(failure.Refused, "the node's copy is of cluster %s (ID %s) on cloud %s, not of %s (ID %s) on %s", c.Name, c.ID, c.Cloud, owner.Name, owner.ID, place).
			WithFix("Your clouds.yaml entry must have the same auth_url, project and region.")
	}
	return nil
}

func (s *Discovery) Fetch(ctx context.Context) (state.Snapshot, error) {
	doors, err := s.Site.SSHEndpoints(ctx, s.Owner)
	if err != nil {
		return state.Snapshot{}, err
	}
	if len(doors.Addresses) == 0 || len(doors.Servers) == 0 {
		return state.Snapshot{}, failure.New(failure.Refused, "cluster %s has no control-plane server to ask", s.Owner.Name).
			WithFix("Get the state from a colleague: `kcl export` there, and `kcl import` here.")
	}
	s.readConsoles(ctx, doors.Servers)
	var via node.DialFunc
	if s.Bastion.Host != "" {
		bastion := node.NewBastion(s.Bastion, s.Env.Getenv, s.Env.Log)
		defer bastion.Close()
		if err := bastion.Connect(ctx); err != nil {
			return state.Snapshot{}, err
		}
		via = bastion.Dial
	}
	// One address may lead to several nodes in turn, of which some may be down.
	var worst error
	for range max(1, 2*len(doors.Servers)/len(doors.Addresses)-1) {
		for _, address := range doors.Addresses {
			snapshot, err := s.visit(ctx, via, netip.AddrPortFrom(address, inventory.SSHPort).String())
			if err == nil || ctx.Err() != nil || failure.Is(err, failure.Interrupted) {
				return snapshot, err
			}
			if worst == nil || failure.Is(worst, failure.Transient) {
				worst = err
			}
		}
	}
	return state.Snapshot{}, worst
}

// readConsoles trusts what each server printed last. A console that cannot be read vouches for nothing.
func (s *Discovery) readConsoles(ctx context.Context, servers map[string]string) {
	var (
		mu    sync.Mutex
		reads errgroup.Group
	)
	if s.vouched == nil {
		s.vouched = map[string]string{}
	}
	users := map[string]bool{}
	reads.SetLimit(consolesAtOnce)
	for name, id := range servers {
		reads.Go(failure.Guarded(func() error {
			text, err := s.Site.Compute.Console(ctx, id)
			if user, key, found := node.Announced(text); found {
				mu.Lock()
				defer mu.Unlock()
				s.vouched[key], users[user] = "the console log of "+name, true
			}
			return err
		}))
	}
	_ = reads.Wait()
	if s.announced = len(users) > 0; s.Users == nil {
		s.Users = slices.Sorted(maps.Keys(users))
	}
	if s.Users == nil {
		s.Users = distro.Users()
	}
}

func (s *Discovery) visit(ctx context.Context, via node.DialFunc, address string) (snapshot state.Snapshot, err error) {
	for users := s.Users; len(users) > 0; {
		snapshot, err = s.read(ctx, node.Recovery{
			Address: address, User: users[0], Via: via, Keys: s.Keys, HostKeys: slices.Collect(maps.Keys(s.vouched)), Log: s.Env.Log,
		})
		var unknown *node.UnknownHostError
		switch {
		case errors.As(err, &unknown):
			if err := s.vouch(address, unknown, err); err != nil {
				return snapshot, err
			}
		case errors.Is(err, node.ErrLogin):
			users = users[1:]
		default:
			return snapshot, err
		}
	}
	return snapshot, failure.New(failure.Refused, "%w", err).
		WithFix("Pass --identity with the private half of a key in the cluster's access.sshKeys, or add that to your agent. With no such key, get a `kcl export` from a colleague.")
}

func (s *Discovery) read(ctx context.Context, visit node.Recovery) (state.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	client := node.NewForRecovery(visit)
	defer client.Close()
	snapshot, err := client.StateCopy.Read(ctx)
	if errors.As(err, new(*node.ExitError)) {
		return snapshot, failure.New(failure.Refused, "the node at %s gives no copy of the state: %w", visit.Address, err).
			WithFix("A cluster from an earlier kcl gets its copy at its next operation, which someone who has the state must run.")
	}
	if err != nil {
		return snapshot, err
	}
	s.CheckedBy = s.vouched[client.HostKey()]
	return snapshot, isOf(snapshot, s.Owner, s.Site.Binding)
}

func (s *Discovery) vouch(address string, host *node.UnknownHostError, refusal error) error {
	if s.Confirm != nil {
		switch confirmed, err := s.Confirm(address, host.Fingerprint); {
		case err != nil:
			return err
		case confirmed:
			s.vouched[host.Key] = "its fingerprint"
			return nil
		}
	}
	why := "the console logs show other keys"
	if !s.announced {
		why = "no console log of the cluster shows one"
	}
	return failure.New(failure.Refused, "%w, and %s", refusal, why).WithFix(
		"Ask someone who can reach the node for `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub`, and pass that to `kcl recover %s --fingerprint`. "+
			"A reboot of the server also prints the key again.", s.Owner.Name)
}
