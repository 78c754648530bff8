package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/spec"
)

// nodeProbes holds the probes of one node, and its checks that later ones refer to.
type nodeProbes struct {
	cluster *existing.Cluster
	cloud   *cloudProbes
	node    inventory.Node
	// host is set by readHost. The probes that read it wait for that one.
	host *doctor.Host

	server, ssh, disk, setup, variables, services *doctor.Check
}

func (n *nodeProbes) readHost(ctx context.Context) (string, error) {
	client, err := n.cluster.Clients.Reachable(n.node)
	if err == nil {
		n.host, err = doctor.ReadHost(ctx, client, n.node.Name, n.node.Record().Address, n.cluster.Env.Time)
	}
	return "", err
}

func (n *nodeProbes) diskSpace(context.Context) (string, error) { return n.host.Disks() }

func (n *nodeProbes) flannelVariables(context.Context) (string, error) {
	return n.host.FlannelVariables()
}

func (n *nodeProbes) mtu(context.Context) (string, error) {
	return n.host.MTU(n.cloud.mtu, n.cluster.Store.Cluster().Spec.Flannel.Backend == spec.BackendVXLAN)
}

func (n *nodeProbes) setupUnits(ctx context.Context) (string, error) {
	units := []string{install.PrepareUnit, install.PackagesUnit}
	for _, component := range nodeconfig.Components(n.node) {
		units = append(units, component.Unit())
	}
	return "", n.cluster.Clients.SSH(n.node.Name).Units.Active(ctx, units...)
}

func (n *nodeProbes) serviceUnits(ctx context.Context) (string, error) {
	return "", n.cluster.Clients.SSH(n.node.Name).Units.Active(ctx, append([]string{netcfg.Unit}, nodeconfig.RuntimeOf(n.node).Services...)...)
}

func probeClocks(nodes []*nodeProbes) (string, error) {
	hosts := make([]*doctor.Host, len(nodes))
	for i, n := range nodes {
		hosts[i] = n.host
	}
	return doctor.Clocks(hosts)
}

func probeCertificates(ctx context.Context, c *existing.Cluster) (string, error) {
	all, now := observe.LiveCertificates(ctx, c, observe.CertificatesTimeout), c.Env.Time()
	expiring := slices.DeleteFunc(slices.Clone(all), func(cert observe.Certificate) bool { return !cert.NeedsRenewal(now) })
	if len(expiring) == 0 {
		for _, n := range c.Clients.ControlPlane() {
			if c.Clients.HasAPI() && slices.ContainsFunc(all, func(cert observe.Certificate) bool { return cert.FromState && cert.Node == n.Name }) {
				return "", fmt.Errorf("the certificates on %s could not be read", n.Name)
			}
		}
		return "the first expires on " + all[0].Expires.Format(time.DateOnly), nil
	}
	var evidence []string
	for _, cert := range expiring {
		evidence = append(evidence, fmt.Sprintf("%s of %s expires on %s", cert.Name, cmp.Or(cert.Node, "the cluster"), cert.Expires.Format(time.DateOnly)))
	}
	left := expiring[0].Expires.Sub(now)
	cause := fmt.Sprintf("a certificate expires in %d days", left/(24*time.Hour))
	if left < 0 {
		cause = "a certificate has expired"
	}
	return "", doctor.Found("%s", cause).WithEvidence(evidence).WithFix("%s", expiring[0].RenewalAdvice())
}

// probeFlannelConfig compares flannel's config in etcd with the cluster file.
func probeFlannelConfig(ctx context.Context, c *existing.Cluster) (string, error) {
	flannel := c.Store.Cluster().Spec.Flannel
	key, wanted := netcfg.ConfigKey(flannel.EtcdPrefix), netcfg.NewConfig(flannel)
	var verdict engine.Verdict
	client, err := c.Clients.Etcd.ReachFlannel(ctx)
	if err == nil {
		verdict, err = netcfg.Seed(ctx, client, flannel.EtcdPrefix, wanted)
	}
	switch diff := failure.Describe(err).Evidence; {
	case diff != nil:
		remove := "`kcl ssh " + c.Clients.Nodes[0].Name + " -- sudo " + netcfg.DeleteConfigCommand(etcd.LocalEndpoint, flannel.EtcdPrefix) + "`"
		if flannel.HasExternalEtcd() {
			remove = "`etcdctl del " + key + "`"
		}
		return "", doctor.Found("flannel's config at %s was changed", key).WithEvidence(diff).
			WithFix("First remove it with %s. %s, which restores the correct config.", remove, inventory.RepairCommand(c.Store.Cluster()))
	case err == nil && !verdict.IsDone():
		return "", doctor.Found("flannel's config is missing from etcd, so no flanneld can start").
			WithEvidence([]string{key + " should hold " + wanted.String()}).WithFix("%s, which restores it.", inventory.RepairCommand(c.Store.Cluster()))
	case err != nil && flannel.HasExternalEtcd() && ctx.Err() == nil:
		return "", doctor.Found("%s cannot use the external etcd at %s: %v", c.Clients.Nodes[0].Name, strings.Join(flannel.EtcdEndpoints, ","), err).
			WithFix("%s", cmp.Or(failure.Describe(err).Fix, "Check the external etcd."))
	}
	return key, err
}
