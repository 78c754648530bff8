package reconcile

import (
	"context"
	"slices"
	"sync"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

// removeNodes drains nodes and removes them. Until they are noted as leaving, the operation can still be given up.
func removeNodes(c *maintenance.Task, s *engine.Chain, m rollout.Action) {
	c.StageOn(s, m.StageID("drain"), "Drain "+m.String(), func(node inventory.Node) bool { return c.IsUsable(node) || slices.Contains(m.Names(), node.Name) }, func(on converge.Builder) {
		via := maintenance.ApiNodeBeside(on.Clients, m.Names())
		// A volume can be bound at any time until the node is cordoned, so they are listed before the drain and after it.
		dataMayGo := func(kind string, after ...*engine.Step) (steps []*engine.Step) {
			for _, node := range on.Clients.Named(m.Names()) {
				steps = append(steps, on.NodeStep(node, kind, "Its local volumes", on.Clients.WithAdmin(via, maintenance.DataMayGo(c, node))).After(after...))
			}
			return steps
		}
		drained := maintenance.DrainNodes(c, on, m.Names(), true, dataMayGo("volumes")...)
		c.EditInventory(on.Graph, "roster", m.String()+" is leaving", func(r *state.Roster) {
			for _, name := range m.Names() {
				member := r.Find(name)
				member.Stage, member.Abandoned = state.Leaving, member.Abandoned || c.Plan.Operation == plan.Repair
			}
		}).After(mayLeave(c, on, m.Members[0]).After(dataMayGo("volumes-again", drained...)...))
	})
	maintenance.PreserveSnapshots(c, s, m.StageID("snapshots"), m.Names()...)
	if m.ControlPlane() {
		bypassNode(c, s, m)
	}
	c.StageOn(s, m.StageID("remove"), "Remove "+m.String(), c.ControlPlaneAnd(m.Names()), func(on converge.Builder) {
		for _, node := range on.Clients.Named(m.Names()) {
			removeNode(on, node)
		}
	})
}

// mayLeave is the last question before a removal that cannot be taken back. A node that only
// seems to be down, because this machine is shut out, gets no further.
func mayLeave(c *maintenance.Task, on converge.Builder, member state.Member) *engine.Step {
	check := on.Clients.GatewayAnswers
	if address := c.Store.Node(member.Name).Address; member.ControlPlane() && on.Spec.RunsEtcd() && address.IsValid() {
		check = on.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			return client.CanRemove(ctx, etcd.Member{Name: member.Name, Address: address})
		})
	}
	if c.StillDown != nil {
		check = engine.Sequence(check, func(ctx context.Context) (engine.Verdict, error) {
			return engine.Done(""), c.StillDown(ctx, member.Name)
		})
	}
	return on.Graph.Add(engine.Step{ID: "spare", Title: "The cluster can do without it", Check: check, Fix: "See `kcl doctor`, then run the same command again."})
}

// bypassNode leads the cluster's address, and every other node, away from a control-plane node that still serves.
func bypassNode(c *maintenance.Task, s *engine.Chain, m rollout.Action) {
	c.StageOn(s, m.StageID("address"), "Lead the address away from "+m.String(), c.ControlPlaneAnd(m.Names()), func(on converge.Builder) {
		if node := on.Clients.Named(m.Names())[0]; node.RunsKeepalived() {
			on.NodeStep(node, "keepalived", "Stop keepalived", on.Clients.IfReachable(node, keepalivedStopped(on.Clients, node)))
		}
	})
	c.StageOn(s, m.StageID("network"), "The network without "+m.String(), c.IsUsableControlPlane, func(on converge.Builder) { on.Infra.Network() })
	reachable := func(node inventory.Node) bool {
		return node.Member.Stage != state.Leaving && !c.Down[node.Name].Unreachable
	}
	c.StageOn(s, m.StageID("inform"), "Tell the nodes to do without "+m.String(), reachable, func(on converge.Builder) {
		var turn []*engine.Step
		for _, node := range on.Nodes {
			// One that is still joining gets the news with the rest of its files.
			if !node.IsJoining() {
				told := on.Sync(node, "files", "Files", nodeconfig.EarlyFiles)
				if node.RunsKeepalived() && c.IsUsable(node) {
					// Its new peers restart keepalived, which must run on some node at all times.
					told.Check = engine.Sequence(engine.Once(told.Check), on.Clients.SSH(node.Name).Units.StayUp(install.KeepalivedUnit))
					turn = []*engine.Step{told.After(turn...)}
				}
				if c.IsUsable(node) {
					converge.FlanneldStep(on, node).After(told)
				}
			}
		}
	})
}

