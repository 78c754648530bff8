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
)

func (e *examination) sshAnswers(ctx context.Context, i int) (string, error) {
	m := e.Clients.Nodes[i]
	client, err := e.Clients.Reachable(m)
	if err == nil {
		e.vitals[i], err = doctor.ReadHost(ctx, client, m.Name, m.Record().Address, e.Env.Time)
	}
	return "", err
}

func (e *examination) setupIsDone(ctx context.Context, i int) (string, error) {
	m := e.Clients.Nodes[i]
	units := []string{install.PrepareUnit, install.PackagesUnit}
	for _, component := range nodeconfig.Components(m) {
		units = append(units, component.Unit())
	}
	return "", e.Clients.SSH(m.Name).Units.Active(ctx, units...)
}

func (e *examination) certificatesLast(ctx context.Context) (string, error) {
	all, now := observe.LiveCertificates(ctx, e.Cluster, observe.CertificatesTimeout), e.Env.Time()
	ending := slices.DeleteFunc(slices.Clone(all), func(c observe.Certificate) bool { return !c.NeedsRenewal(now) })
	if len(ending) == 0 {
		if i := slices.IndexFunc(e.Clients.ControlPlane(), func(m inventory.Node) bool {
			return e.Clients.HasAPI() && slices.ContainsFunc(all, func(c observe.Certificate) bool { return c.FromState && c.Node == m.Name })
		}); i >= 0 {
			return "", fmt.Errorf("the certificates on %s could not be read", e.Clients.Nodes[i].Name)
		}
		return "the first ends on " + all[0].Expires.Format(time.DateOnly), nil
	}
	var evidence []string
	for _, c := range ending {
		evidence = append(evidence, fmt.Sprintf("%s of %s ends on %s", c.Name, cmp.Or(c.Node, "the cluster"), c.Expires.Format(time.DateOnly)))
	}
	left := ending[0].Expires.Sub(now)
	cause := fmt.Sprintf("a certificate expires in %d days", left/(24*time.Hour))
	if left < 0 {
		cause = "a certificate has expired"
	}
	return "", doctor.Found("%s", cause).WithEvidence(evidence).WithFix("%s", ending[0].RenewalAdvice())
}

// examineFlannelConfig is the doctor's check of the config in etcd.
func examineFlannelConfig(ctx context.Context, c *existing.Cluster) (string, error) {
	flannel := c.Store.Cluster().Spec.Flannel
	key, wanted := netcfg.ConfigKey(flannel.EtcdPrefix), netcfg.NewConfig(flannel)
	var verdict engine.Verdict
	err := c.Clients.Etcd.WithFlannel(ctx, func(client *etcd.Client) (err error) {
		verdict, err = netcfg.Seed(ctx, client, flannel.EtcdPrefix, wanted)
		return err
	})
	switch diff := failure.Describe(err).Evidence; {
	case diff != nil:
		remove := "`kcl ssh " + c.Clients.Nodes[0].Name + " -- sudo " + netcfg.DeleteConfigCommand(etcd.LocalEndpoint, flannel.EtcdPrefix) + "`"
		if flannel.HasExternalEtcd() {
			remove = "`etcdctl del " + key + "`"
		}
		return "", doctor.Found("flannel's config at %s was changed", key).WithEvidence(diff).
			WithFix("First remove it with %s. %s, which puts the right one back.", remove, inventory.RepairCommand(c.Store.Cluster()))
	case err == nil && !verdict.IsDone():
		return "", doctor.Found("flannel's config is missing from etcd, so no flanneld can start").
			WithEvidence([]string{key + " should hold " + wanted.String()}).WithFix("%s, which puts it back.", inventory.RepairCommand(c.Store.Cluster()))
	case err != nil && flannel.HasExternalEtcd() && ctx.Err() == nil:
		return "", doctor.Found("%s cannot use the outside etcd at %s: %v", c.Clients.Nodes[0].Name, strings.Join(flannel.EtcdEndpoints, ","), err).
			WithFix("%s", cmp.Or(failure.Describe(err).Fix, "Check that etcd."))
	}
	return key, err
}
