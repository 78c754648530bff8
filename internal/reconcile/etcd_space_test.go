package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
)

const testQuota = 100 << 20

// fullEtcd has three members, of which the second leads. A member does not answer the first question after it was defragmented.
type fullEtcd struct {
	members []health.EtcdMember
	// live is the size of the data that compaction keeps.
	live       int64
	recovering string
	calls      []string
}

func newFullEtcd(livePercent int64) *fullEtcd {
	f := &fullEtcd{live: testQuota * livePercent / 100}
	for i, name := range []string{"a", "b", "c"} {
		f.members = append(f.members, health.EtcdMember{Node: name, Leader: i == 1, NoSpace: true, Bytes: testQuota, Quota: testQuota})
	}
	return f
}

func (f *fullEtcd) observe(context.Context) *health.EtcdCluster {
	members := slices.Clone(f.members)
	for i, m := range members {
		if m.Node == f.recovering {
			members[i].Err, f.recovering = errors.New("busy"), ""
			f.calls = append(f.calls, "wait")
		}
	}
	return &health.EtcdCluster{Members: members}
}

func (f *fullEtcd) CompactHistory(context.Context) error {
	f.calls = append(f.calls, "compact")
	return nil
}

func (f *fullEtcd) DefragmentMember(_ context.Context, m etcd.Member) error {
	f.calls, f.recovering = append(f.calls, m.Name), m.Name
	f.members[m.Name[0]-'a'].Bytes = f.live
	return nil
}

func (f *fullEtcd) DisarmNoSpace(context.Context) error {
	f.calls = append(f.calls, "disarm")
	for i := range f.members {
		f.members[i].NoSpace = false
	}
	return nil
}

func TestReclaimingEtcdSpace(t *testing.T) {
	for name, c := range map[string]struct {
		livePercent int64
		lastIsDown  bool
		calls       string
		fails       bool
	}{
		"history fills it":          {livePercent: 10, calls: "compact a wait c wait b wait disarm"},
		"a member is down":          {livePercent: 10, lastIsDown: true, calls: "compact a wait b wait disarm"},
		"live data nearly fills it": {livePercent: 95, calls: "compact a wait c wait b wait disarm", fails: true},
		"live data fills it":        {livePercent: 100, calls: "compact a wait c wait b wait", fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, steps := newFullEtcd(c.livePercent), engine.NewChain()
			if c.lastIsDown {
				f.members[2] = health.EtcdMember{Node: "c", Err: errors.New("down")}
			}
			members := map[string]etcd.Member{"a": {Name: "a"}, "b": {Name: "b"}, "c": {Name: "c"}}
			spaceReclaim{etcd: f, observe: f.observe, members: members, before: *f.observe(t.Context())}.addSteps(steps)
			err := engine.Run(t.Context(), steps.Graph, engine.Options{})
			if calls := strings.Join(f.calls, " "); calls != c.calls || (err != nil) != c.fails {
				t.Errorf("got %q and %v", calls, err)
			}
			if fix := failure.Describe(err).Fix; c.fails && !strings.Contains(fix, "ETCD_QUOTA_BACKEND_BYTES") {
				t.Errorf("the advice is %q", fix)
			}
		})
	}
}

func TestEtcdThatStillTakesWritesIsDefragmentedOnlyWithEveryMemberUp(t *testing.T) {
	nearlyFull := health.EtcdMember{Bytes: testQuota - 1, Quota: testQuota}
	small, full, down := health.EtcdMember{Bytes: 1, Quota: testQuota}, health.EtcdMember{NoSpace: true}, health.EtcdMember{Err: errors.New("down")}
	for i, c := range []struct {
		cluster *health.EtcdCluster
		want    bool
	}{
		{nil, false},
		{&health.EtcdCluster{Members: []health.EtcdMember{small, small, small}}, false},
		{&health.EtcdCluster{Members: []health.EtcdMember{small, nearlyFull, small}}, true},
		{&health.EtcdCluster{Members: []health.EtcdMember{nearlyFull, nearlyFull, down}}, false},
		{&health.EtcdCluster{Members: []health.EtcdMember{full, full, down}}, true},
		{&health.EtcdCluster{Members: []health.EtcdMember{full, down, down}, QuorumErr: down.Err}, false},
	} {
		if got := needsSpace(c.cluster, 3); got != c.want {
			t.Errorf("case %d: got %t", i, got)
		}
	}
}

func TestTheQuotaIsNotLoweredToNearTheDatabasesSize(t *testing.T) {
	for member, fits := range map[health.EtcdMember]bool{
		{Bytes: 1 << 30, Quota: etcd.TunedQuota}:    true,
		{Bytes: 1900 << 20, Quota: etcd.TunedQuota}: false,
		{Bytes: 3 << 30, Quota: 8 << 30}:            true,
	} {
		if err := fitsDefaultQuota(member); (err == nil) != fits {
			t.Errorf("%s: %v", member.Usage(), err)
		}
	}
}
