package restore

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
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
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/rollout"
)

const (
	// workerPatience is how long a worker has to answer before a restore goes on without it.
	workerPatience = 20 * time.Second
	// workerTimeout is the same for one of its steps.
	workerTimeout = 2 * time.Minute
)

// reachWorkers leaves out of the later stages each node that does not answer. Mending one needs the API, which comes first.
func (r *restoration) reachWorkers() {
	r.Steps.Step("workers", "Workers", func(ctx context.Context) (engine.Verdict, error) {
		c, err := r.Builder(func(inventory.Node) bool { return true })
		if err != nil {
			return engine.Verdict{}, err
		}
		if err := c.Clients.Gateway.Connect(ctx); err != nil {
			return engine.Verdict{}, err
		}
		workers := c.Nodes[len(c.Clients.ControlPlane()):]
		errs := parallel.Each(workers, func(_ int, m inventory.Node) error {
			limited, cancel := context.WithTimeout(ctx, workerPatience)
			defer cancel()
			_, err := c.Clients.SSH(m.Name).Sudo(limited, "true")
			return err
		})
		return engine.Done(r.leaveOut(workers, errs)), ctx.Err()
	}).Timeout = converge.DownloadTimeout
}

func (r *restoration) leaveOut(workers []inventory.Node, errs []error) (note string) {
	var silent []string
	r.Down = map[string]rollout.NodeFault{}
	for i, m := range workers {
		if errs[i] != nil {
			silent, r.Down[m.Name] = append(silent, m.Name), rollout.NodeFault{Reason: errs[i].Error(), Unreachable: true, Skipped: true}
		}
	}
	if len(silent) == 0 {
		return ""
	}
	return "going on without " + strings.Join(silent, ", ") + "; run `kcl repair` afterwards"
}

// workersRun leaves out of the last stage each worker whose programs do not start, which would fail it on every run.
func (r *restoration) workersRun(context.Context) (*engine.Graph, error) {
	c, err := r.Builder(func(m inventory.Node) bool { return m.IsActiveControlPlane() || r.IsUsable(m) && !m.IsJoining() })
	if err != nil {
		return nil, err
	}
	for _, m := range c.Nodes[len(c.Clients.ControlPlane()):] {
		r.sparingStep(c, m, "programs", "Programs", c.Clients.SSH(m.Name).Units.Running(netcfg.Unit, nodeconfig.RuntimeOf(m).Unit(), kubeadm.KubeletUnit))
	}
	return c.Graph, nil
}

// sparingStep is a node's step. If it fails on one that is no member of etcd, the restore goes on without that node.
func (r *restoration) sparingStep(c converge.Builder, m inventory.Node, kind, title string, check engine.Check) *engine.Step {
	if m.IsActiveControlPlane() {
		return c.NodeStep(m, kind, title, check)
	}
	step := c.NodeStep(m, kind, title, func(ctx context.Context) (engine.Verdict, error) {
		if r.gaveUpOn(m) {
			return engine.Done("left out"), nil
		}
		return check(ctx)
	})
	step.Timeout, step.Tolerate = workerTimeout, func(err error) string {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.Down[m.Name] = rollout.NodeFault{Reason: err.Error(), Skipped: true}
		r.Operation.Remarkf("%s was left out: %v. Mend it, or run `kcl replace %[1]s`.", m.Name, err)
		return "left out: " + err.Error()
	}
	return step
}

func (r *restoration) gaveUpOn(m inventory.Node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Down[m.Name].Skipped
}

func (r *restoration) reached(m inventory.Node) bool { return !r.Down[m.Name].Unreachable }

// flanneldStopped keeps a worker from acting on the snapshot's leases before they are put right. Its routes stay, and so does pods' traffic.
func flanneldStopped(c converge.Builder, m inventory.Node) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		out, err := c.Clients.SSH(m.Name).Run(ctx, "systemctl", "show", "--property=ActiveState,Job", netcfg.Unit)
		if err != nil || regexp.MustCompile(`(?m)^ActiveState=(inactive|failed)$`).MatchString(out) && !regexp.MustCompile(`(?m)^Job=\d`).MatchString(out) {
			return engine.Done(""), err
		}
		return engine.Change("stop flanneld", func(ctx context.Context) error {
			_, err := c.Clients.SSH(m.Name).Sudo(ctx, "systemctl", "stop", "flannel-config.service", netcfg.Unit)
			return err
		}), nil
	}
}

// isFormer is true of the name of a server that this cluster once had. Users' own names are left alone.
func isFormer(f *connect.Clients, server string) bool {
	record := f.Store.Cluster()
	name, ours := strings.CutPrefix(server, record.Name+"-")
	return ours && regexp.MustCompile(`^node-\d+$`).MatchString(name) && record.Nodes().Find(name) == nil
}

