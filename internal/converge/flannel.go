package converge

import (
	"context"
	"fmt"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/state"
)

// Flannel adds the steps of the pod network.
type Flannel struct{ Hosts }

// Flannel returns the builder of the pod network's steps.
func (h Hosts) Flannel() Flannel { return Flannel{h} }

// start takes prepared nodes to a working pod network, and fills in their steps. flanneld can start once a node has its secrets,
// so a node that runs no etcd gets them only when etcd enforces roles, or when the prefix in an external etcd is known to be free.
func (f Flannel) start(members []orchestrator.Member) {
	external := f.Spec.Flannel.HasExternalEtcd()
	var gate, roles *engine.Step
	var seeded []*engine.Step
	if external {
		gate = f.claimPrefix().After(f.Seed().After(members[0].Prepared))
		if f.Spec.RunsEtcd() {
			roles = f.Etcd().start(members, gate)
		}
	} else {
		roles = f.Etcd().start(members)
		gate, seeded = roles, []*engine.Step{f.Seed().After(roles)}
	}
	for i, n := range f.Nodes {
		var user []*engine.Step
		if !external {
			user = append(user, f.Etcd().user(n).After(roles))
		}
		hasSecrets := roles
		if !n.RunsEtcd() {
			hasSecrets = f.Secrets(n).After(members[i].Prepared, gate)
		}
		needs := append([]*engine.Step{hasSecrets}, seeded...)
		if n.ControlPlane {
			needs = []*engine.Step{f.Sync(n, "flannel-copy", "Copy of flannel's config", nodeconfig.FlannelSeedFiles).After(needs...)}
		}
		members[i].EtcdReady, members[i].Networked = hasSecrets, f.Daemon(n).After(needs...).After(user...)
	}
}

// Daemon adds the step that is done when flanneld runs on a node.
func (f Flannel) Daemon(n inventory.Node) *engine.Step {
	ssh := f.Clients.SSH(n.Name)
	// Services that were bound to a node's former NIC must be restarted. flanneld recreates its VXLAN
	// device by itself, but with a MAC address that it tells the other nodes only when it starts.
	units := []string{netcfg.Unit}
	if n.RunsKeepalived() {
		units = append(units, install.KeepalivedUnit)
	}
	followsNIC := engine.DoIf(func() bool { return n.Record().NewNIC }, "restart "+strings.Join(units, " and ")+" for the port that was attached again", func(ctx context.Context) error {
		// The connection may have come in by the address that keepalived gives up, so the command must not wait.
		if _, err := ssh.Sudo(ctx, append([]string{"systemctl", "try-restart", "--no-block"}, units...)...); err != nil {
			return err
		}
		return f.Store.UpdateNode(n.Name, func(record *state.Node) { record.NewNIC = false })
	})
	return f.NodeStep(n, "flanneld", "flanneld", engine.Sequence(followsNIC, ssh.Units.Running(netcfg.Unit)))
}

// Seed adds the step that puts flannel's config in etcd.
func (f Flannel) Seed() *engine.Step {
	step := f.Etcd().Step("flannel-config", "flannel's config", f.Clients.Etcd.CheckFlannel(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		if err := f.checkPrefixIsFree(ctx, client); err != nil {
			return engine.Verdict{}, err
		}
		return netcfg.Seed(ctx, client, f.Spec.Flannel.EtcdPrefix, netcfg.NewConfig(f.Spec.Flannel))
	}))
	if f.Spec.Flannel.HasExternalEtcd() {
		step.Title += " in the external etcd"
		step.Fix = "Let " + f.Nodes[0].Name + " reach that etcd, or put the right flannel.etcdEndpoints in the file. Then run the same command again."
	}
	return step.Reaches(state.FlannelSeeded)
}

// checkPrefixIsFree cannot recognize this cluster's leases by their addresses, which other clusters' networks may have too.
// But until the prefix is claimed, no node of this cluster can have a lease.
func (f Flannel) checkPrefixIsFree(ctx context.Context, client *etcd.Client) error {
	if !f.Spec.Flannel.HasExternalEtcd() || f.Store.Cluster().Reached(state.FlannelPrefixClaimed) {
		return nil
	}
	const shown = 5
	prefix := f.Spec.Flannel.EtcdPrefix
	leases, err := netcfg.Leases(ctx, client, prefix)
	if err != nil || len(leases) == 0 {
		return err
	}
	var evidence []string
	for _, lease := range leases[:min(len(leases), shown)] {
		evidence = append(evidence, fmt.Sprintf("%s is leased to %s", lease.Subnet, lease.Address))
	}
	return failure.New(failure.Refused, "%s in the external etcd holds leases of another cluster (%d in all)", prefix, len(leases)).WithEvidence(evidence).
		WithFix("Choose another flannel.etcdPrefix, and run the same command again. If they are a deleted cluster's, `etcdctl del --prefix %s/` frees this one.", netcfg.LeasesKey(prefix))
}

func (f Flannel) claimPrefix() *engine.Step {
	prefix := f.Spec.Flannel.EtcdPrefix
	return f.Graph.Add(engine.Step{
		ID: "flannel-prefix", Title: "flannel's prefix", Phase: operation.PhaseFlannel,
		Check: func(context.Context) (engine.Verdict, error) {
			if f.Store.Cluster().Reached(state.FlannelPrefixClaimed) {
				return engine.Done(prefix), nil
			}
			return engine.Change("record that the cluster uses "+prefix, func(context.Context) error { return f.Store.Reach(state.FlannelPrefixClaimed) }), nil
		},
	})
}
