package restore

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

const (
	// workerAnswerTimeout is how long a worker has to answer before a restore continues without it.
	workerAnswerTimeout = 20 * time.Second
	// workerStepTimeout is the same for one of its steps.
	workerStepTimeout = 2 * time.Minute
)

// optionalNodes lets a restore continue without a node that is no member of etcd, if that node is down or one of its steps fails.
// Repairing such a node needs the API, so the restore must come first.
type optionalNodes struct {
	task *maintenance.Task
	// mu guards the task's Health.Down, which steps that run side by side read and write.
	mu sync.Mutex
}

// probe is the check that leaves each node that does not answer out of the later stages.
func (o *optionalNodes) probe(ctx context.Context) (engine.Verdict, error) {
	b, err := o.task.Builder(func(inventory.Node) bool { return true })
	if err != nil {
		return engine.Verdict{}, err
	}
	if err := b.Clients.Gateway.Connect(ctx); err != nil {
		return engine.Verdict{}, err
	}
	nodes := b.Nodes[len(b.Clients.ControlPlane()):]
	_, errs := parallel.Map(nodes, func(n inventory.Node) (string, error) {
		return parallel.Within(ctx, workerAnswerTimeout, func(ctx context.Context) (string, error) { return b.Clients.SSH(n.Name).Sudo(ctx, "true") })
	})
	var silent []string
	o.task.Health.Down = map[string]rollout.NodeFault{}
	for i, n := range nodes {
		if errs[i] != nil {
			silent, o.task.Health.Down[n.Name] = append(silent, n.Name), rollout.NodeFault{Reason: errs[i].Error(), Unreachable: true, Skipped: true}
		}
	}
	if len(silent) == 0 {
		return engine.Done(""), ctx.Err()
	}
	return engine.Done("continuing without " + strings.Join(silent, ", ") + "; run `kcl repair` afterwards"), ctx.Err()
}

// checkServices leaves out of the last stage each worker whose services do not start, which would fail that stage on every run.
func (o *optionalNodes) checkServices(b converge.Builder) {
	for _, n := range b.Nodes[len(b.Clients.ControlPlane()):] {
		o.step(b, n, "services", "Services", b.Clients.SSH(n.Name).Units.Running(netcfg.Unit, nodeconfig.RuntimeOf(n).Unit, kubeadm.KubeletUnit))
	}
}

// step adds a node's step. Its failure stops the restore only on a member of etcd.
func (o *optionalNodes) step(b converge.Builder, n inventory.Node, kind, title string, check engine.Check) *engine.Step {
	if n.IsActiveControlPlane() {
		return b.NodeStep(n, kind, title, check)
	}
	step := b.NodeStep(n, kind, title, func(ctx context.Context) (engine.Verdict, error) {
		o.mu.Lock()
		skipped := o.task.Health.Down[n.Name].Skipped
		o.mu.Unlock()
		if skipped {
			return engine.Done("left out"), nil
		}
		return check(ctx)
	})
	step.Timeout, step.Tolerate = workerStepTimeout, func(err error) string {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.task.Health.Down[n.Name] = rollout.NodeFault{Reason: err.Error(), Skipped: true}
		o.task.Operation.Remarkf("%s was left out: %v. Fix it, or run `kcl replace %[1]s`.", n.Name, err)
		return "left out: " + err.Error()
	}
	return step
}

// flanneldStopped keeps a worker from acting on the snapshot's leases before they are corrected. Its routes stay, and so does pods' traffic.
func flanneldStopped(b converge.Builder, n inventory.Node) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		out, err := b.Clients.SSH(n.Name).Run(ctx, "systemctl", "show", "--property=ActiveState,Job", netcfg.Unit)
		if err != nil || regexp.MustCompile(`(?m)^ActiveState=(inactive|failed)$`).MatchString(out) && !regexp.MustCompile(`(?m)^Job=\d`).MatchString(out) {
			return engine.Done(""), err
		}
		return engine.Change("stop flanneld", func(ctx context.Context) error {
			_, err := b.Clients.SSH(n.Name).Sudo(ctx, "systemctl", "stop", "flannel-config.service", netcfg.Unit)
			return err
		}), nil
	}
}

// isFormerServer reports whether this cluster once had a server of that name. It is false for names that users chose.
func isFormerServer(record state.Cluster, server string) bool {
	name, ours := strings.CutPrefix(server, record.Name+"-")
	return ours && regexp.MustCompile(`^node-\d+$`).MatchString(name) && record.Nodes().Find(name) == nil
}

