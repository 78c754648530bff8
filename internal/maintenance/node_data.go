package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
)

// tellNodeData adds to the plan's lines about these nodes what their drain or removal loses, and what will hold it up.
func tellNodeData(ctx context.Context, c *Task, nodes []inventory.Node) error {
	if c.API == nil {
		return nil
	}
	found := make([]kubeapi.NodeData, len(nodes))
	errs := parallel.Each(nodes, func(i int, m inventory.Node) (err error) {
		found[i], err = c.API.NodeData(ctx, m.Server)
		return err
	})
	for i, m := range nodes {
		if errs[i] != nil {
			c.Plan.Warn(fmt.Sprintf("The data on %s could not be listed (%v). The run looks again before it deletes a server.", m.Name, errs[i]))
		}
		c.Plan.Changes = withNodeData(c.Plan.Changes, m.Name, found[i], c.Options.Force)
	}
	return ctx.Err()
}

// withNodeData puts the data under the node's line. Each local PersistentVolume of a node that goes is a destructive
// change of its own, which no command asks for by itself.
func withNodeData(changes []plan.Change, node string, data kubeapi.NodeData, force bool) []plan.Change {
	i := slices.IndexFunc(changes, func(c plan.Change) bool { return c.Subject == node && c.Sign != plan.Adds })
	if i < 0 {
		return changes
	}
	line := &changes[i]
	if line.Destructive {
		line.Details = append(line.Details, plan.FirstFew("loses hostPath ", data.HostPaths)...)
	}
	line.Details = append(line.Details, plan.FirstFew("loses emptyDir ", data.EmptyDirs)...)
	blocks := "the drain will wait, as no eviction is allowed now by PodDisruptionBudget "
	if force {
		blocks = "--force overrides PodDisruptionBudget "
	}
	line.Details = append(line.Details, plan.FirstFew(blocks, data.BlockingPDBs)...)
	if !line.Destructive {
		return changes
	}
	var volumes []plan.Change
	for _, v := range data.Volumes {
		volumes = append(volumes, plan.Change{
			Sign: plan.Removes, Subject: volumeSubject(v), Text: "the data of claim " + v.Claim + " is on the disk of " + node, Destructive: true, LastResort: line.LastResort,
		})
	}
	return slices.Insert(changes, i+1, volumes...)
}

func volumeSubject(v kubeapi.LocalVolume) string { return "PersistentVolume " + v.Name }

// DataMayGo stops the run if the node holds a local PersistentVolume whose loss the user has not agreed to.
func DataMayGo(c *Task, m inventory.Node) func(context.Context, orchestrator.Admin) (engine.Verdict, error) {
	return func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		data, err := api.NodeData(ctx, m.Server)
		for _, v := range data.Volumes {
			err = cmp.Or(err, c.Operation.MayDestroy(volumeSubject(v), fmt.Sprintf("delete %s, whose disk holds PersistentVolume %s of claim %s", m.Name, v.Name, v.Claim)))
		}
		return engine.Done(""), err
	}
}
