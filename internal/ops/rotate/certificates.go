package rotate

import (
	"context"
	"slices"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// certRotation replaces every certificate that the cluster's authorities have signed for a node.
type certRotation struct {
	*nodeRotation
	round string
}

// Certificates plans that. It needs SSH alone, and begins with etcd's, on which the rest depends.
func Certificates(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	// A restore may need this rotation in order to finish.
	target.AllowDuringRestore = true
	return maintenance.Begin(ctx, env, "rotate certs", target, func(c *maintenance.Task) error {
		if err := checkAuthorities(c); err != nil {
			return err
		}
		nodes, err := findNodes(ctx, c)
		if err != nil {
			return err
		}
		ending := func(cert observe.Certificate) bool { return cert.Node != "" && cert.NeedsRenewal(env.Time()) }
		if isRetry(c, state.CertsRound, opts) && !slices.ContainsFunc(observe.LiveCertificates(ctx, c.Cluster, observe.CertificatesTimeout), ending) {
			tellRetry(c, state.CertsRound)
			return nil
		}
		r := certRotation{nodeRotation: nodes}
		if r.round, err = openRound(c, state.CertsRound); err != nil {
			return err
		}
		r.etcd()
		if c.Store.Cluster().Spec.Swarm() {
			r.swarm()
		} else {
			r.kubernetes()
		}
		r.needEveryNode("they keep their old certificates")
		r.next(engine.Step{ID: "rotated", Title: "Rotation", Check: maintenance.RoundIsClosed(c, state.CertsRound)})
		return nil
	})
}

// checkAuthorities looks at the cluster's own, which no rotation replaces.
func checkAuthorities(c *maintenance.Task) error {
	record := c.Store.Cluster()
	for _, name := range append(nodeconfig.RuntimeFor(c.Cluster.Store.Cluster().Spec).CANames(), state.EtcdCA, state.EtcdPeerCA) {
		switch expires, _ := record.Keys[name].Expires(); {
		case expires.Before(c.Env.Time()):
			return failure.New(failure.Refused, "the authority %s ended on %s, and nothing that it signs can work", name, expires.Format(time.DateOnly)).WithFix(observe.CannotReplaceCA)
		case expires.Before(c.Env.Time().AddDate(1, 0, 0)):
			c.Plan.Warn("The authority " + name + " ends on " + expires.Format(time.DateOnly) + ", and its certificates with it. " + observe.CannotReplaceCA)
		}
	}
	return nil
}

// etcd restarts no member, and so needs no quorum and costs none.
func (r certRotation) etcd() {
	members := inventory.Where(r.up, inventory.Node.RunsEtcd)
	if len(members) == 0 {
		return
	}
	r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "etcd", Text: "new server, peer and root certificates on " + inventory.Summarize(members) + "; no member restarts"})
	r.inTurn(members, "etcd-certs", "etcd's certificates", func(m inventory.Node) engine.Check {
		return r.replaced(m, state.EtcdServerCert, state.EtcdPeerCert, state.EtcdRootCert)
	})
	r.atOnce(members, "etcd", "etcd", func(m inventory.Node) engine.Check { return r.Cluster.Clients.SSH(m.Name).Units.Running(etcd.Unit) })
	r.next(engine.Step{
		ID: "etcd-quorum", Title: "etcd has a quorum", Fix: "See `kcl logs " + members[0].Name + " -u etcd`. " + inventory.RepairOrRestore,
		Check: converge.NewBuilder(nil, r.Cluster.Clients).Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			_, err := client.ClusterID(ctx)
			if failure.Is(err, failure.Transient) {
				return engine.Wait("etcd to have a quorum"), nil
			}
			return engine.Done(""), err
		}),
	})
}