// reconcileFlannel returns the steps after which flanneld runs on every node, each with the subnet that its pods are in.
func (r *restoration) reconcileFlannel(c converge.Builder, roles *engine.Step) (networked []*engine.Step) {
	users := c.EtcdStep("etcd-users", "No user of a node that is gone", c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.NoUsers(ctx, func(server string) bool { return isFormer(c.Clients, server) })
	})).After(roles)
	leases := engine.Output(c.EtcdStep("flannel-leases", "flannel's leases", nil).After(users, converge.SeedFlannel(c).After(roles)), func(ctx context.Context) (map[netip.Addr]bool, engine.Verdict, error) {
		return leasesFitTheNodes(ctx, c)
	})
	// A node that does not answer now will need its user too.
	for _, member := range c.Store.Cluster().Nodes().Members {
		server := c.Spec.Name + "-" + member.Name
		leases.Step.After(c.EtcdStep("etcd-user/"+member.Name, "etcd user of "+member.Name, c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			return client.User(ctx, server, nodeconfig.FlannelRole)
		})).After(roles))
	}
	running := func(m inventory.Node) engine.Check {
		if m.ControlPlane {
			return r.partOf(c.Clients, m).Released(netcfg.Unit)
		}
		return c.Clients.SSH(m.Name).Units.Running(netcfg.Unit)
	}
	var kept []*engine.Step
	for _, m := range c.Nodes {
		var keepers func() map[netip.Addr]bool
		check := running(m)
		step := r.sparingStep(c, m, "subnet", "Subnet taken back", func(ctx context.Context) (engine.Verdict, error) {
			if !keepers()[m.Record().Address] {
				return engine.Done("it has none of its own"), nil
			}
			return check(ctx)
		})
		keepers = engine.Input(step, leases)
		kept = append(kept, step)
	}
	// Only now may a node pick a free subnet.
	allKept := c.EtcdStep("subnets", "Every live subnet is leased", engine.Nothing).After(kept...)
	for _, m := range c.Nodes {
		networked = append(networked, r.sparingStep(c, m, "flanneld", "flanneld", running(m)).After(allKept))
	}
	return networked
}

// leasesFitTheNodes gives the addresses of the nodes that keep their live subnets.
func leasesFitTheNodes(ctx context.Context, c converge.Builder) (map[netip.Addr]bool, engine.Verdict, error) {
	client, err := c.Clients.Etcd.Client()
	if err != nil {
		return nil, engine.Verdict{}, err
	}
	prefix := c.Spec.Flannel.EtcdPrefix
	leases, err := netcfg.Leases(ctx, client, prefix)
	if err != nil {
		return nil, engine.Verdict{}, err
	}
	holders, err := liveSubnets(ctx, c.Clients)
	stale, keepers := netcfg.Reconcile(leases, holders)
	if err != nil || len(stale) == 0 {
		return keepers, engine.Done(""), err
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

// liveSubnets lists all of today's nodes, and has asked those of the fleet.
func liveSubnets(ctx context.Context, f *connect.Clients) ([]netcfg.NodeSubnet, error) {
	holders, asked := make([]netcfg.NodeSubnet, len(f.Nodes)), map[string]bool{}
	err := cmp.Or(parallel.Each(f.Nodes, func(i int, m inventory.Node) error {
		text, err := f.SSH(m.Name).Sudo(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, netcfg.SubnetFile)
		holders[i] = netcfg.NodeSubnet{Address: m.Record().Address, Subnet: netcfg.SubnetIn(text)}
		return err
	})...)
	for _, m := range f.Nodes {
		asked[m.Name] = true
	}
	for _, member := range f.Store.Cluster().Nodes().Members {
		if !asked[member.Name] {
			holders = append(holders, netcfg.NodeSubnet{Address: f.Store.Node(member.Name).Address})
		}
	}
	return holders, err
}

// reconcileNodes starts the API, and makes its Nodes those of today's servers.
func (r *restoration) reconcileNodes(c converge.Builder, networked []*engine.Step) {
	ready := c.Graph.Add(engine.Step{ID: "pod-network", Title: "The pods' network", Check: engine.Nothing}).After(networked...)
	var members []orchestrator.Member
	for _, m := range c.Nodes {
		part := orchestrator.Member{Node: m}
		if m.ControlPlane {
			kubelet := c.NodeStep(m, "kubelet", "kubelet", r.partOf(c.Clients, m).MayStart(kubeadm.KubeletUnit)).After(ready)
			part.Prepared, part.EtcdReady, part.Networked = ready, kubelet, kubelet
		}
		members = append(members, part)
	}
	pruned := c.Graph.Add(engine.Step{ID: "former-nodes", Title: "No Node of a server that is gone", Check: c.Clients.Kubernetes.NodesPruned(func(server string) bool { return isFormer(c.Clients, server) })})
	pruned.After(c.Clients.Kubernetes.StartControlPlane(c.Graph, members)...)
	for _, m := range c.Nodes {
		registered := r.sparingStep(c, m, "node", "Node", c.Clients.Kubernetes.Registered(m)).After(pruned)
		// The snapshot may have been taken during a drain that is long over.
		if m.Member.Stage == "" {
			maintenance.UncordonStep(c, m).After(registered)
		}
	}
}
