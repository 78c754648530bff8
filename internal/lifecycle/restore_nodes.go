package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
)

const (
	// workerPatience is how long a worker has to answer before a restore goes on without it.
	workerPatience = 20 * time.Second
	// workerTimeout is the same for one of its steps.
	workerTimeout = 2 * time.Minute
)

// reachWorkers leaves out of the later stages each node that does not answer. Mending one needs the API, which comes first.
func (r *restoration) reachWorkers() {
	r.step("workers", "Workers", func(ctx context.Context) (engine.Verdict, error) {
		c, err := r.creation(func(machine) bool { return true })
		if err != nil {
			return engine.Verdict{}, err
		}
		if err := c.gateway.Connect(ctx); err != nil {
			return engine.Verdict{}, err
		}
		workers := c.machines[len(c.controlPlane()):]
		errs := askEach(workers, func(_ int, m machine) error {
			limited, cancel := context.WithTimeout(ctx, workerPatience)
			defer cancel()
			_, err := c.ssh[m.Name].Sudo(limited, "true")
			return err
		})
		return engine.Done(r.leaveOut(workers, errs)), ctx.Err()
	}).Timeout = downloadTimeout
}

func (r *restoration) leaveOut(workers []machine, errs []error) (note string) {
	var silent []string
	r.ailing = map[string]ailment{}
	for i, m := range workers {
		if errs[i] != nil {
			silent, r.ailing[m.Name] = append(silent, m.Name), ailment{reason: errs[i].Error(), unreachable: true, avoided: true}
		}
	}
	if len(silent) == 0 {
		return ""
	}
	return "going on without " + strings.Join(silent, ", ") + "; run `kcl repair` afterwards"
}

// workersRun leaves out of the last stage each worker whose programs do not start, which would fail it on every run.
func (r *restoration) workersRun(context.Context) (*engine.Graph, error) {
	c, err := r.creation(func(m machine) bool { return m.steers() || r.fit(m) && !m.joining() })
	if err != nil {
		return nil, err
	}
	for _, m := range c.machines[len(c.controlPlane()):] {
		r.sparingStep(c, m, "programs", "Programs", c.ssh[m.Name].Units.Running(netcfg.Unit, m.orchestrator().runtimeUnit(), kubeadm.KubeletUnit))
	}
	return c.graph, nil
}

// sparingStep is a node's step. If it fails on one that is no member of etcd, the restore goes on without that node.
func (r *restoration) sparingStep(c creation, m machine, kind, title string, check engine.Check) *engine.Step {
	if m.steers() {
		return c.nodeStep(m, kind, title, check)
	}
	step := c.nodeStep(m, kind, title, func(ctx context.Context) (engine.Verdict, error) {
		if r.gaveUpOn(m) {
			return engine.Done("left out"), nil
		}
		return check(ctx)
	})
	step.Timeout, step.Tolerate = workerTimeout, func(err error) string {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ailing[m.Name] = ailment{reason: err.Error(), avoided: true}
		r.remark("%s was left out: %v. Mend it, or run `kcl replace %[1]s`.", m.Name, err)
		return "left out: " + err.Error()
	}
	return step
}

func (r *restoration) gaveUpOn(m machine) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ailing[m.Name].avoided
}

func (r *restoration) reached(m machine) bool { return !r.ailing[m.Name].unreachable }

// flanneldStopped keeps a worker from acting on the snapshot's leases before they are put right. Its routes stay, and so does pods' traffic.
func (c creation) flanneldStopped(m machine) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		out, err := c.ssh[m.Name].Run(ctx, "systemctl", "show", "--property=ActiveState,Job", netcfg.Unit)
		if err != nil || regexp.MustCompile(`(?m)^ActiveState=(inactive|failed)$`).MatchString(out) && !regexp.MustCompile(`(?m)^Job=\d`).MatchString(out) {
			return engine.Done(""), err
		}
		return engine.Change("stop flanneld", func(ctx context.Context) error {
			_, err := c.ssh[m.Name].Sudo(ctx, "systemctl", "stop", "flannel-config.service", netcfg.Unit)
			return err
		}), nil
	}
}

// isFormer is true of the name of a server that this cluster once had. Users' own names are left alone.
func (f *fleet) isFormer(server string) bool {
	record := f.store.Cluster()
	name, ours := strings.CutPrefix(server, record.Name+"-")
	return ours && regexp.MustCompile(`^node-\d+$`).MatchString(name) && record.Nodes().Find(name) == nil
}

