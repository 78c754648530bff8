package etcd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// answerTimeout is how long a member that is up takes to say so, at most.
const answerTimeout = 4 * time.Second

type listing = *etcdserverpb.Member

// find knows a member by its address, since one that has not started has no name. It is nil if there is none.
func (c *Client) find(ctx context.Context, m Member) (found listing, all []listing, err error) {
	reply, err := c.Members.MemberList(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, l := range reply.Members {
		if slices.Contains(l.PeerURLs, m.url(PeerPort)) {
			found = l
		}
	}
	return found, reply.Members, nil
}

// LearnerAdded checks that the cluster waits for a member that has no data. It comes
// as a learner, which has no vote, so that one that never starts costs no quorum.
func (c *Client) LearnerAdded(ctx context.Context, m Member) (engine.Verdict, error) {
	switch found, _, err := c.find(ctx, m); {
	case err != nil:
		return engine.Verdict{}, err
	case found == nil:
		return reconfigure("add "+m.Name+" to etcd, as a learner", func(ctx context.Context) (any, error) {
			return c.Members.MemberAddAsLearner(ctx, []string{m.url(PeerPort)})
		}), nil
	case found.Name != "":
		// It has run, and its disk is gone. Under its old ID it would have forgotten its votes.
		return c.Removed(ctx, m, nil)
	}
	return engine.Done(""), nil
}

// Promoted checks that a member has caught up, and counts towards the quorum.
func (c *Client) Promoted(ctx context.Context, m Member) (engine.Verdict, error) {
	switch found, all, err := c.find(ctx, m); {
	case err != nil:
		return engine.Verdict{}, err
	case found == nil:
		return engine.Verdict{}, failure.New(failure.Failed, "etcd does not list %s, which has data of its own", m.Name).WithFix("Replace that node with `kcl replace %s`.", m.Name)
	case !found.IsLearner:
		return engine.Done(""), nil
	default:
		if behind, err := c.behind(ctx, m); err != nil || behind {
			return engine.Wait("%s to catch up with etcd", m.Name), err
		}
		return reconfigure("give "+m.Name+" its vote in etcd", func(ctx context.Context) (any, error) { return c.promote(ctx, m, found.ID, all) }), nil
	}
}

// behind reports whether a member lacks a revision that the cluster had before it was asked.
func (c *Client) behind(ctx context.Context, m Member) (bool, error) {
	now, err := c.Get(ctx, "health")
	if err != nil {
		return false, err
	}
	own, err := c.Maintenance.Status(ctx, m.url(ClientPort))
	return err == nil && own.Header.Revision < now.Header.Revision, err
}

// Removed checks that a member is none any more, and refuses if that would cost the quorum.
// own, if not nil, is a client of that member alone, by which it hands over if it leads.
func (c *Client) Removed(ctx context.Context, m Member, own *Client) (engine.Verdict, error) {
	found, all, err := c.find(ctx, m)
	if err != nil || found == nil {
		return engine.Done(""), err
	}
	if !found.IsLearner {
		up, down := c.others(ctx, found, all)
		if !(otherVoters{len(up), len(down)}).quorumAfterRemoval() {
			return engine.Verdict{}, wouldLoseQuorum("without "+m.Name, up, down)
		}
		if own != nil && own.leads(ctx, m) {
			return reconfigure("transfer etcd's leadership to "+up[0].Name, func(ctx context.Context) (any, error) { return own.Members.MoveLeader(ctx, up[0].ID) }), nil
		}
	}
	return reconfigure("remove "+m.Name+" from etcd", func(ctx context.Context) (any, error) { return c.Members.MemberRemove(ctx, found.ID) }), nil
}

// CanRemove checks that the others have a quorum of their own.
func (c *Client) CanRemove(ctx context.Context, m Member) (engine.Verdict, error) {
	verdict, err := c.Removed(ctx, m, nil)
	if err != nil {
		return verdict, err
	}
	return engine.Done(""), nil
}

// Answers reports whether a member runs, with a leader or without.
func (c *Client) Answers(ctx context.Context, m Member) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err := c.Maintenance.Status(ctx, m.url(ClientPort))
	return err == nil
}

func (c *Client) leads(ctx context.Context, m Member) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	health, _ := c.Health(ctx, m) // One that does not answer does not lead.
	return health.Leader
}

// CanStop checks that etcd keeps its quorum while a member is down. The only member is
// spared all the same, as it cannot be restarted otherwise.
func (c *Client) CanStop(ctx context.Context, m Member) (engine.Verdict, error) {
	found, all, err := c.find(ctx, m)
	if err != nil || found == nil || found.IsLearner {
		return engine.Done(""), err
	}
	up, down := c.others(ctx, found, all)
	switch others := (otherVoters{len(up), len(down)}); {
	case others == otherVoters{}, others.quorumWhileStopped():
		return engine.Done(""), nil
	case len(down) > 0:
		return engine.Wait("etcd on %s, without which it would have no quorum while %s is down", down[0].Name, m.Name), nil
	}
	return engine.Verdict{}, wouldLoseQuorum("while "+m.Name+" is down", up, down)
}

// others asks each voter but one whether it works.
func (c *Client) others(ctx context.Context, but listing, all []listing) (up, down []listing) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	voters := slices.DeleteFunc(slices.Clone(all), func(l listing) bool { return l.IsLearner || l.ID == but.ID })
	works := make([]bool, len(voters))
	var asked sync.WaitGroup
	for i, l := range voters {
		if len(l.ClientURLs) > 0 {
			asked.Go(func() {
				reply, err := c.Maintenance.Status(ctx, l.ClientURLs[0])
				works[i] = err == nil && reply.Leader != 0
			})
		}
	}
	asked.Wait()
	for i, l := range voters {
		if works[i] {
			up = append(up, l)
		} else {
			down = append(down, l)
		}
	}
	return up, down
}

func wouldLoseQuorum(when string, up, down []listing) error {
	return failure.New(failure.Transient, "%s, etcd would have no quorum: %d of its %d other members work", when, len(up), len(up)+len(down)).
		WithFix("Run `kcl repair` first.")
}

// reconfigure makes a change of a call that etcd refuses for some seconds after any other.
func reconfigure(summary string, call func(context.Context) (any, error)) engine.Verdict {
	return engine.Change(summary, func(ctx context.Context) error {
		_, err := call(ctx)
		for _, transient := range []error{rpctypes.ErrUnhealthy, rpctypes.ErrMemberLearnerNotReady, rpctypes.ErrMemberNotEnoughStarted, rpctypes.ErrNotLeader, rpctypes.ErrLeaderChanged, rpctypes.ErrStopped, rpctypes.ErrTimeout} {
			if errors.Is(err, transient) {
				return failure.New(failure.Transient, "%w", err)
			}
		}
		return err
	})
}

// promote asks the leader itself. A follower would pass the call on without the name in
// the caller's certificate, and the leader would refuse it until it timed out.
func (c *Client) promote(ctx context.Context, m Member, id uint64, all []listing) (any, error) {
	own, err := c.Maintenance.Status(ctx, m.url(ClientPort))
	if err != nil {
		return nil, err
	}
	leader := slices.IndexFunc(all, func(l listing) bool { return l.ID == own.Leader && len(l.ClientURLs) > 0 })
	if leader < 0 {
		return nil, failure.New(failure.Transient, "%s knows no leader", m.Name)
	}
	return nil, c.Members.PromoteVia(ctx, all[leader].ClientURLs[0], id)
}
