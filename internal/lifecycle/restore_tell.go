package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

func (r *restoration) describe(ctx context.Context) error {
	if r.postponed {
		r.describePostponed()
		r.describeMembers()
		return nil
	}
	restore := r.record()
	r.fact("Snapshot", fmt.Sprintf("%s, taken at %s (%s ago)", restore.Source, when(restore.Taken), roughly(r.env.now().Sub(restore.Taken))))
	switch restore.Stage {
	case state.Restored:
		r.warn("This snapshot was restored at " + when(restore.Began) + ", and etcd's data is left as it is. To restore once more, pass --again.")
		return nil
	case state.Starting, state.Settling:
		r.tell(Change{Sign: Alters, Subject: "the restore of " + when(restore.Began), Text: "is finished; etcd's data is left as it is"})
	case state.Preparing, state.Replacing:
		r.describeMembers()
	}
	newer, problems := r.newerResources(ctx)
	r.tell(newer...)
	r.warn(problems...)
	return ctx.Err()
}

func (r *restoration) describeMembers() {
	for _, m := range r.members() {
		if !r.gone[m.Name] && !m.blank() {
			r.tell(Change{Sign: Alters, Subject: m.Name, Text: "etcd's data is saved on the node, and replaced with the snapshot's", Destructive: true, Requested: true})
			continue
		}
		text := "gets a new server, at the same address, and the snapshot"
		if m.build.VolumeSize > 0 && !m.blank() {
			text += "; its old boot volume, if that is still there, is kept as " + m.Server + resource.AsideSuffix
		}
		r.tell(Change{Sign: Adds, Subject: m.Name, Text: text})
	}
}

// newerResources lists what the restored cluster will not know of.
func (r *restoration) newerResources(ctx context.Context) (changes []Change, problems []string) {
	record := r.store.Cluster()
	scope := resource.Scope{Data: r.checked.site.MayListData(ctx) == nil, Balancers: r.checked.site.LoadBalancers.Refusal(ctx) == nil}
	newer, err := r.checked.site.CreatedSince(ctx, ownerOf(record), scope, record.Restore.Taken)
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
		rebuilt := (r.postponed || record.Restore.Stage != state.Preparing) && slices.ContainsFunc(r.members(), func(m machine) bool { return m.Server == made.Name })
		fate := fates[made.Kind]
		if made.Kind == resource.KindServer && r.cluster.isFormer(made.Name) {
			fate = "is not in the state, so it is cut off"
		}
		if !rebuilt {
			changes = append(changes, Change{Sign: Alters, Subject: made.String(), Text: fmt.Sprintf("is newer than the snapshot, and %s (ID %s)", fate, made.ID)})
		}
	}
	return changes, problems
}
