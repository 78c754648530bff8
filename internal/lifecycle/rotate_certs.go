package lifecycle

import (
	"context"
	"slices"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/state"
)

// certRotation replaces every certificate that the cluster's authorities have signed for a node.
type certRotation struct {
	*nodeRotation
	round string
}

// RotateCerts plans that. It needs SSH alone, and begins with etcd's, on which the rest depends.
func RotateCerts(ctx context.Context, env Env, target Target, opts RotateOptions) (*Operation, error) {
	return beginChange(ctx, env, "rotate certs", target, func(c *change) error {
		if err := c.checkAuthorities(); err != nil {
			return err
		}
		nodes, err := c.findNodes(ctx)
		if err != nil {
			return err
		}
		ending := func(cert Certificate) bool { return cert.Node != "" && cert.ending(env.now()) }
		if c.isRetry(certsRound, opts) && !slices.ContainsFunc(c.cluster.liveCertificates(ctx, certificatesTimeout), ending) {
			c.tellRetry(certsRound)
			return nil
		}
		r := certRotation{nodeRotation: nodes}
		if r.round, err = c.openRound(certsRound); err != nil {
			return err
		}
		r.etcd()
		if c.store.Cluster().Spec.Swarm() {
			r.swarm()
		} else {
			r.kubernetes()
		}
		r.needEveryNode("they keep their old certificates")
		r.next(engine.Step{ID: "rotated", Title: "Rotation", Check: c.roundIsClosed(certsRound)})
		return nil
	})
}

// checkAuthorities looks at the cluster's own, which no rotation replaces.
func (c *change) checkAuthorities() error {
	record := c.store.Cluster()
	for _, name := range append(c.cluster.orchestrator().authorities(), etcdCA, etcdPeerCA) {
		switch expires, _ := record.Keys[name].Expires(); {
		case expires.Before(c.env.now()):
			return failure.New(failure.Refused, "the authority %s ended on %s, and nothing that it signs can work", name, expires.Format(time.DateOnly)).WithFix(newAuthorities)
		case expires.Before(c.env.now().AddDate(1, 0, 0)):
			c.warn("The authority " + name + " ends on " + expires.Format(time.DateOnly) + ", and its certificates with it. " + newAuthorities)
		}
	}
	return nil
}