func (r certRotation) kubernetes() {
	r.tellFlannel()
	r.Plan.AddChanges(
		plan.Change{Sign: plan.Alters, Subject: "control plane", Text: "new certificates and kubeconfigs; its pods restart on " + inventory.Summarize(r.controlPlane()) + ", one node at a time"},
		plan.Change{Sign: plan.Alters, Subject: "kubelets", Text: "a new certificate for each whose own has expired"},
	)
	if nodeconfig.HasKubeletCertificate(r.controlPlane()[0]) {
		r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "kubelets", Text: "a new serving certificate, which each loads without a restart"})
	}
	if len(r.controlPlane()) == 1 {
		r.Plan.Warn("The API is away while its only server restarts. Pods keep running.")
	}
	kubernetes := r.Cluster.Clients.Kubernetes
	r.inTurn(r.controlPlane(), "certs", "Certificates", func(m inventory.Node) engine.Check {
		ssh := r.Cluster.Clients.SSH(m.Name)
		return engine.Sequence(
			r.flannel(m), engine.Once(kubernetes.KubeletClientCertValid(m)), r.kubeletServing(m),
			engine.Once(func(ctx context.Context) (engine.Verdict, error) { return ssh.Files.Sync(ctx, kubeadm.CertRenewal()) }), engine.Once(ssh.Units.Running(kubeadm.RenewTimer)),
			engine.Once(kubernetes.CertificatesRenewed(m, r.round)), kubernetes.NodeIsReady(m, m),
		)
	})
	via := r.controlPlane()[0]
	r.atOnce(r.workers(), "certs", "Certificates", func(m inventory.Node) engine.Check {
		return engine.Sequence(r.flannel(m), engine.Once(kubernetes.KubeletClientCertValid(m)), r.kubeletServing(m), kubernetes.NodeIsReady(via, m))
	})
}

func (r certRotation) swarm() {
	r.tellFlannel()
	r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "Docker", Text: "a new certificate; Docker and its containers restart on " + inventory.Summarize(r.up) + ", one node at a time"})
	r.inTurn(r.up, "certs", "Certificates", func(m inventory.Node) engine.Check {
		return engine.Sequence(r.flannel(m), r.restartingDocker(m, r.replaced(m, state.DockerServerCert)))
	})
}

func (r certRotation) tellFlannel() {
	if r.Store.Cluster().Spec.Flannel.HasExternalEtcd() {
		r.Plan.Warn("flannel's login to its outside etcd is not kcl's to renew.")
		return
	}
	r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "flannel", Text: "a new certificate; flanneld restarts on " + inventory.Summarize(r.up) + ", and traffic goes on"})
}

func (r certRotation) flannel(m inventory.Node) engine.Check {
	return engine.Once(engine.Sequence(r.replaced(m, state.FlannelCert), r.Cluster.Clients.SSH(m.Name).Units.Running(netcfg.Unit)))
}

// replaced checks that the state has certificates of this round under those names, and that the node has the same.
func (r certRotation) replaced(m inventory.Node, names ...string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if r.Store.Node(m.Name).Rounds[names[0]] != r.round {
			return engine.Change("issue "+plan.Words(names), func(context.Context) error { return r.reissue(m, names) }), nil
		}
		return converge.FilesSynced(r.Cluster.Clients, m, func(m inventory.Node) (bootstrap.Config, error) { return nodeconfig.FilesWithCertificates(m, names) })(ctx)
	}
}

// reissue drops certificates, which are made again when they are next asked for.
func (r certRotation) reissue(m inventory.Node, names []string) error {
	return r.Store.UpdateNode(m.Name, func(n *state.Node) {
		for _, name := range names {
			delete(n.Keys, name)
		}
		n.Rotated(names[0], r.round)
	})
}

// kubeletServing reissues a kubelet's serving certificate, if the node has one.
func (r certRotation) kubeletServing(m inventory.Node) engine.Check {
	if !nodeconfig.HasKubeletCertificate(m) {
		return engine.Nothing
	}
	return engine.Once(engine.Sequence(r.replaced(m, state.KubeletServingCert), r.Cluster.Clients.Kubernetes.KubeletServesCert(m)))
}
