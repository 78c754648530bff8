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
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

// AddActions adds the stages of each action of a rollout.
func (r Reconciler) AddActions(s *maintenance.Steps, p *rollout.Plan) {
	health := &r.Task.Health
	losesAllWorkers := kubeadm.HasNoWorkers(p.File)
	prefetched := false
	for _, action := range p.Actions {
		if s.Phase = engine.Phase(action.Verb); action.Replaces {
			s.Phase = "replace"
		}
		switch action.Verb {
		case rollout.Add:
			r.addNodes(s, action)
		case rollout.Remove:
			if losesAllWorkers && !action.ControlPlane() {
				// This is needed once, so that the pods of the last workers have somewhere to go.
				losesAllWorkers = false
				s.Converge("open", "Pods may run on the control plane", health.IsUsableControlPlane)
			}
			r.removeNodes(s, action)
		case rollout.Update:
			// A node that is down or half updated does not wait for the downloads of the others.
			if first := action.Members[0]; !prefetched && first.Stage == "" && health.Down[first.Name].Reason == "" {
				prefetched = true
				s.Prefetch(p.Software, p.Updated())
			}
			s.UpdateNodes(action)
		case rollout.Publish:
			s.Phase = engine.Phase(rollout.Update)
			s.PublishSettings(p.Software)
		}
	}
}

// addNodes creates nodes as `kcl create` does, beside a control plane that exists.
func (r Reconciler) addNodes(s *maintenance.Steps, action rollout.Action) {
	health := &r.Task.Health
	s.Step(action.StageID("enrol"), "Record "+action.String(), maintenance.InventoryStep(r.Task.Store, "the cluster gains "+action.String(), func(nodeList *state.Inventory) {
		for _, member := range action.Members {
			nodeList.Put(member)
		}
	}).Check)
	s.Converge(action.StageID("add"), "Add "+action.String(), health.ControlPlaneAnd(action.Names()...))
	s.On(action.StageID("added"), "Added "+action.String(), health.IsUsableControlPlane, func(b converge.Builder) {
		peers := etcd.Peers(b.Nodes[0].EtcdMembers())
		maintenance.MarkNodes(b, action, "in service", func(member *state.Member) {
			if member.Stage = ""; member.ControlPlane() {
				member.EtcdPeers = peers
			}
		})
	})
}

// removeNodes drains nodes and removes them. Until they are marked as leaving, the operation can still be abandoned.
func (r Reconciler) removeNodes(s *maintenance.Steps, action rollout.Action) {
	t, names := r.Task, action.Names()
	involved := func(n inventory.Node) bool { return t.Health.IsUsable(n) || slices.Contains(names, n.Name) }
	s.On(action.StageID("drain"), "Drain "+action.String(), involved, func(b converge.Builder) {
		via := maintenance.OtherControlPlaneNode(b.Clients, names)
		// A volume can be bound at any time until the node is cordoned, so they are listed before the drain and after it.
		checkVolumes := func(kind string, after ...*engine.Step) (steps []*engine.Step) {
			for _, n := range b.Clients.Named(names) {
				steps = append(steps, b.NodeStep(n, kind, "Its local volumes", b.Clients.WithAdmin(via, t.VolumeLossConfirmed(n))).After(after...))
			}
			return steps
		}
		drained := t.Drain(b, maintenance.ForRemoval, names, checkVolumes("volumes")...)
		maintenance.MarkNodes(b, action, "leaving", func(member *state.Member) {
			member.Stage, member.Abandoned = state.Leaving, member.Abandoned || r.RepairOnly
		}).After(r.mayLeave(b, action).After(checkVolumes("volumes-again", drained...)...))
	})
	s.PreserveSnapshots(action.StageID("snapshots"), names...)
	if action.ControlPlane() {
		bypassNode(s, &t.Health, action)
	}
	s.On(action.StageID("remove"), "Remove "+action.String(), t.Health.ControlPlaneAnd(names...), func(b converge.Builder) {
		for _, n := range b.Clients.Named(names) {
			removeNode(b, n)
		}
	})
}

// mayLeave adds the last check before a removal becomes final. It stops the removal of a node that only
// seems to be down, because this machine is locked out.
func (r Reconciler) mayLeave(b converge.Builder, action rollout.Action) *engine.Step {
	check, member := b.Clients.GatewayAnswers, action.Members[0]
	if address := b.Store.Node(member.Name).Address; member.ControlPlane() && b.Spec.RunsEtcd() && address.IsValid() {
		check = b.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			return client.CanRemove(ctx, etcd.Member{Name: member.Name, Address: address})
		})
	}
	if r.BeforeRemoval != nil {
		check = engine.Sequence(check, func(ctx context.Context) (engine.Verdict, error) {
			for _, name := range action.Names() {
				if err := r.BeforeRemoval(ctx, name); err != nil {
					return engine.Verdict{}, err
				}
			}
			return engine.Done(""), nil
		})
	}
	return b.Graph.Add(engine.Step{ID: "spare", Title: "The cluster can tolerate its removal", Check: check, Fix: "See `kcl doctor`, then run the same command again."})
}

