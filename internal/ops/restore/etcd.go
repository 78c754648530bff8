package restore

import (
	"context"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
)

// memberRestore returns one member's part of the current restore.
func memberRestore(clients *connect.Clients, n inventory.Node) snapshot.Restore {
	restore := clients.Store.Cluster().Restore
	return snapshot.Restore{SSH: clients.SSH(n.Name), Member: n.EtcdMember(), Members: n.EtcdMembers(), Token: restore.Token, Revision: restore.Revision}
}

// prepareMembers proves on every node that the snapshot can be restored, while the old members still run.
func prepareMembers(b converge.Builder, from *source) {
	for _, n := range b.Nodes {
		etcdutl := install.Catalog{Cluster: n.Cluster, Arch: n.Build.Image.Arch, OS: n.Distro}.Etcdutl()
		tools := b.Sync(n, "tools", "Tools", func(n inventory.Node) (bootstrap.Config, error) {
			return bootstrap.Merge(nodeconfig.SnapshotOwner(n).RestoreTool(), bootstrap.Config{Files: []bootstrap.File{etcdutl.OnDemand(n.Distro)}}), nil
		})
		downloaded := b.NodeStep(n, "etcdutl", "etcdutl", b.Clients.SSH(n.Name).Units.Running(etcdutl.Unit())).After(tools)
		prepared := b.NodeStep(n, "member", "Member", memberRestore(b.Clients, n).Prepared(from.database())).After(downloaded)
		downloaded.Timeout, prepared.Timeout = converge.DownloadTimeout, snapshots.Timeout
	}
}

// replaceData stops every member before it touches any, so that the old ones cannot form a quorum beside the new.
func replaceData(b converge.Builder, optional *optionalNodes) {
	var halted []*engine.Step
	for _, n := range b.Nodes {
		switch {
		case n.IsActiveControlPlane():
			halted = append(halted, b.NodeStep(n, "halt", "Control plane stopped", memberRestore(b.Clients, n).Halted()))
		case n.ControlPlane:
			// A node that is leaving is no member of the new etcd, and must not serve the old data.
			tools := func(ctx context.Context) (engine.Verdict, error) {
				return b.Clients.SSH(n.Name).Files.Sync(ctx, nodeconfig.SnapshotOwner(n).RestoreTool())
			}
			halted = append(halted, optional.step(b, n, "halt", "Control plane stopped", engine.Sequence(tools, memberRestore(b.Clients, n).Halted())))
		case !b.Spec.Flannel.HasExternalEtcd():
			halted = append(halted, optional.step(b, n, "halt", "flanneld stopped", flanneldStopped(b, n)))
		}
	}
	for _, n := range b.Clients.ControlPlane() {
		b.NodeStep(n, "swap", "etcd's data", memberRestore(b.Clients, n).Swapped).After(halted...).Timeout = snapshots.Timeout
	}
}

// startCluster starts etcd, then flannel, and only then the API.
func startCluster(b converge.Builder, optional *optionalNodes) {
	var hasSecrets, running []*engine.Step
	for _, n := range b.Clients.ControlPlane() {
		restored := b.NodeStep(n, "etcd-data", "etcd's data", memberRestore(b.Clients, n).HasRestoredData)
		hasSecrets = append(hasSecrets, b.Secrets(n).After(restored))
	}
	for _, n := range b.Clients.ControlPlane() {
		running = append(running, b.NodeStep(n, "etcd", "etcd", memberRestore(b.Clients, n).Released(etcd.Unit)).After(hasSecrets...))
	}
	roles := b.Etcd().Roles().After(b.Etcd().Quorum(true).After(running...))
	var networked []*engine.Step
	if b.Spec.Flannel.HasExternalEtcd() {
		for _, n := range b.Clients.ControlPlane() {
			networked = append(networked, b.NodeStep(n, "flanneld", "flanneld", memberRestore(b.Clients, n).Released(netcfg.Unit)).After(roles))
		}
	} else {
		networked = reconcileFlannel(b, optional, roles)
	}
	reconcileNodes(b, optional, networked)
}

// reconcileNodes starts the API, and makes its Nodes match the current servers.
func reconcileNodes(b converge.Builder, optional *optionalNodes, networked []*engine.Step) {
	ready := b.Graph.Add(engine.Step{ID: "pod-network", Title: "The pods' network", Check: engine.Nothing}).After(networked...)
	var members []orchestrator.Member
	for _, n := range b.Nodes {
		part := orchestrator.Member{Node: n}
		if n.ControlPlane {
			kubelet := b.NodeStep(n, "kubelet", "kubelet", memberRestore(b.Clients, n).MayStart(kubeadm.KubeletUnit)).After(ready)
			part.Prepared, part.EtcdReady, part.Networked = ready, kubelet, kubelet
		}
		members = append(members, part)
	}
	nodes := b.Clients.Kubernetes.Builder(b.Graph, members)
	pruned := b.Graph.Add(engine.Step{ID: "former-nodes", Title: "No Node object of a deleted server", Check: nodes.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		return api.NodesPruned(ctx, func(server string) bool { return isFormerServer(b.Store.Cluster(), server) })
	})}).After(nodes.BuildControlPlane()...)
	for i, n := range b.Nodes {
		check := nodes.Registered(nodes.Machines[i])
		if !n.ControlPlane {
			// The state may be that of a backup from before a rotation of the CA.
			check = engine.Sequence(kube.KubeletClientCertValid(b.Clients.SSH(n.Name), n.Server, b.Store.Cluster().Keys[state.KubernetesCA]), check)
		}
		registered := optional.step(b, n, "node", "Node", check).After(pruned)
		// The snapshot may have been taken during a drain that is long over.
		if n.Member.Stage == "" {
			maintenance.UncordonStep(b, n).After(registered)
		}
	}
}
