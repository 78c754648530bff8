package reconcile

import (
	"context"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/spec"
)

// ReclaimEtcdSpace adds a stage that compacts and defragments an etcd that is full or nearly so, and clears its alarm.
// It must come before anything that writes to etcd. It leaves an etcd that has no quorum to the steps that follow.
func ReclaimEtcdSpace(t *maintenance.Task) {
	t.Steps.Stage("etcd-space", "Space in etcd", func(ctx context.Context) (*engine.Graph, error) {
		steps := engine.NewChain()
		// This fails only if no control-plane node can be reached, which is for other steps to fix or report.
		b, err := t.Builder(t.Health.IsUsableControlPlane)
		if err != nil {
			return steps.Graph, nil //nolint:nilerr // See above.
		}
		view := existing.New(t.Operation.Env, b.Clients, t.Project)
		read := func(ctx context.Context) *health.EtcdCluster { return observe.Etcd(ctx, view, observe.Timeout) }
		before := read(ctx)
		if !needsSpace(before, len(b.Nodes[0].ControlPlaneNodes)) {
			return steps.Graph, nil
		}
		client, err := b.Clients.Etcd.Client()
		if err != nil {
			return nil, err
		}
		r := spaceReclaim{etcd: client, observe: read, before: *before, members: map[string]etcd.Member{}}
		for _, n := range b.Nodes {
			r.members[n.Name] = n.EtcdMember()
		}
		if r.addSteps(steps); t.Planning {
			t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "etcd", Text: r.summary()})
		}
		return steps.Graph, nil
	})
}

// needsSpace reports whether to reclaim space now. A member serves nothing while it is defragmented, so with another
// member down that would stop all writes. It is then done only if the alarm has stopped them already.
func needsSpace(cluster *health.EtcdCluster, members int) bool {
	if cluster == nil || cluster.Unreachable != nil || cluster.QuorumErr != nil {
		return false
	}
	return cluster.OutOfSpace() || cluster.Fullest().NearlyFull() && len(leaderLast(*cluster)) == members
}

// leaderLast lists the members that work. The leader comes last, so that there is at most one election.
func leaderLast(cluster health.EtcdCluster) []string {
	var followers, leaders []string
	for _, m := range cluster.Members {
		switch {
		case m.Err != nil:
		case m.Leader:
			leaders = append(leaders, m.Node)
		default:
			followers = append(followers, m.Node)
		}
	}
	return append(followers, leaders...)
}

// etcdMaintenance is the part of etcd's client that reclaims space.
type etcdMaintenance interface {
	CompactHistory(ctx context.Context) error
	DefragmentMember(ctx context.Context, m etcd.Member) error
	DisarmNoSpace(ctx context.Context) error
}

// spaceReclaim builds the steps that shrink etcd's database.
type spaceReclaim struct {
	etcd    etcdMaintenance
	observe func(context.Context) *health.EtcdCluster
	// members are by node name, and before is what was seen when the steps were built.
	members map[string]etcd.Member
	before  health.EtcdCluster
}

func (r spaceReclaim) summary() string {
	text := "the database takes " + r.before.Fullest().Usage() + ": compact it, and defragment one member at a time"
	if r.before.OutOfSpace() {
		text += "; then clear the NOSPACE alarm"
	}
	return text
}

func (r spaceReclaim) addSteps(s *engine.Chain) {
	maintain := func(id, title, node, change string, apply func(context.Context) error) {
		s.Then(engine.Step{
			ID: id, Title: title, Node: node, Timeout: etcd.MaintenanceTimeout + engine.DefaultTimeout,
			Check: engine.Sequence(r.membersWork, engine.Do(change, apply)),
			Fix:   "See `kcl logs --all -u etcd`. Defragmenting needs free disk space for a second copy of the data. Then run `kcl repair` again.",
		})
	}
	maintain("compact", "Compact etcd", "", "compact etcd's history", r.etcd.CompactHistory)
	for _, node := range leaderLast(r.before) {
		maintain("defragment/"+node, "Defragment etcd", node, "defragment its etcd member", func(ctx context.Context) error {
			return r.etcd.DefragmentMember(ctx, r.members[node])
		})
	}
	s.Step("disarm", "etcd accepts writes", engine.Sequence(r.membersWork, r.disarmed))
}

// membersWork waits until etcd has a quorum, and every member that worked at the start works again.
func (r spaceReclaim) membersWork(ctx context.Context) (engine.Verdict, error) {
	now := r.observe(ctx)
	if now.Unreachable != nil {
		return engine.Verdict{}, now.Unreachable
	}
	for i, m := range now.Members {
		if m.Err != nil && r.before.Members[i].Err == nil {
			return engine.Wait("etcd on %s (%v)", m.Node, m.Err), nil
		}
	}
	if now.QuorumErr != nil {
		return engine.Wait("etcd's quorum (%v)", now.QuorumErr), nil //nolint:nilerr // The wait reports it.
	}
	return engine.Done(""), nil
}

// disarmed clears the alarm if there is any room. It fails if there is so little that the alarm would soon return.
func (r spaceReclaim) disarmed(ctx context.Context) (engine.Verdict, error) {
	now := r.observe(ctx)
	switch fullest := now.Fullest(); {
	case fullest.Bytes == 0:
		return engine.Wait("a member of etcd to answer"), nil
	case now.OutOfSpace() && (fullest.Quota <= 0 || fullest.Bytes < fullest.Quota):
		return engine.Change("clear etcd's NOSPACE alarm", r.etcd.DisarmNoSpace), nil
	case fullest.NearlyFull() && r.before.OutOfSpace():
		return engine.Verdict{}, failure.New(failure.Failed, "etcd is still full after compaction and defragmentation: the data on %s takes %s", fullest.Node, fullest.Usage()).
			WithFix("%s", maintenance.LiveDataAdvice(fullest.Node))
	default:
		return engine.Done(fullest.Usage()), nil
	}
}

// refuseSmallerQuota keeps a file from lowering etcd's quota to near the size of its database, which would stop all writes.
func refuseSmallerQuota(ctx context.Context, cluster *existing.Cluster, saved, file *spec.Cluster) error {
	if !saved.Reliability.MaintainEtcd || file.Reliability.MaintainEtcd || !saved.RunsEtcd() {
		return nil
	}
	// An etcd that does not answer is refused when the nodes are examined.
	return fitsDefaultQuota(observe.Etcd(ctx, cluster, observe.Timeout).Fullest())
}

func fitsDefaultQuota(member health.EtcdMember) error {
	// Any other quota is the user's own, and stays.
	if member.Quota != etcd.TunedQuota {
		return nil
	}
	if member.Quota = etcd.DefaultQuota; !member.NearlyFull() {
		return nil
	}
	return failure.New(failure.Refused, "without reliability.maintainEtcd, etcd's database on %s would take %s; nothing was changed", member.Node, member.Usage()).
		WithFix("Keep reliability.maintainEtcd on, or first set ETCD_QUOTA_BACKEND_BYTES to more than 4 GiB in a drop-in for etcd.service.")
}
