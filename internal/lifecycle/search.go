package lifecycle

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
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const consolesAtOnce = 8

// search fetches the state's copy from a control plane that only the cloud can point to.
type search struct {
	env     Env
	site    *site
	owner   resource.Owner
	bastion spec.Bastion
	keys    func() ([]ssh.Signer, func())
	// users are the login users to try. With none, every system's is.
	users []string
	// vouched says, by host key, why it is trusted.
	vouched map[string]string
	// announced is set if any console log shows a key.
	announced bool
	// checkedBy is what vouched for the node that gave the copy.
	checkedBy string
	// confirm, if set, is asked about a host key that nothing vouches for.
	confirm func(address, fingerprint string) (bool, error)
}

// useState adds what a state knows, however old it is.
func (s *search) useState(store *state.Store) error {
	if err := store.CheckKeys(); err != nil {
		return err
	}
	record := store.Cluster()
	own, err := record.SSHKey.Signer()
	if err != nil {
		return err
	}
	others := s.keys
	s.keys = func() ([]ssh.Signer, func()) {
		keys, done := others()
		return append([]ssh.Signer{own}, keys...), done
	}
	s.bastion, s.vouched = record.Spec.Access.Bastion, map[string]string{}
	for _, m := range record.Nodes().Members {
		if key := store.Node(m.Name).HostKey.Public; m.ControlPlane() && key != "" {
			s.vouched[key] = "the state here"
		}
	}
	return nil
}

// isOf checks that a snapshot is the state of that cluster in that place.
func isOf(snapshot state.Snapshot, owner resource.Owner, place state.Binding) error {
	if c := snapshot.Cluster(); ownerOf(c) != owner || !c.Cloud.Same(place) {
		return failure.New(failure.Refused, "the node's copy is of cluster %s (ID %s) on cloud %s, not of %s (ID %s) on %s", c.Name, c.ID, c.Cloud, owner.Name, owner.ID, place).
			WithFix("Your clouds.yaml entry must have the same auth_url, project and region.")
	}
	return nil
}

func (s *search) fetch(ctx context.Context) (state.Snapshot, error) {
	doors, err := s.site.SSHEndpoints(ctx, s.owner)
	if err != nil {
		return state.Snapshot{}, err
	}
	if len(doors.Addresses) == 0 || len(doors.Servers) == 0 {
		return state.Snapshot{}, failure.New(failure.Refused, "cluster %s has no control-plane server to ask", s.owner.Name).
			WithFix("Get the state from a colleague: `kcl export` there, and `kcl import` here.")
	}
	s.readConsoles(ctx, doors.Servers)
	var via node.DialFunc
	if s.bastion.Host != "" {
		bastion := node.NewBastion(s.bastion, s.env.Getenv, s.env.Log)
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
			snapshot, err := s.visit(ctx, via, netip.AddrPortFrom(address, sshPort).String())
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
func (s *search) readConsoles(ctx context.Context, servers map[string]string) {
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
			text, err := s.site.Compute.Console(ctx, id)
			if user, key, found := node.Announced(text); found {
				mu.Lock()
				defer mu.Unlock()
				s.vouched[key], users[user] = "the console log of "+name, true
			}
			return err
		}))
	}
	_ = reads.Wait()
	if s.announced = len(users) > 0; s.users == nil {
		s.users = slices.Sorted(maps.Keys(users))
	}
	if s.users == nil {
		s.users = distro.Users()
	}
}

func (s *search) visit(ctx context.Context, via node.DialFunc, address string) (snapshot state.Snapshot, err error) {
	for users := s.users; len(users) > 0; {
		snapshot, err = s.read(ctx, node.Recovery{
			Address: address, User: users[0], Via: via, Keys: s.keys, HostKeys: slices.Collect(maps.Keys(s.vouched)), Log: s.env.Log,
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

func (s *search) read(ctx context.Context, visit node.Recovery) (state.Snapshot, error) {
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
	s.checkedBy = s.vouched[client.HostKey()]
	return snapshot, isOf(snapshot, s.owner, s.site.binding)
}

func (s *search) vouch(address string, host *node.UnknownHostError, refusal error) error {
	if s.confirm != nil {
		switch confirmed, err := s.confirm(address, host.Fingerprint); {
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
			"A reboot of the server also prints the key again.", s.owner.Name)
}
