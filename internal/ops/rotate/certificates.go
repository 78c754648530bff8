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
	"example.com/kcl/internal/kube"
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

// certRotation replaces every certificate that the cluster's CAs have signed for a node.
type certRotation struct {
	*nodeRotation
	round string
}

// Certificates plans the rotation of the nodes' certificates. It needs only SSH, and begins with etcd's certificates, on which the rest depends.
func Certificates(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	return begin(ctx, env, "rotate certs", target, func(t *maintenance.Task) error {
		if err := checkCAs(t, true); err != nil {
			return err
		}
		nodes, err := connectNodes(ctx, t)
		if err != nil {
			return err
		}
		expiring := func(cert observe.Certificate) bool { return cert.Node != "" && cert.NeedsRenewal(env.Time()) }
		noneExpires := func() bool {
			return !slices.ContainsFunc(observe.LiveCertificates(ctx, t.Cluster, observe.CertificatesTimeout), expiring)
		}
		if isRetry(t, state.CertsRound, opts, noneExpires) {
			return nil
		}
		if err := prepareForRestarts(ctx, t); err != nil {
			return err
		}
		r := certRotation{nodeRotation: nodes}
		if r.round, err = openRound(t, state.CertsRound); err != nil {
			return err
		}
		r.etcd()
		r.describeFlannel()
		if r.clients.Kubernetes != nil {
			r.kubernetes()
		} else {
			r.docker()
		}
		r.requireEveryNode("they keep their old certificates")
		r.Steps.EndRotation("rotated", state.CertsRound)
		return nil
	})
}

// checkCAs refuses a cluster whose CA has expired. With warn, it also names a CA that expires within a year.
func checkCAs(t *maintenance.Task, warn bool) error {
	record, now := t.Store.Cluster(), t.Operation.Env.Time()
	for _, name := range nodeconfig.RuntimeFor(record.Spec).CANames {
		switch expires, _ := record.Keys[name].Expires(); {
		case expires.Before(now):
			return failure.New(failure.Refused, "the CA %s expired on %s, and nothing that it signs can work", name, expires.Format(time.DateOnly)).WithFix("Create a new cluster, and move the workloads to it.")
		case warn && expires.Before(now.AddDate(1, 0, 0)):
			t.Plan.Warn("The CA " + name + " expires on " + expires.Format(time.DateOnly) + ", and its certificates with it. " + observe.ReplaceCA)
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
	r.alters("etcd", "new server, peer and root certificates on "+inventory.Summarize(members)+"; no member restarts")
	r.oneByOne(members, "etcd-certs", "etcd's certificates", func(n inventory.Node) engine.Check {
		return r.replaced(n, state.EtcdServerCert, state.EtcdPeerCert, state.EtcdRootCert)
	})
	r.inParallel(members, "etcd", "etcd", func(n inventory.Node) engine.Check { return r.clients.SSH(n.Name).Units.Running(etcd.Unit) })
	r.Steps.Then(engine.Step{
		ID: "etcd-quorum", Title: "etcd has a quorum", Fix: "See `kcl logs " + members[0].Name + " -u etcd`. " + inventory.RepairOrRestore,
		Check: r.clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			_, err := client.ClusterID(ctx)
			if failure.Is(err, failure.Transient) {
				return engine.Wait("etcd to have a quorum"), nil
			}
			return engine.Done(""), err
		}),
	})
}

func (r certRotation) kubernetes() {
	r.alters("control plane", "new certificates and kubeconfigs; its pods restart on "+inventory.Summarize(r.controlPlane)+", one node at a time")
	r.alters("kubelets", "a new certificate for each kubelet whose certificate has expired")
	if nodeconfig.HasKubeletCertificate(r.controlPlane[0]) {
		r.alters("kubelets", "a new serving certificate, which each loads without a restart")
	}
	if len(r.controlPlane) == 1 {
		r.Plan.Warn("The API is unavailable while its only server restarts. Pods keep running.")
	}
	r.oneByOne(r.controlPlane, "certs", "Certificates", func(n inventory.Node) engine.Check {
		ssh := r.clients.SSH(n.Name)
		return engine.Sequence(
			r.flannel(n), r.kubelet(n),
			engine.Once(func(ctx context.Context) (engine.Verdict, error) { return ssh.Files.Sync(ctx, kubeadm.CertRenewal()) }), engine.Once(ssh.Units.Running(kubeadm.RenewTimer)),
			engine.Once(kube.CertificatesRenewed(ssh, r.round)), kube.NodeIsReady(r.clients.Kubernetes.Machine(n).API, n.Server),
		)
	})
	api := r.clients.Kubernetes.Machine(r.controlPlane[0]).API
	r.inParallel(inventory.Where(r.up, maintenance.IsWorker), "certs", "Certificates", func(n inventory.Node) engine.Check {
		return engine.Sequence(r.flannel(n), r.kubelet(n), kube.NodeIsReady(api, n.Server))
	})
}

func (r certRotation) docker() {
	r.alters("Docker", "a new certificate; Docker and its containers restart on "+inventory.Summarize(r.up)+", one node at a time")
	r.oneByOne(r.up, "certs", "Certificates", func(n inventory.Node) engine.Check {
		return engine.Sequence(r.flannel(n), r.restartingRuntime(n, r.replaced(n, state.DockerServerCert)))
	})
}

func (r certRotation) describeFlannel() {
	if r.Store.Cluster().Spec.Flannel.HasExternalEtcd() {
		r.Plan.Warn("kcl does not renew flannel's credentials for its external etcd.")
		return
	}
	r.alters("flannel", "a new certificate; flanneld restarts on "+inventory.Summarize(r.up)+", and traffic continues")
}

func (r certRotation) flannel(n inventory.Node) engine.Check {
	return engine.Once(engine.Sequence(r.replaced(n, state.FlannelCert), r.clients.SSH(n.Name).Units.Running(netcfg.Unit)))
}

// replaced checks that the state has certificates of this round under those names, and that the node has the same.
func (r certRotation) replaced(n inventory.Node, names ...string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if r.Store.Node(n.Name).Rounds[names[0]] != r.round {
			return engine.Change("issue "+plan.Words(names), func(context.Context) error { return r.reissue(n, names) }), nil
		}
		return converge.FilesSynced(r.clients, n, func(n inventory.Node) (bootstrap.Config, error) { return nodeconfig.FilesWithCertificates(n, names) })(ctx)
	}
}

// reissue drops certificates, which are issued again when the node's files are next rendered.
func (r certRotation) reissue(n inventory.Node, names []string) error {
	return r.Store.UpdateNode(n.Name, func(n *state.Node) {
		for _, name := range names {
			delete(n.Keys, name)
		}
		n.Rotated(names[0], r.round)
	})
}

// kubelet replaces a kubelet's client certificate if that has expired, and its serving certificate if it has one.
func (r certRotation) kubelet(n inventory.Node) engine.Check {
	ssh := r.clients.SSH(n.Name)
	client := engine.Once(engine.Sequence(kube.KubeletClientCertValid(ssh, n.Server, r.Store.Cluster().Keys[state.KubernetesCA]), ssh.Units.Running(kubeadm.KubeletUnit)))
	if !nodeconfig.HasKubeletCertificate(n) {
		return client
	}
	return engine.Sequence(client, engine.Once(engine.Sequence(r.replaced(n, state.KubeletServingCert), r.clients.Kubernetes.KubeletServesCert(n))))
}
