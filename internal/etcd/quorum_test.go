package etcd

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// needed returns how many voters must work, by the number of voters.
func needed() []int { return []int{0: 1, 1: 1, 2: 2, 3: 2, 4: 3, 5: 3, 6: 4, 7: 4} }

func TestQuorumIsAStrictMajority(t *testing.T) {
	for voters, want := range needed() {
		if got := quorum(voters); got != want {
			t.Errorf("%d voters need %d, got %d", voters, want, got)
		}
	}
}

// The states that a member has in these tests.
const (
	working    = 'w'
	stopped    = 's'
	leaderless = 'n'
	learner    = 'l'
)

// pattern is a cluster with one state for each member. Member i has the ID i+1.
type pattern struct {
	MemberAPI
	MaintenanceAPI
	states []rune
}

func testMember(i int) Member {
	return Member{Name: fmt.Sprint("node-", i), Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})}
}

func (p pattern) MemberList(context.Context, ...clientv3.OpOption) (*clientv3.MemberListResponse, error) {
	reply := &clientv3.MemberListResponse{}
	for i, state := range p.states {
		m := testMember(i)
		reply.Members = append(reply.Members, &etcdserverpb.Member{
			ID: uint64(i + 1), Name: m.Name, IsLearner: state == learner, PeerURLs: []string{m.url(PeerPort)}, ClientURLs: []string{m.url(ClientPort)},
		})
	}
	return reply, nil
}

func (p pattern) Status(_ context.Context, endpoint string) (*clientv3.StatusResponse, error) {
	for i, state := range p.states {
		if endpoint != testMember(i).url(ClientPort) || state == stopped {
			continue
		}
		reply := &clientv3.StatusResponse{Header: &etcdserverpb.ResponseHeader{MemberId: uint64(i + 1)}}
		if state != leaderless {
			reply.Leader = 1
		}
		return reply, nil
	}
	return nil, errors.New("no answer")
}

// everyPattern visits each cluster of up to seven members whose first member is a working voter.
func everyPattern(states []rune, visit func(states string, c *Client, voters, othersUp int)) {
	voters, othersUp := 1, 0
	for _, state := range states[1:] {
		if state != learner {
			voters++
		}
		if state == working {
			othersUp++
		}
	}
	p := pattern{states: states}
	visit(string(states), &Client{Members: p, Maintenance: p}, voters, othersUp)
	if len(states) == len(needed())-1 {
		return
	}
	for _, next := range []rune{working, stopped, leaderless, learner} {
		everyPattern(append(slices.Clip(states), next), visit)
	}
}

func allowed(verdict engine.Verdict, err error) bool { return err == nil && verdict.IsDone() }

func TestAMemberMayStopOnlyIfTheOthersAreAQuorumOfAllVoters(t *testing.T) {
	everyPattern([]rune{working}, func(states string, c *Client, voters, othersUp int) {
		// The only voter may stop, because it could not be restarted otherwise.
		want := voters == 1 || othersUp >= needed()[voters]
		if got := allowed(c.CanStop(t.Context(), testMember(0))); got != want {
			t.Errorf("%s: may stop is %t", states, got)
		}
	})
}

func TestAMemberIsRemovedOnlyIfTheOthersAreAQuorumOfTheRest(t *testing.T) {
	everyPattern([]rune{working}, func(states string, c *Client, voters, othersUp int) {
		verdict, err := c.CanRemove(t.Context(), testMember(0))
		if got := allowed(verdict, err); got != (othersUp >= needed()[voters-1]) || !got && !failure.Is(err, failure.Transient) {
			t.Errorf("%s: may be removed is %t, with %v", states, got, err)
		}
	})
}

func TestALearnerOrAnUnlistedMemberNeverCostsTheQuorum(t *testing.T) {
	p := pattern{states: []rune{stopped, stopped, working, learner}}
	c := &Client{Members: p, Maintenance: p}
	for _, m := range []Member{testMember(3), testMember(4)} {
		if !allowed(c.CanStop(t.Context(), m)) || !allowed(c.CanRemove(t.Context(), m)) {
			t.Errorf("%s was refused", m.Name)
		}
	}
}
