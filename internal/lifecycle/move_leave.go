package lifecycle

import (
	"context"
	"slices"
	"sync"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/state"
)

// leave drains nodes and removes them. Until they are noted as leaving, the operation can still be given up.
func (c *change) leave(s *sequence, m move) {
	c.stageOn(s, m.id("drain"), "Drain "+m.String(), func(node machine) bool { return c.fit(node) || slices.Contains(m.names(), node.Name) }, func(on creation) {
		via := on.apiNodeBeside(m.names())
		// A volume can be bound at any time until the node is cordoned, so they are listed before the drain and after it.
		dataMayGo := func(kind string, after ...*engine.Step) (steps []*engine.Step) {
			for _, node := range on.among(m.names()) {
				steps = append(steps, on.nodeStep(node, kind, "Its local volumes", on.withAdmin(via, c.dataMayGo(node))).After(after...))
			}
			return steps
		}
		drained := c.vacate(on, m.names(), true, dataMayGo("volumes")...)
		c.note(on.graph, "roster", m.String()+" is leaving", func(r *state.Roster) {
			for _, name := range m.names() {
				member := r.Find(name)
				member.Stage, member.Abandoned = state.Leaving, member.Abandoned || c.Plan.Operation == opRepair
			}
		}).After(c.mayLeave(on, m.members[0]).After(dataMayGo("volumes-again", drained...)...))
	})
	c.preserveSnapshots(s, m.id("snapshots"), m.names()...)
	if m.controlPlane() {
		c.bypass(s, m)
	}
	c.stageOn(s, m.id("remove"), "Remove "+m.String(), c.with(m.names()), func(on creation) {
		for _, node := range on.among(m.names()) {
			on.remove(node)
		}
	})
}

// mayLeave is the last question before a removal that cannot be taken back. A node that only
// seems to be down, because this machine is shut out, gets no further.
func (c *change) mayLeave(on creation, member state.Member) *engine.Step {
	check := on.gatewayAnswers
	if address := c.store.Node(member.Name).Address; member.ControlPlane() && on.spec.RunsEtcd() && address.IsValid() {
		check = on.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			return client.CanRemove(ctx, etcd.Member{Name: member.Name, Address: address})
		})
	}
	if c.stillDown != nil {
		check = engine.Sequence(check, func(ctx context.Context) (engine.Verdict, error) {
			return engine.Done(""), c.stillDown(ctx, member.Name)
		})
	}
	return on.graph.Add(engine.Step{ID: "spare", Title: "The cluster can do without it", Check: check, Fix: "See `kcl doctor`, then run the same command again."})
}

func (f *fleet) among(names []string) []machine {
	return only(f.machines, func(m machine) bool { return slices.Contains(names, m.Name) })
}

// bypass leads the cluster's address, and every other node, away from a control-plane node that still serves.
func (c *change) bypass(s *sequence, m move) {
	c.stageOn(s, m.id("address"), "Lead the address away from "+m.String(), c.with(m.names()), func(on creation) {
		if node := on.among(m.names())[0]; node.runsKeepalived() {
			on.nodeStep(node, "keepalived", "Stop keepalived", on.ifReachable(node, on.keepalivedStopped(node)))
		}
	})
	c.stageOn(s, m.id("network"), "The network without "+m.String(), c.fitControlPlane, func(on creation) { on.network() })
	reachable := func(node machine) bool { return node.member.Stage != state.Leaving && !c.ailing[node.Name].unreachable }
	c.stageOn(s, m.id("inform"), "Tell the nodes to do without "+m.String(), reachable, func(on creation) {
		var turn []*engine.Step
		for _, node := range on.machines {
			// One that is still joining gets the news with the rest of its files.
			if !node.joining() {
				told := on.sync(node, "files", "Files", node.earlyBootstrap)
				if node.runsKeepalived() && c.fit(node) {
					// Its new peers restart keepalived, which must run on some node at all times.
					told.Check = engine.Sequence(engine.Once(told.Check), on.ssh[node.Name].Units.StayUp(install.KeepalivedUnit))
					turn = []*engine.Step{told.After(turn...)}
				}
				if c.fit(node) {
					on.flanneld(node).After(told)
				}
			}
		}
	})
}