// reconcileFlannel returns the steps after which flanneld runs on every node, each with the subnet that its pods are in.
func reconcileFlannel(b converge.Builder, optional *optionalNodes, roles *engine.Step) (networked []*engine.Step) {
	users := b.Etcd().Step("etcd-users", "No etcd user of a deleted node", b.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.NoUsers(ctx, func(server string) bool { return isFormerServer(b.Store.Cluster(), server) })
	})).After(roles)
	leases := engine.Output(b.Etcd().Step("flannel-leases", "flannel's leases", nil).After(users, b.Flannel().Seed().After(roles)), func(ctx context.Context) (map[netip.Addr]bool, engine.Verdict, error) {
		return leasesMatchNodes(ctx, b)
	})
	// A node that does not answer now will need its user too.
	for _, member := range b.Store.Cluster().Nodes().Members {
		server := b.Spec.Name + "-" + member.Name
		leases.Step.After(b.Etcd().Step("etcd-user/"+member.Name, "etcd user of "+member.Name, b.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			return client.User(ctx, server, nodeconfig.FlannelRole)
		})).After(roles))
	}
	running := func(n inventory.Node) engine.Check {
		if n.ControlPlane {
			return memberRestore(b.Clients, n).Released(netcfg.Unit)
		}
		return b.Clients.SSH(n.Name).Units.Running(netcfg.Unit)
	}
	var kept []*engine.Step
	for _, n := range b.Nodes {
		var keepsSubnet func() map[netip.Addr]bool
		check := running(n)
		step := optional.step(b, n, "subnet", "Subnet reclaimed", func(ctx context.Context) (engine.Verdict, error) {
			if !keepsSubnet()[n.Record().Address] {
				return engine.Done("it has none of its own"), nil
			}
			return check(ctx)
		})
		keepsSubnet = engine.Input(step, leases)
		kept = append(kept, step)
	}
	// Only now may a node pick a free subnet.
	allKept := b.Etcd().Step("subnets", "Every live subnet is leased", engine.Nothing).After(kept...)
	for _, n := range b.Nodes {
		networked = append(networked, optional.step(b, n, "flanneld", "flanneld", running(n)).After(allKept))
	}
	return networked
}

// leasesMatchNodes removes the leases that contradict the nodes. It returns the addresses of the nodes that keep their live subnets.
func leasesMatchNodes(ctx context.Context, b converge.Builder) (map[netip.Addr]bool, engine.Verdict, error) {
	client, err := b.Clients.Etcd.Client()
	if err != nil {
		return nil, engine.Verdict{}, err
	}
	prefix := b.Spec.Flannel.EtcdPrefix
	leases, err := netcfg.Leases(ctx, client, prefix)
	if err != nil {
		return nil, engine.Verdict{}, err
	}
	subnets, err := liveSubnets(ctx, b.Clients)
	stale, keepsSubnet := netcfg.Reconcile(leases, subnets)
	if err != nil || len(stale) == 0 {
		return keepsSubnet, engine.Done(""), err
	}
	var names []string
	for _, lease := range stale {
		names = append(names, fmt.Sprintf("%s (of %s)", lease.Subnet, lease.Address))
	}
	return nil, engine.Change("remove the stale leases "+strings.Join(names, ", "), func(ctx context.Context) error {
		for _, lease := range stale {
			if err := lease.Remove(ctx, client); err != nil {
				return err
			}
		}
		return nil
	}), nil
}

// liveSubnets lists every node of the state. It has the subnet of those that the clients reach.
func liveSubnets(ctx context.Context, clients *connect.Clients) ([]netcfg.NodeSubnet, error) {
	subnets, errs := parallel.Map(clients.Nodes, func(n inventory.Node) (netcfg.NodeSubnet, error) {
		text, err := clients.SSH(n.Name).Sudo(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, netcfg.SubnetFile)
		return netcfg.NodeSubnet{Address: n.Record().Address, Subnet: netcfg.ParseSubnetFile(text)}, err
	})
	asked := inventory.Names(clients.Nodes)
	for _, member := range clients.Store.Cluster().Nodes().Members {
		if !slices.Contains(asked, member.Name) {
			subnets = append(subnets, netcfg.NodeSubnet{Address: clients.Store.Node(member.Name).Address})
		}
	}
	return subnets, cmp.Or(errs...)
}