// keepalivedStopped hangs up, as the connection may have come in by the address that moves.
func keepalivedStopped(f *connect.Clients, m inventory.Node) engine.Check {
	return f.SSH(m.Name).Once("keepalived-off", "1", "stop keepalived", func(ctx context.Context) error {
		defer f.Disconnect()
		_, err := f.SSH(m.Name).Sudo(ctx, "systemd-run", "--quiet", "--on-active=1", "--timer-property=AccuracySec=10ms",
			"systemctl", "disable", "--now", install.KeepalivedUnit)
		return err
	})
}

// removeNode deletes the server before the engine forgets the node, so that no pod of it runs twice,
// and the port after flannel has, so that its next holder inherits no subnet.
func removeNode(c converge.Builder, m inventory.Node) {
	server := teardown.Builder(c.Infra.Cloud).RemoveServer(m.Node, m.Record().ServerID)
	if m.ControlPlane {
		retired := c.NodeStep(m, "retire", "Leave the control plane", c.Clients.Orchestrator.Retired(m))
		if server.After(retired); m.RunsEtcd() {
			server.After(c.NodeStep(m, "etcd-member", "Leave etcd", memberRemoved(c, m)).After(retired))
		}
	}
	forgotten := c.NodeStep(m, "forget", "Its Node and subnet", engine.Sequence(
		engine.Once(c.Clients.WithAdmin(c.Nodes[0], func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
			return api.NodeRemoved(ctx, m.Server)
		})),
		flannelForgets(c, m),
	)).After(server)
	c.NodeStep(m, "roster", "The list of nodes", func(context.Context) (engine.Verdict, error) {
		if c.Store.Cluster().Nodes().Find(m.Name) == nil {
			return engine.Done(""), nil
		}
		return engine.Change("forget its keys", func(context.Context) error { return c.Store.RemoveNode(m.Name) }), nil
	}).After(teardown.Builder(c.Infra.Cloud).RemoveNodeResources(m.Node, forgotten)...)
}

func memberRemoved(c converge.Builder, m inventory.Node) engine.Check {
	if !m.Record().Address.IsValid() {
		return engine.Nothing
	}
	own := sync.OnceValues(func() (*etcd.Client, error) { return c.Clients.Etcd.ClientOf(m) })
	return c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		leader, err := own()
		if err != nil {
			return engine.Verdict{}, err
		}
		return client.Removed(ctx, m.EtcdMember(), leader)
	})
}

func flannelForgets(c converge.Builder, m inventory.Node) engine.Check {
	released := func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return netcfg.Released(ctx, client, c.Spec.Flannel.EtcdPrefix, m.Record().Address)
	}
	if c.Spec.Flannel.HasExternalEtcd() {
		connect := sync.OnceValues(func() (*etcd.Client, error) {
			return c.Clients.Etcd.KeepOpen(etcd.ConnectExternal(c.Spec.Flannel.EtcdEndpoints, nodeconfig.ExternalEtcdLogin(c.Store.Cluster()), c.Clients.DialInside))
		})
		return func(ctx context.Context) (engine.Verdict, error) {
			client, err := connect()
			if err != nil {
				return engine.Verdict{}, err
			}
			return released(ctx, client)
		}
	}
	return engine.Sequence(c.Clients.Etcd.Check(released), c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.UserRemoved(ctx, m.Server)
	}))
}