// keepalivedStopped hangs up, as the connection may have come in by the address that moves.
func (f *fleet) keepalivedStopped(m machine) engine.Check {
	return f.ssh[m.Name].Once("keepalived-off", "1", "stop keepalived", func(ctx context.Context) error {
		defer f.hangUp()
		_, err := f.ssh[m.Name].Sudo(ctx, "systemd-run", "--quiet", "--on-active=1", "--timer-property=AccuracySec=10ms",
			"systemctl", "disable", "--now", install.KeepalivedUnit)
		return err
	})
}

// ifReachable passes over a node that is down. The way to the cluster must work.
func (f *fleet) ifReachable(m machine, check engine.Check) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if err := f.gateway.Connect(ctx); err != nil {
			return engine.Verdict{}, err
		}
		if !m.host().Address.IsValid() || m.blank() || f.ssh[m.Name].Connect(ctx) != nil {
			return engine.Done("it cannot be reached"), ctx.Err()
		}
		return check(ctx)
	}
}

// remove deletes the server before the engine forgets the node, so that no pod of it runs twice,
// and the port after flannel has, so that its next holder inherits no subnet.
func (c creation) remove(m machine) {
	server := teardown.Builder(c.cloud).RemoveServer(m.Node, m.host().ServerID)
	if m.ControlPlane {
		retired := c.nodeStep(m, "retire", "Leave the control plane", c.orchestrator().retired(c.fleet, m))
		if server.After(retired); m.runsEtcd() {
			server.After(c.nodeStep(m, "etcd-member", "Leave etcd", c.memberRemoved(m)).After(retired))
		}
	}
	forgotten := c.nodeStep(m, "forget", "Its Node and subnet", engine.Sequence(
		engine.Once(c.withAdmin(c.machines[0], func(ctx context.Context, api admin) (engine.Verdict, error) { return api.NodeRemoved(ctx, m.Server) })),
		c.flannelForgets(m),
	)).After(server)
	c.nodeStep(m, "roster", "The list of nodes", func(context.Context) (engine.Verdict, error) {
		if c.store.Cluster().Nodes().Find(m.Name) == nil {
			return engine.Done(""), nil
		}
		return engine.Change("forget its keys", func(context.Context) error { return c.store.RemoveNode(m.Name) }), nil
	}).After(teardown.Builder(c.cloud).RemoveNodeResources(m.Node, forgotten)...)
}

func (c creation) memberRemoved(m machine) engine.Check {
	if !m.host().Address.IsValid() {
		return nothingToDo
	}
	own := sync.OnceValues(func() (*etcd.Client, error) { return c.etcdOf(m) })
	return c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		leader, err := own()
		if err != nil {
			return engine.Verdict{}, err
		}
		return client.Removed(ctx, m.etcdMember(), leader)
	})
}

func (c creation) flannelForgets(m machine) engine.Check {
	released := func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return netcfg.Released(ctx, client, c.spec.Flannel.EtcdPrefix, m.host().Address)
	}
	if c.spec.Flannel.HasExternalEtcd() {
		connect := sync.OnceValues(func() (*etcd.Client, error) {
			return c.keepOpen(etcd.ConnectExternal(c.spec.Flannel.EtcdEndpoints, outsideLogin(c.store.Cluster()), c.inside))
		})
		return func(ctx context.Context) (engine.Verdict, error) {
			client, err := connect()
			if err != nil {
				return engine.Verdict{}, err
			}
			return released(ctx, client)
		}
	}
	return engine.Sequence(c.withEtcd(released), c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.UserRemoved(ctx, m.Server)
	}))
}