// bypassNode moves the cluster's address, and every other node's connections, away from a control-plane node that still serves.
func bypassNode(s *maintenance.Steps, health *maintenance.Health, action rollout.Action) {
	s.On(action.StageID("address"), "Move the address away from "+action.String(), health.ControlPlaneAnd(action.Names()...), func(b converge.Builder) {
		if n := b.Clients.Named(action.Names())[0]; n.RunsKeepalived() {
			b.NodeStep(n, "keepalived", "Stop keepalived", b.Clients.IfReachable(n, keepalivedStopped(b.Clients, n)))
		}
	})
	s.On(action.StageID("network"), "The network without "+action.String(), health.IsUsableControlPlane, func(b converge.Builder) { b.Infra.Network() })
	remaining := func(n inventory.Node) bool { return n.Member.Stage != state.Leaving && health.IsReachable(n) }
	s.On(action.StageID("inform"), "Configure the nodes to stop using "+action.String(), remaining, func(b converge.Builder) {
		var previous []*engine.Step
		// A node that is still joining gets the change with the rest of its files.
		for _, n := range inventory.Where(b.Nodes, inventory.Node.IsMember) {
			synced := b.Sync(n, "files", "Files", nodeconfig.FilesWithoutRestarts)
			if !health.IsUsable(n) {
				continue
			}
			if n.RunsKeepalived() {
				// Its new peers restart keepalived, which must run on some node at all times.
				synced.Check = engine.Sequence(engine.Once(synced.Check), b.Clients.SSH(n.Name).Units.StayUp(install.KeepalivedUnit))
				previous = []*engine.Step{synced.After(previous...)}
			}
			b.Flannel().Daemon(n).After(synced)
		}
	})
}

// keepalivedStopped disconnects afterwards, since the connection may use the address that moves.
func keepalivedStopped(clients *connect.Clients, n inventory.Node) engine.Check {
	return clients.SSH(n.Name).Once("keepalived-off", "1", "stop keepalived", func(ctx context.Context) error {
		defer clients.Disconnect()
		_, err := clients.SSH(n.Name).Sudo(ctx, "systemd-run", "--quiet", "--on-active=1", "--timer-property=AccuracySec=10ms",
			"systemctl", "disable", "--now", install.KeepalivedUnit)
		return err
	})
}

// removeNode deletes the server before the orchestrator's Node, so that none of its pods runs twice.
// It deletes the port after flannel's lease, so that the next server with that address inherits no subnet.
func removeNode(b converge.Builder, n inventory.Node) {
	server := teardown.Builder(b.Infra.Cloud).RemoveServer(n.Node, n.Record().ServerID)
	if n.ControlPlane {
		retired := b.NodeStep(n, "retire", "Leave the control plane", b.Clients.Orchestrator.Retired(n))
		if server.After(retired); n.RunsEtcd() {
			server.After(b.NodeStep(n, "etcd-member", "Leave etcd", memberRemoved(b, n)).After(retired))
		}
	}
	deregistered := b.NodeStep(n, "forget", "Its Node and subnet", engine.Sequence(
		engine.Once(b.Clients.WithAdmin(b.Nodes[0], func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
			return api.NodeRemoved(ctx, n.Server)
		})),
		leaseReleased(b, n),
	)).After(server)
	listed := func() bool { return b.Store.Cluster().Nodes().Find(n.Name) != nil }
	forgotten := engine.DoIf(listed, "delete its keys from the state", func(context.Context) error { return b.Store.RemoveNode(n.Name) })
	removed := teardown.Builder(b.Infra.Cloud).RemoveNodeResources(n.Node, b.Store.Cluster().HasVolumes(), deregistered)
	b.NodeStep(n, "inventory", "Node inventory", forgotten).After(removed...)
}

func memberRemoved(b converge.Builder, n inventory.Node) engine.Check {
	if !n.Record().Address.IsValid() {
		return engine.Nothing
	}
	own := sync.OnceValues(func() (*etcd.Client, error) { return b.Clients.Etcd.ClientOf(n) })
	return b.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		leader, err := own()
		if err != nil {
			return engine.Verdict{}, err
		}
		return client.Removed(ctx, n.EtcdMember(), leader)
	})
}

func leaseReleased(b converge.Builder, n inventory.Node) engine.Check {
	return b.Clients.Etcd.CheckFlannel(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		verdict, err := netcfg.Released(ctx, client, b.Spec.Flannel.EtcdPrefix, n.Record().Address)
		if err != nil || !verdict.IsDone() || b.Spec.Flannel.HasExternalEtcd() {
			return verdict, err
		}
		return client.UserRemoved(ctx, n.Server)
	})
}
