package statesync

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Search fetches the copy of the state from a control plane whose addresses and host keys only the cloud knows.
type Search struct {
	Env     session.Env
	Project *session.Project
	Owner   resource.Owner
	Bastion spec.Bastion
	// Keys returns the SSH keys to log in with, and a function that releases them. It may be nil if UseState is called.
	Keys func() ([]ssh.Signer, func())
	// Users are the login users to try. The default is those in the console logs, or else those of every supported OS.
	Users []string
	// Confirm, if set, is asked about a host key that neither the state nor a console log shows.
	Confirm func(address, fingerprint string) (bool, error)
	// TrustSource is set by Fetch. It says what the host key of the node that gave the copy was checked against.
	TrustSource string

	// trusted maps each trusted host key to its trust source.
	trusted       map[string]string
	consoleHasKey bool
}

// UseState adds the SSH key, the bastion and the host keys of a local state, however old it is.
func (s *Search) UseState(store *state.Store) error {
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
		if others == nil {
			return []ssh.Signer{own}, func() {}
		}
		keys, release := others()
		return append([]ssh.Signer{own}, keys...), release
	}
	s.Bastion, s.trusted = record.Spec.Access.Bastion, map[string]string{}
	for _, member := range record.Nodes().Members {
		if key := store.Node(member.Name).HostKey.Public; member.ControlPlane() && key != "" {
			s.trusted[key] = "the local state"
		}
	}
	return nil
}

// Fetch returns the copy of the first control-plane node that gives one.
func (s *Search) Fetch(ctx context.Context) (none state.Copy, worst error) {
	endpoints, err := s.Project.SSHEndpoints(ctx, s.Owner)
	if err != nil {
		return none, err
	}
	if len(endpoints.Addresses) == 0 || len(endpoints.Servers) == 0 {
		return none, failure.New(failure.Refused, "cluster %s has no control-plane server to query", s.Owner.Name).
			WithFix("Get the state from a colleague: run `kcl export` on their machine, and `kcl import` on this one.")
	}
	s.readConsoles(ctx, endpoints.Servers)
	via := s.Env.Drivers.Dial
	if s.Bastion.Host != "" {
		bastion := node.NewBastion(s.Bastion, s.Env.Getenv, s.Env.Log)
		defer bastion.Close()
		if err := bastion.Connect(ctx); err != nil {
			return none, err
		}
		via = bastion.Dial
	}
	// A load balancer's address leads to a different node each time, and some of the nodes may be down.
	for range max(1, 2*len(endpoints.Servers)/len(endpoints.Addresses)-1) {
		for _, address := range endpoints.Addresses {
			fetched, err := s.fetchFrom(ctx, via, netip.AddrPortFrom(address, inventory.SSHPort).String())
			if err == nil || ctx.Err() != nil || failure.Is(err, failure.Interrupted) {
				return fetched, err
			}
			if worst == nil || failure.Is(worst, failure.Transient) {
				worst = err
			}
		}
	}
	return none, worst
}

// readConsoles trusts the host key that each server printed last to its console log.
func (s *Search) readConsoles(ctx context.Context, servers map[string]string) {
	if s.trusted == nil {
		s.trusted = map[string]string{}
	}
	names, users := slices.Sorted(maps.Keys(servers)), map[string]bool{}
	// A console log that cannot be read only leaves its server's key unknown.
	logs, _ := parallel.Map(names, func(name string) (string, error) { return s.Project.Compute.Console(ctx, servers[name]) })
	for i, text := range logs {
		if user, key, found := node.Announced(text); found {
			s.trusted[key], users[user] = "the console log of "+names[i], true
		}
	}
	if s.consoleHasKey = len(users) > 0; s.Users == nil {
		s.Users = slices.Sorted(maps.Keys(users))
	}
	if s.Users == nil {
		s.Users = distro.Users()
	}
}

// fetchFrom tries each user at one address.
func (s *Search) fetchFrom(ctx context.Context, via node.DialFunc, address string) (fetched state.Copy, err error) {
	for users := s.Users; len(users) > 0; {
		fetched, err = s.readCopy(ctx, node.Recovery{
			Address: address, User: users[0], Via: via, Keys: s.Keys, HostKeys: slices.Collect(maps.Keys(s.trusted)), Log: s.Env.Log,
		})
		switch unknown, isUnknown := errors.AsType[*node.UnknownHostError](err); {
		case isUnknown:
			if err := s.askToTrust(address, unknown, err); err != nil {
				return fetched, err
			}
		case errors.Is(err, node.ErrLogin):
			users = users[1:]
		default:
			return fetched, err
		}
	}
	return fetched, failure.New(failure.Refused, "%w", err).
		WithFix("Pass --identity with the private key for a key in the cluster's access.sshKeys, or add it to your SSH agent. With no such key, get a `kcl export` from a colleague.")
}

func (s *Search) readCopy(ctx context.Context, target node.Recovery) (state.Copy, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	client := node.NewForRecovery(target)
	defer client.Close()
	fetched, err := client.StateCopy.Read(ctx)
	if errors.As(err, new(*node.ExitError)) {
		return fetched, failure.New(failure.Refused, "the node at %s returned no copy of the state: %w", target.Address, err).
			WithFix("Ask a colleague who has the state for a `kcl export`, or to run any operation, which writes the copy.")
	}
	if err != nil {
		return fetched, err
	}
	s.TrustSource = s.trusted[client.HostKey()]
	return fetched, checkOwner(fetched.Cluster(), s.Owner, s.Project.Binding)
}

// askToTrust trusts an unknown host key if the user confirms its fingerprint.
func (s *Search) askToTrust(address string, host *node.UnknownHostError, refusal error) error {
	if s.Confirm != nil {
		switch confirmed, err := s.Confirm(address, host.Fingerprint); {
		case err != nil:
			return err
		case confirmed:
			s.trusted[host.Key] = "its fingerprint"
			return nil
		}
	}
	why := "the console logs show different keys"
	if !s.consoleHasKey {
		why = "no console log of the cluster shows one"
	}
	return failure.New(failure.Refused, "%w, and %s", refusal, why).WithFix(
		"Ask someone who can reach the node for `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub`, and pass that to `kcl recover %s --fingerprint`. "+
			"A reboot of the server also prints the key again.", s.Owner.Name)
}

// checkOwner checks that a node's copy is the state of the expected cluster, in the expected project and region.
func checkOwner(c state.Cluster, owner resource.Owner, binding state.Binding) error {
	if resource.OwnerOf(c) != owner || !c.Cloud.Same(binding) {
		return failure.New(failure.Refused, "the node's copy is of cluster %s (ID %s) on cloud %s, not of %s (ID %s) on %s", c.Name, c.ID, c.Cloud, owner.Name, owner.ID, binding).
			WithFix("Your clouds.yaml entry must have the same auth_url, project and region.")
	}
	return nil
}
