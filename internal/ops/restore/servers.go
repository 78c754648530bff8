package restore

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/state"
)

// logIn takes local files as they are now: the data must come back also if one has been edited.
func (r *restoration) logIn(ctx context.Context, to reconcile.Upgrades) error {
	before := r.Store.Cluster()
	file, err := reconcile.UpgradedFile(r.Task, to)
	if err == nil {
		err = reconcile.ForgetNames(r.Task, to)
	}
	if err == nil {
		err = r.Adopt(ctx, &preflight.Result{File: file, RereadsFiles: true})
	}
	if err != nil {
		return err
	}
	reconcile.TellDifferences(r.Task, before)
	return nil
}

// findGone also notes what the new servers are made of, if that is not what the old ones were.
func (r *restoration) findGone(ctx context.Context, to reconcile.Upgrades) error {
	servers, err := r.Cluster.Servers(ctx)
	if err != nil {
		return err
	}
	r.gone, r.hasServer = map[string]bool{}, map[string]bool{}
	for name := range servers {
		r.hasServer[name] = true
	}
	var unmade []inventory.Node
	for _, m := range r.members() {
		switch server, listed := servers[m.Name]; {
		case !listed:
			if err := r.Preflight.Site.Compute.ConfirmGone(ctx, m.Record().ServerID); err != nil {
				return err
			}
			r.gone[m.Name], unmade = true, append(unmade, m)
		case server.Status == "ERROR" && m.NeverContacted():
			unmade = append(unmade, m)
		case server.Status == "ERROR":
			return failure.New(failure.Refused, "server %s is in ERROR, and its disk may hold etcd's newest data", m.Server).
				WithFix("Try `openstack server reboot --hard %s`. If it is beyond help, delete it. Then run the same command again.", server.ID)
		}
	}
	if to.Image+to.Flavor == "" {
		return nil
	}
	return r.rebuild(unmade)
}

func (r *restoration) rebuild(unmade []inventory.Node) error {
	record := r.Store.Cluster()
	build := record.Choices.BuildOf(record.Spec.Pools()[0])
	for _, m := range r.members() {
		if !m.Build.Same(build) && !slices.Contains(inventory.Names(unmade), m.Name) {
			r.Plan.Warn(m.Name + " keeps its server for now. `kcl replace " + m.Name + "` then replaces it with one of the new image or flavor.")
		}
	}
	return r.Store.UpdateRoster(func(roster *state.Roster) {
		for _, m := range unmade {
			roster.Find(m.Name).Build = roster.KeepBuild(build)
		}
	})
}

// giveUpJoining keeps a node that never came into service, and may be unable to, from holding up the restore.
func (r *restoration) giveUpJoining() error {
	joining := inventory.Where(r.Cluster.Clients.ControlPlane(), inventory.Node.IsJoining)
	if len(joining) == 0 {
		return nil
	}
	r.Plan.Warn(inventory.Summarize(joining) + " had not finished joining, and is left out. `kcl repair` afterwards makes another in its place.")
	return r.Store.UpdateRoster(func(roster *state.Roster) {
		for _, m := range joining {
			member := roster.Find(m.Name)
			member.Stage, member.Abandoned = state.Leaving, true
		}
	})
}

// servers takes each control-plane node as far as its programs. A new server has no certificates yet, so its etcd cannot start.
func (r *restoration) servers(context.Context) (*engine.Graph, error) {
	c, err := r.Builder(inventory.Node.IsActiveControlPlane)
	if err != nil {
		return nil, err
	}
	c.Infra.Direct = true
	var aside []*engine.Step
	for i, m := range c.Nodes {
		c.Nodes[i].GetsNewServer = r.gone[m.Name] || m.NeverContacted()
		c.Infra.Direct = c.Infra.Direct && c.Nodes[i].GetsNewServer
		if r.gone[m.Name] && r.Store.Cluster().Reached(state.BootVolumeRequested) && !m.NeverContacted() {
			aside = append(aside, c.NodeStep(m, "old-volume", "Old boot volume", func(ctx context.Context) (engine.Verdict, error) {
				return c.Infra.Cloud.VolumeAside(ctx, m.Name)
			}))
		}
	}
	// Volumes and servers wait for this in place of the credential, which a restore does not need.
	cleared := c.Graph.Add(engine.Step{ID: "old-volumes", Title: "No old disk is in the way", Check: engine.Nothing}).After(aside...)
	network := c.Infra.Network()
	servers := c.Infra.Servers(network, cleared)
	contacts := converge.ContactSteps(c, servers, network.FloatingIP)
	for i, m := range c.Nodes {
		servers[i].Fix += " If the cloud no longer has its image or flavor, pass --image or --flavor."
		contacts[i].Fix += fmt.Sprintf(" If the server is beyond help, run `openstack server delete %s`, and then the same command again.", m.Server)
	}
	converge.PrepareSteps(c, contacts, network.Addressed)
	return c.Graph, nil
}
