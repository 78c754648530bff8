package swarm

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm/dockerd"
)

// form finds a manager of the cluster's swarm, or starts the swarm if there has never been one. Its ID is recorded before any other node joins.
func (b Builder) form(running []*engine.Step) engine.Out[Machine] {
	step := b.Graph.Add(engine.Step{
		ID: "swarm", Title: "The swarm has a leader", Phase: PhaseCluster, Milestone: state.SwarmFormed,
		Fix: "More than half of the managers must run, and reach each other. See `kcl logs --all -u docker`.",
	}).After(running...)
	return engine.Output(step, b.findManager)
}

func (b Builder) findManager(ctx context.Context) (Machine, engine.Verdict, error) {
	recorded, err := b.Record.SwarmID()
	if err != nil {
		return Machine{}, engine.Verdict{}, err
	}
	awaited := ""
	for _, m := range b.managers() {
		own, err := m.membership(ctx)
		switch id := own.Cluster.ID; {
		case err != nil:
			return m, engine.Verdict{}, err
		case id != "" && recorded == "":
			return m, engine.Change("record the swarm's ID", func(context.Context) error { return b.Record.SaveSwarmID(id) }), nil
		case id != "" && id == recorded:
			return m, engine.Done(id), nil
		case id != "":
			return m, engine.Verdict{}, failure.New(failure.Refused, "%s manages the swarm %s, and this cluster's is %s", m.Name, id, recorded).
				WithFix("Someone has replaced it. Restore the cluster's original /var/lib/docker/swarm, or delete the cluster.")
		case own.LocalNodeState != stateInactive:
			awaited = fmt.Sprintf("a leader (%s: %s)", m.Name, own)
		}
	}
	for _, m := range b.OtherManagers {
		if own, err := m.membership(ctx); err == nil && recorded != "" && own.Cluster.ID == recorded {
			return m, engine.Done(recorded), nil
		}
	}
	switch {
	case awaited != "":
		return Machine{}, engine.Wait("%s", awaited), nil
	case recorded != "":
		return Machine{}, engine.Verdict{}, failure.New(failure.Refused, "no manager holds the swarm %s any more; kcl will not start an empty swarm in its place", recorded).
			WithFix("Put a backup of /var/lib/docker/swarm on a manager. If the data is permanently lost, run `kcl delete %s` and create the cluster again.", b.Cluster.Name)
	}
	return Machine{}, engine.Change("start the swarm on "+b.Machines[0].Name, b.initialize), nil
}

// membership asks the node for its swarm state. It fails for a locked swarm, which only the user's unlock key can start.
func (m Machine) membership(ctx context.Context) (membership, error) {
	var info struct{ Swarm membership }
	err := m.call(ctx, http.MethodGet, "/info", nil, &info)
	if info.Swarm.LocalNodeState == stateLocked {
		err = failure.New(failure.Failed, "the swarm is locked on %s", m.Name).
			WithFix("Run `kcl ssh %s -t -- sudo docker swarm unlock`, then the same command again.", m.Name)
	}
	return info.Swarm, err
}

func (b Builder) initialize(ctx context.Context) error {
	first := b.Machines[0]
	overlays, _ := dockerd.AddressPools(b.Cluster.Network.Services)
	address := first.managerAddress()
	return first.call(ctx, http.MethodPost, "/swarm/init", object{
		"ListenAddr": address, "AdvertiseAddr": address, "DefaultAddrPool": []string{overlays.String()}, "SubnetSize": dockerd.NetworkBits,
	}, nil)
}

func (b Builder) managers() []Machine {
	return slices.DeleteFunc(slices.Clone(b.Machines), func(m Machine) bool { return !m.ControlPlane })
}