// etcd restarts no member, and so needs no quorum and costs none.
func (r certRotation) etcd() {
	members := only(r.up, machine.runsEtcd)
	if len(members) == 0 {
		return
	}
	r.tell(Change{Sign: Alters, Subject: "etcd", Text: "new server, peer and root certificates on " + listNodes(members) + "; no member restarts"})
	r.inTurn(members, "etcd-certs", "etcd's certificates", func(m machine) engine.Check { return r.replaced(m, etcdServerKey, etcdPeerKey, etcdRootKey) })
	r.atOnce(members, "etcd", "etcd", func(m machine) engine.Check { return r.cluster.ssh[m.Name].Units.Running(etcd.Unit) })
	r.next(engine.Step{
		ID: "etcd-quorum", Title: "etcd has a quorum", Fix: "See `kcl logs " + members[0].Name + " -u etcd`. " + repairOrRestore,
		Check: newCreation(nil, r.cluster.fleet).withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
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
	r.tell(
		Change{Sign: Alters, Subject: "control plane", Text: "new certificates and kubeconfigs; its pods restart on " + listNodes(r.controlPlane()) + ", one node at a time"},
		Change{Sign: Alters, Subject: "kubelets", Text: "a new certificate for each whose own has expired"},
	)
	if r.controlPlane()[0].hasKubeletCertificate() {
		r.tell(Change{Sign: Alters, Subject: "kubelets", Text: "a new serving certificate, which each loads without a restart"})
	}
	if len(r.controlPlane()) == 1 {
		r.warn("The API is away while its only server restarts. Pods keep running.")
	}
	ca := r.store.Cluster().Keys[kubernetesCA]
	r.inTurn(r.controlPlane(), "certs", "Certificates", func(m machine) engine.Check {
		ssh := r.cluster.ssh[m.Name]
		return engine.Sequence(
			r.flannel(m), engine.Once(kube.KubeletClientCertValid(ssh, m.Server, ca)), r.kubeletServing(m),
			engine.Once(func(ctx context.Context) (engine.Verdict, error) { return ssh.Files.Sync(ctx, kubeadm.CertRenewal()) }), engine.Once(ssh.Units.Running(kubeadm.RenewTimer)),
			engine.Once(kube.CertificatesRenewed(ssh, r.round)), kube.NodeIsReady(r.cluster.apiOf(m), m.Server),
		)
	})
	api := r.cluster.apiOf(r.controlPlane()[0])
	r.atOnce(r.workers(), "certs", "Certificates", func(m machine) engine.Check {
		return engine.Sequence(r.flannel(m), engine.Once(kube.KubeletClientCertValid(r.cluster.ssh[m.Name], m.Server, ca)), r.kubeletServing(m), kube.NodeIsReady(api, m.Server))
	})
}

func (r certRotation) swarm() {
	r.tellFlannel()
	r.tell(Change{Sign: Alters, Subject: "Docker", Text: "a new certificate; Docker and its containers restart on " + listNodes(r.up) + ", one node at a time"})
	r.inTurn(r.up, "certs", "Certificates", func(m machine) engine.Check {
		return engine.Sequence(r.flannel(m), r.restartingDocker(m, r.replaced(m, dockerServerKey)))
	})
}

func (r certRotation) tellFlannel() {
	if r.store.Cluster().Spec.Flannel.HasExternalEtcd() {
		r.warn("flannel's login to its outside etcd is not kcl's to renew.")
		return
	}
	r.tell(Change{Sign: Alters, Subject: "flannel", Text: "a new certificate; flanneld restarts on " + listNodes(r.up) + ", and traffic goes on"})
}

func (r certRotation) flannel(m machine) engine.Check {
	return engine.Once(engine.Sequence(r.replaced(m, flannelKey), r.cluster.ssh[m.Name].Units.Running(netcfg.Unit)))
}

// replaced checks that the state has certificates of this round under those names, and that the node has the same.
func (r certRotation) replaced(m machine, names ...string) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if r.store.Node(m.Name).Rounds[names[0]] != r.round {
			return engine.Change("issue "+listed(names), func(context.Context) error { return r.reissue(m, names) }), nil
		}
		files, err := m.filesOf(names)
		if err != nil {
			return engine.Verdict{}, err
		}
		return r.cluster.ssh[m.Name].Files.Sync(ctx, files)
	}
}

// reissue drops certificates, which are made again when they are next asked for.
func (r certRotation) reissue(m machine, names []string) error {
	return r.store.UpdateNode(m.Name, func(n *state.Node) {
		for _, name := range names {
			delete(n.Keys, name)
		}
		n.Rotated(names[0], r.round)
	})
}

// filesOf is the part of a node's files that holds those certificates and their keys.
func (m machine) filesOf(names []string) (bootstrap.Config, error) {
	all, err := m.bootstrap()
	if err == nil && m.ControlPlane {
		var keeper bootstrap.Config
		keeper, err = m.flannelKeeper()
		all = bootstrap.Merge(all, keeper)
	}
	keys := m.store.Node(m.Name).Keys
	return bootstrap.Config{Files: slices.DeleteFunc(all.Files, func(f bootstrap.File) bool {
		return f.Content == "" || !slices.ContainsFunc(names, func(name string) bool { return f.Content == keys[name].Cert || f.Content == keys[name].Key })
	})}, err
}

// renewalTimer starts a control-plane node's timer, which the file sync only enables.
func (c creation) renewalTimer(m machine) *engine.Step {
	step := c.nodeStep(m, "renewal", "Renewal of certificates", c.ssh[m.Name].Units.Running(kubeadm.RenewTimer))
	step.Phase = kube.PhaseCluster
	return step
}
