package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
)

// dataLister is an admin whose engine can tell what data a node holds. Swarm's cannot.
type dataLister interface {
	NodeData(ctx context.Context, name string) (kubeapi.NodeData, error)
}

func dataOn(ctx context.Context, api admin, m machine) (kubeapi.NodeData, error) {
	if lister, ok := api.(dataLister); ok {
		return lister.NodeData(ctx, m.Server)
	}
	return kubeapi.NodeData{}, nil
}

// tellNodeData adds to the plan's lines about these nodes what their drain or removal loses, and what will hold it up.
func (c *change) tellNodeData(ctx context.Context, nodes []machine) error {
	if c.api == nil {
		return nil
	}
	found := make([]kubeapi.NodeData, len(nodes))
	errs := askEach(nodes, func(i int, m machine) (err error) {
		found[i], err = dataOn(ctx, c.api, m)
		return err
	})
	for i, m := range nodes {
		if errs[i] != nil {
			c.warn(fmt.Sprintf("The data on %s could not be listed (%v). The run looks again before it deletes a server.", m.Name, errs[i]))
		}
		c.Plan.Changes = withNodeData(c.Plan.Changes, m.Name, found[i], c.pace.Force)
	}
	return ctx.Err()
}

// withNodeData puts the data under the node's line. Each local PersistentVolume of a node that goes is a destructive
// change of its own, which no command asks for by itself.
func withNodeData(changes []Change, node string, data kubeapi.NodeData, force bool) []Change {
	i := slices.IndexFunc(changes, func(c Change) bool { return c.Subject == node && c.Sign != Adds })
	if i < 0 {
		return changes
	}
	line := &changes[i]
	if line.Destructive {
		line.Details = append(line.Details, firstFew("loses hostPath ", data.HostPaths)...)
	}
	line.Details = append(line.Details, firstFew("loses emptyDir ", data.EmptyDirs)...)
	blocks := "the drain will wait, as no eviction is allowed now by PodDisruptionBudget "
	if force {
		blocks = "--force overrides PodDisruptionBudget "
	}
	line.Details = append(line.Details, firstFew(blocks, data.BlockingPDBs)...)
	if !line.Destructive {
		return changes
	}
	var volumes []Change
	for _, v := range data.Volumes {
		volumes = append(volumes, Change{
			Sign: Removes, Subject: volumeSubject(v), Text: "the data of claim " + v.Claim + " is on the disk of " + node, Destructive: true, LastResort: line.LastResort,
		})
	}
	return slices.Insert(changes, i+1, volumes...)
}

func volumeSubject(v kubeapi.LocalVolume) string { return "PersistentVolume " + v.Name }

func firstFew(prefix string, items []string) (lines []string) {
	const most = 10
	for _, item := range items[:min(len(items), most)] {
		lines = append(lines, prefix+item)
	}
	if len(items) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(items)-most))
	}
	return lines
}

// dataMayGo stops the run if the node holds a local PersistentVolume whose loss the user has not agreed to.
func (c *change) dataMayGo(m machine) func(context.Context, admin) (engine.Verdict, error) {
	return func(ctx context.Context, api admin) (engine.Verdict, error) {
		data, err := dataOn(ctx, api, m)
		for _, v := range data.Volumes {
			err = cmp.Or(err, c.mayDestroy(volumeSubject(v), fmt.Sprintf("delete %s, whose disk holds PersistentVolume %s of claim %s", m.Name, v.Name, v.Claim)))
		}
		return engine.Done(""), err
	}
}
