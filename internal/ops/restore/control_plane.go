package restore

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

// controlPlane is the control plane as a restore finds it.
type controlPlane struct {
	task *maintenance.Task
	// members leaves out a node that was still joining, which a restore abandons. gone holds, by name, those that have no server.
	members []inventory.Node
	gone    map[string]bool
	// workers are those that have a server and have been contacted. They may hold the only copies of the snapshots.
	workers []inventory.Node
}

// surveyControlPlane finds the servers that are gone. With newBuild, the servers that the restore creates get the file's image and flavor.
func surveyControlPlane(ctx context.Context, t *maintenance.Task, newBuild bool) (*controlPlane, error) {
	servers, err := t.Cluster.Servers(ctx)
	if err != nil {
		return nil, err
	}
	c := &controlPlane{task: t, gone: map[string]bool{}, members: inventory.Where(t.Cluster.Clients.ControlPlane(), inventory.Node.IsMember)}
	c.workers = inventory.Where(t.Nodes(), func(n inventory.Node) bool {
		_, listed := servers[n.Name]
		return listed && !n.ControlPlane && n.IsContacted()
	})
	var toCreate []inventory.Node
	for _, n := range c.members {
		switch server, listed := servers[n.Name]; {
		case !listed:
			if err := t.Project.Compute.ConfirmGone(ctx, n.Record().ServerID); err != nil {
				return nil, err
			}
			c.gone[n.Name], toCreate = true, append(toCreate, n)
		case server.Status == "ERROR" && n.NeverContacted():
			toCreate = append(toCreate, n)
		case server.Status == "ERROR":
			return nil, failure.New(failure.Refused, "server %s is in ERROR, and its disk may hold etcd's newest data", n.Server).
				WithFix("Try `openstack server reboot --hard %s`. If it cannot be recovered, delete it. Then run the same command again.", server.ID)
		}
	}
	if !newBuild {
		return c, nil
	}
	record := t.Store.Cluster()
	build := record.Choices.BuildOf(record.Spec.Pools()[0])
	for _, n := range c.members {
		if !n.Build.Same(build) && !slices.Contains(inventory.Names(toCreate), n.Name) {
			t.Plan.Warn(n.Name + " keeps its server for now. `kcl replace " + n.Name + "` then replaces it with one of the new image or flavor.")
		}
	}
	return c, t.Store.UpdateInventory(func(nodeList *state.Inventory) {
		for _, n := range toCreate {
			nodeList.Find(n.Name).Build = nodeList.AddBuild(build)
		}
	})
}

// abandonJoining keeps a node that never came into service, and may be unable to, from blocking the restore.
func abandonJoining(t *maintenance.Task) error {
	joining := inventory.Where(t.Cluster.Clients.ControlPlane(), inventory.Node.IsJoining)
	if len(joining) == 0 {
		return nil
	}
	t.Plan.Warn(inventory.Summarize(joining) + " had not finished joining, and is left out. `kcl repair` afterwards creates a replacement.")
	return t.Store.UpdateInventory(func(nodeList *state.Inventory) {
		for _, n := range joining {
			member := nodeList.Find(n.Name)
			member.Stage, member.Abandoned = state.Leaving, true
		}
	})
}

// damageSinceRestore says what has happened to etcd since it was started from the snapshot, if anything has.
func (c *controlPlane) damageSinceRestore(ctx context.Context) string {
	for _, n := range c.members {
		if c.gone[n.Name] {
			return "the server of " + n.Name + " has gone since"
		}
	}
	if record := c.task.Store.Cluster(); record.Restore.Stage != state.Starting {
		switch id, hasQuorum := c.etcdClusterID(ctx); {
		case !hasQuorum:
			return "etcd does not answer now"
		case id != record.EtcdClusterID:
			return "etcd's data has been replaced since"
		}
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, snapshot.ListTimeout)
	defer cancel()
	for _, n := range c.members {
		if _, err := memberRestore(c.task.Cluster.Clients, n).HasRestoredData(ctx); failure.Is(err, failure.Refused) {
			return n.Name + " has lost its data since"
		}
	}
	return ""
}

// etcdClusterID asks etcd for its ID, which it gives only with a quorum.
func (c *controlPlane) etcdClusterID(ctx context.Context) (id string, hasQuorum bool) {
	if len(c.gone) > len(c.members)/2 {
		return "", false
	}
	client, err := c.task.Cluster.Clients.Etcd.Client()
	if err == nil {
		id, err = client.ClusterID(ctx)
	}
	return id, err == nil
}

// changes lists what the restore does to each member.
func (c *controlPlane) changes() (changes []plan.Change) {
	for _, n := range c.members {
		if !c.gone[n.Name] && !n.NeverContacted() {
			changes = append(changes, plan.Change{Sign: plan.Alters, Subject: n.Name, Text: "etcd's data is saved on the node, and replaced with the snapshot's", Destructive: true, Requested: true})
			continue
		}
		text := "gets a new server, at the same address, and the snapshot"
		if n.Build.VolumeSize > 0 && !n.NeverContacted() {
			text += "; its old boot volume, if that is still there, is kept as " + n.Server + resource.AsideSuffix
		}
		changes = append(changes, plan.Change{Sign: plan.Adds, Subject: n.Name, Text: text})
	}
	return changes
}

// addServers brings each control-plane node as far as its binaries. A new server has no certificates yet, so its etcd cannot start.
func (c *controlPlane) addServers(b converge.Builder) {
	b.Infra.Direct = true
	var aside []*engine.Step
	for i, n := range b.Nodes {
		b.Nodes[i].GetsNewServer = c.gone[n.Name] || n.NeverContacted()
		b.Infra.Direct = b.Infra.Direct && b.Nodes[i].GetsNewServer
		if c.gone[n.Name] && b.Store.Cluster().Reached(state.BootVolumeRequested) && !n.NeverContacted() {
			aside = append(aside, b.NodeStep(n, "old-volume", "Old boot volume", func(ctx context.Context) (engine.Verdict, error) {
				return b.Infra.Cloud.VolumeAside(ctx, n.Name)
			}))
		}
	}
	// Volumes and servers wait for this in place of the credential, which a restore does not need.
	cleared := b.Graph.Add(engine.Step{ID: "old-volumes", Title: "No old disk blocks the restore", Check: engine.Nothing}).After(aside...)
	network := b.Infra.Network()
	servers := b.Infra.Servers(network, cleared)
	contacts := b.Contact(servers, network.FloatingIP)
	for i, n := range b.Nodes {
		servers[i].Fix += " If the cloud no longer has its image or flavor, pass --image or --flavor."
		contacts[i].Fix += fmt.Sprintf(" If the server cannot be recovered, run `openstack server delete %s`, and then the same command again.", n.Server)
	}
	b.Prepare(contacts, network.Addressed)
}