// reconcileFlannel returns the steps after which flanneld runs on every node, each with the subnet that its pods are in.
func (r *restoration) reconcileFlannel(c creation, roles *engine.Step) (networked []*engine.Step) {
	users := c.etcdStep("etcd-users", "No user of a node that is gone", c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.NoUsers(ctx, c.isFormer)
	})).After(roles)
	leases := engine.Output(c.etcdStep("flannel-leases", "flannel's leases", nil).After(users, c.seedFlannel().After(roles)), c.leasesFitTheNodes)
	// A node that does not answer now will need its user too.
	for _, member := range c.store.Cluster().Nodes().Members {
		server := c.spec.Name + "-" + member.Name
		leases.Step.After(c.etcdStep("etcd-user/"+member.Name, "etcd user of "+member.Name, c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			return client.User(ctx, server, flannelRole)
		})).After(roles))
	}
	running := func(m machine) engine.Check {
		if m.ControlPlane {
			return r.partOf(c.fleet, m).Released(netcfg.Unit)
		}
		return c.ssh[m.Name].Units.Running(netcfg.Unit)
	}
	var kept []*engine.Step
	for _, m := range c.machines {
		var keepers func() map[netip.Addr]bool
		check := running(m)
		step := r.sparingStep(c, m, "subnet", "Subnet taken back", func(ctx context.Context) (engine.Verdict, error) {
			if !keepers()[m.host().Address] {
				return engine.Done("it has none of its own"), nil
			}
			return check(ctx)
		})
		keepers = engine.Input(step, leases)
		kept = append(kept, step)
	}
	// Only now may a node pick a free subnet.
	allKept := c.etcdStep("subnets", "Every live subnet is leased", nothingToDo).After(kept...)
	for _, m := range c.machines {
		networked = append(networked, r.sparingStep(c, m, "flanneld", "flanneld", running(m)).After(allKept))
	}
	return networked
}

// leasesFitTheNodes gives the addresses of the nodes that keep their live subnets.
func (c creation) leasesFitTheNodes(ctx context.Context) (map[netip.Addr]bool, engine.Verdict, error) {
	client, err := c.etcd()
	if err != nil {
		return nil, engine.Verdict{}, err
	}
	prefix := c.spec.Flannel.EtcdPrefix
	leases, err := netcfg.Leases(ctx, client, prefix)
	if err != nil {
		return nil, engine.Verdict{}, err
	}
	holders, err := c.liveSubnets(ctx)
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
func (f *fleet) liveSubnets(ctx context.Context) ([]netcfg.NodeSubnet, error) {
	holders, asked := make([]netcfg.NodeSubnet, len(f.machines)), map[string]bool{}
	err := cmp.Or(askEach(f.machines, func(i int, m machine) error {
		text, err := f.ssh[m.Name].Sudo(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, netcfg.SubnetFile)
		holders[i] = netcfg.NodeSubnet{Address: m.host().Address, Subnet: netcfg.SubnetIn(text)}
		return err
	})...)
	for _, m := range f.machines {
		asked[m.Name] = true
	}
	for _, member := range f.store.Cluster().Nodes().Members {
		if !asked[member.Name] {
			holders = append(holders, netcfg.NodeSubnet{Address: f.store.Node(member.Name).Address})
		}
	}
	return holders, err
}

// reconcileNodes starts the API, and makes its Nodes those of today's servers.
func (r *restoration) reconcileNodes(c creation, networked []*engine.Step) {
	ready := c.graph.Add(engine.Step{ID: "pod-network", Title: "The pods' network", Check: nothingToDo}).After(networked...)
	b := kube.Builder{Graph: c.graph, Cluster: c.spec, API: c.api}
	for _, m := range c.machines {
		part := c.kubeMachine(m)
		if m.ControlPlane {
			part.Prepared, part.Networked = ready, c.nodeStep(m, "kubelet", "kubelet", r.partOf(c.fleet, m).MayStart(kubeadm.KubeletUnit)).After(ready)
			part.EtcdReady = part.Networked
		}
		b.Machines = append(b.Machines, part)
	}
	pruned := c.graph.Add(engine.Step{
		ID: "former-nodes", Title: "No Node of a server that is gone",
		Check: func(ctx context.Context) (engine.Verdict, error) {
			api, err := c.api()
			if err != nil {
				return engine.Verdict{}, err
			}
			return api.NodesPruned(ctx, c.isFormer)
		},
	}).After(b.BuildControlPlane()...)
	for i, m := range c.machines {
		registered := r.sparingStep(c, m, "node", "Node", b.Registered(b.Machines[i])).After(pruned)
		// The snapshot may have been taken during a drain that is long over.
		if m.member.Stage == "" {
			c.uncordon(m).After(registered)
		}
	}
}
