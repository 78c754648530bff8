package restore

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
)

func (r *restoration) describe(ctx context.Context) error {
	if r.postponed {
		r.describePostponed()
		r.describeMembers()
		return nil
	}
	restore := r.record()
	r.Plan.AddFact("Snapshot", fmt.Sprintf("%s, taken at %s (%s ago)", restore.Source, snapshots.FormatTime(restore.Taken), snapshots.FormatAge(r.Env.Time().Sub(restore.Taken))))
	switch restore.Stage {
	case state.Restored:
		r.Plan.Warn("This snapshot was restored at " + snapshots.FormatTime(restore.Began) + ", and etcd's data is left as it is. To restore once more, pass --again.")
		return nil
	case state.Starting, state.Settling:
		r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "the restore of " + snapshots.FormatTime(restore.Began), Text: "is finished; etcd's data is left as it is"})
	case state.Preparing, state.Replacing:
		r.describeMembers()
	}
	newer, problems := r.newerResources(ctx)
	r.Plan.AddChanges(newer...)
	r.Plan.Warn(problems...)
	return ctx.Err()
}

func (r *restoration) describeMembers() {
	for _, m := range r.members() {
		if !r.gone[m.Name] && !m.NeverContacted() {
			r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: m.Name, Text: "etcd's data is saved on the node, and replaced with the snapshot's", Destructive: true, Requested: true})
			continue
		}
		text := "gets a new server, at the same address, and the snapshot"
		if m.Build.VolumeSize > 0 && !m.NeverContacted() {
			text += "; its old boot volume, if that is still there, is kept as " + m.Server + resource.AsideSuffix
		}
		r.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: m.Name, Text: text})
	}
}

// newerResources lists what the restored cluster will not know of.
func (r *restoration) newerResources(ctx context.Context) (changes []plan.Change, problems []string) {
	record := r.Store.Cluster()
	scope := resource.Scope{Data: r.Preflight.Site.MayListData(ctx) == nil, Balancers: r.Preflight.Site.LoadBalancers.Refusal(ctx) == nil}
	newer, err := r.Preflight.Site.CreatedSince(ctx, resource.OwnerOf(record), scope, record.Restore.Taken)
	if err != nil {
		// A service that is down must not hold up a restore.
		problems = []string{"Not all that is newer than the snapshot could be listed: " + err.Error()}
	}
	fates := map[string]string{
		resource.KindServer:       "stays, and registers again; its pods end",
		resource.KindDataVolume:   "stays in Cinder, with no PersistentVolume",
		resource.KindLoadBalancer: "stays in Octavia, with no Service or Ingress",
	}
	for _, made := range newer {
		// This restore has made those.
		rebuilt := (r.postponed || record.Restore.Stage != state.Preparing) && slices.ContainsFunc(r.members(), func(m inventory.Node) bool { return m.Server == made.Name })
		fate := fates[made.Kind]
		if made.Kind == resource.KindServer && isFormer(r.Cluster.Clients, made.Name) {
			fate = "is not in the state, so it is cut off"
		}
		if !rebuilt {
			changes = append(changes, plan.Change{Sign: plan.Alters, Subject: made.String(), Text: fmt.Sprintf("is newer than the snapshot, and %s (ID %s)", fate, made.ID)})
		}
	}
	return changes, problems
}
