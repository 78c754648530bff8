package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// logIn takes local files as they are now: the data must come back also if one has been edited.
func (r *restoration) logIn(ctx context.Context, to Upgrades) error {
	before := r.store.Cluster()
	file, err := r.upgraded(to)
	if err == nil {
		err = r.forget(to)
	}
	if err == nil {
		err = r.adopt(ctx, &checked{file: file, rereads: true})
	}
	if err != nil {
		return err
	}
	r.tellDifferences(before)
	return nil
}

// findGone also notes what the new servers are made of, if that is not what the old ones were.
func (r *restoration) findGone(ctx context.Context, to Upgrades) error {
	servers, err := r.cluster.servers(ctx)
	if err != nil {
		return err
	}
	r.gone, r.hasServer = map[string]bool{}, map[string]bool{}
	for name := range servers {
		r.hasServer[name] = true
	}
	var unmade []machine
	for _, m := range r.members() {
		switch server, listed := servers[m.Name]; {
		case !listed:
			if err := r.checked.site.Compute.ConfirmGone(ctx, m.host().ServerID); err != nil {
				return err
			}
			r.gone[m.Name], unmade = true, append(unmade, m)
		case server.Status == "ERROR" && m.blank():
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

func (r *restoration) rebuild(unmade []machine) error {
	record := r.store.Cluster()
	build := record.Choices.BuildOf(record.Spec.Pools()[0])
	for _, m := range r.members() {
		if !m.build.Same(build) && !slices.Contains(namesOf(unmade), m.Name) {
			r.warn(m.Name + " keeps its server for now. `kcl replace " + m.Name + "` then replaces it with one of the new image or flavor.")
		}
	}
	return r.store.UpdateRoster(func(roster *state.Roster) {
		for _, m := range unmade {
			roster.Find(m.Name).Build = roster.KeepBuild(build)
		}
	})
}

// giveUpJoining keeps a node that never came into service, and may be unable to, from holding up the restore.
func (r *restoration) giveUpJoining() error {
	joining := only(r.cluster.controlPlane(), machine.joining)
	if len(joining) == 0 {
		return nil
	}
	r.warn(listNodes(joining) + " had not finished joining, and is left out. `kcl repair` afterwards makes another in its place.")
	return r.store.UpdateRoster(func(roster *state.Roster) {
		for _, m := range joining {
			member := roster.Find(m.Name)
			member.Stage, member.Abandoned = state.Leaving, true
		}
	})
}

// servers takes each control-plane node as far as its programs. A new server has no certificates yet, so its etcd cannot start.
func (r *restoration) servers(context.Context) (*engine.Graph, error) {
	c, err := r.creation(machine.steers)
	if err != nil {
		return nil, err
	}
	c.direct = true
	var aside []*engine.Step
	for i, m := range c.machines {
		c.machines[i].reborn = r.gone[m.Name] || m.blank()
		c.direct = c.direct && c.machines[i].reborn
		if r.gone[m.Name] && hasVolumes(r.store.Cluster()) && !m.blank() {
			aside = append(aside, c.nodeStep(m, "old-volume", "Old boot volume", func(ctx context.Context) (engine.Verdict, error) {
				return c.cloud.VolumeAside(ctx, m.Name)
			}))
		}
	}
	// Volumes and servers wait for this in place of the credential, which a restore does not need.
	cleared := c.graph.Add(engine.Step{ID: "old-volumes", Title: "No old disk is in the way", Check: nothingToDo}).After(aside...)
	network := c.network()
	servers := c.servers(network, cleared)
	contacts := c.contact(servers, network.floatingIP)
	for i, m := range c.machines {
		servers[i].Fix += " If the cloud no longer has its image or flavor, pass --image or --flavor."
		contacts[i].Fix += fmt.Sprintf(" If the server is beyond help, run `openstack server delete %s`, and then the same command again.", m.Server)
	}
	c.prepare(contacts, network.addressed)
	return c.graph, nil
}
