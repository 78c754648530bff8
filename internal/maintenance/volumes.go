package maintenance

import (
	"cmp"
	"slices"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/teardown"
)

// describeLostVolumes gives each volume with users' data that the operation deletes a destructive change of its own,
// which no command requests by itself.
func (t *Task) describeLostVolumes() {
	for _, n := range inventory.Nodes(t.Store) {
		i := slices.IndexFunc(t.Plan.Changes, func(c plan.Change) bool {
			return c.Subject == n.Name && (c.Sign == plan.Removes || c.LastResort)
		})
		lost, why := n.FormerVolumes(), "it is no longer in the file"
		if i >= 0 {
			lost, why = n.UserVolumes(), "it is deleted with its node"
		} else if t.Preflight == nil || !t.Preflight.Prunes {
			continue
		}
		for _, name := range lost {
			t.Plan.AddChanges(plan.Change{
				Sign: plan.Removes, Subject: teardown.VolumeSubject(n.Name, name), Text: "deleted with its data, because " + why,
				Destructive: true, LastResort: i >= 0 && t.Plan.Changes[i].LastResort,
			})
		}
	}
}

// mayLoseVolumes returns an error if the node has a volume with users' data, and the user has not agreed to its loss.
func (t *Task) mayLoseVolumes(n inventory.Node) (err error) {
	for _, name := range n.UserVolumes() {
		err = cmp.Or(err, t.Operation.MayDestroy(teardown.VolumeSubject(n.Name, name), "delete "+n.Name+", and with it volume "+n.VolumeName(name)))
	}
	return err
}
