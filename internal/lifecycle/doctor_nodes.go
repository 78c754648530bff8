package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
)

const (
	// quorumTimeout outlasts an election.
	quorumTimeout = 5 * time.Second
	expiryWarning = 30 * 24 * time.Hour
)

func (e *examination) sshAnswers(ctx context.Context, i int) (string, error) {
	m := e.machines[i]
	client, err := e.reach(m)
	if err == nil {
		e.vitals[i], err = doctor.ReadVitals(ctx, client, m.Name, m.host().Address, e.env.now)
	}
	return "", err
}

func (e *examination) setupIsDone(ctx context.Context, i int) (string, error) {
	m := e.machines[i]
	units := []string{install.PrepareUnit, install.PackagesUnit}
	for _, component := range m.components() {
		units = append(units, component.Unit())
	}
	return "", e.ssh[m.Name].Active(ctx, units...)
}

func (e *examination) etcdHasQuorum(ctx context.Context) (string, error) {
	record := e.store.Cluster()
	if !record.Spec.RunsEtcd() {
		return "the cluster has none of its own", nil
	}
	if err := refuseHeldUnits(record.Restore); err != nil {
		return "", err
	}
	if len(e.controlPlane()) == 1 {
		if err := e.ssh[e.machines[0].Name].Active(ctx, etcd.Unit); err != nil {
			return "", fmt.Errorf("etcd has no quorum: %w", err)
		}
	}
	client, err := e.reachEtcd(ctx)
	if err != nil {
		return "", err
	}
	id, err := within(ctx, quorumTimeout, client.ClusterID)
	var evidence, troubled []string
	for _, member := range e.members(ctx) {
		if member.Error != "" {
			evidence, troubled = append(evidence, member.Name+": "+member.Error), append(troubled, member.Name)
		}
	}
	logs := "See `kcl logs " + cmp.Or(strings.Join(troubled, " "), e.machines[0].Name) + " -u etcd`"
	switch recorded := record.EtcdClusterID; {
	case err != nil:
		return "", doctor.Found("etcd has no quorum: %v", err).WithEvidence(append(evidence, e.ssh[e.machines[0].Name].LastLines(ctx, etcd.Unit)...)).
			WithFix("%s. More than half of its members must run, and reach each other.", logs)
	case recorded != "" && id != recorded:
		return "", foreignEtcd(id, recorded)
	case len(evidence) > 0:
		return "", doctor.Found("an etcd member is in trouble").WithEvidence(evidence).WithFix("%s.", logs)
	}
	return "has a quorum", nil
}

func (e *examination) nodesHaveLeases(ctx context.Context) (string, error) {
	leases, err := e.leases(ctx)
	if err != nil {
		return "", err
	}
	var without []string
	for _, m := range e.machines {
		if !slices.ContainsFunc(leases, func(l Lease) bool { return l.Node == m.Name }) {
			without = append(without, m.Name)
		}
	}
	if len(without) > 0 {
		return "", doctor.Found("flannel has no lease for %s, whose containers other nodes cannot reach", strings.Join(without, ", ")).
			WithFix("See `kcl logs %[1]s -u flanneld`, and run `kcl ssh %[1]s -- sudo systemctl restart flanneld`.", without[0])
	}
	return fmt.Sprintf("%d leases", len(leases)), nil
}

func (e *examination) apiAnswers(ctx context.Context) (_ string, err error) {
	if !e.orchestrator().started(e.store) {
		return "", e.unfinished("API server")
	}
	if e.engineSays, err = e.nodes(ctx); err != nil {
		return "", doctor.Found("%w", err).WithFix("%s", e.orchestrator().advice(e.machines[0].Name, e.mend()).apiDown)
	}
	return "", nil
}

func (e *examination) nodeIsReady(_ context.Context, i int) (string, error) {
	m := e.machines[i]
	advice := e.orchestrator().advice(m.Name, e.mend())
	switch status, found := e.engineSays[m.Server]; {
	case !found:
		name, _ := e.store.Cluster().Spec.Release()
		return "", doctor.Found("%s has no node %s", name, m.Server).WithFix("%s", advice.missing)
	case !status.ready:
		return "", doctor.Found("node %s is not Ready", m.Server).WithEvidence([]string{status.reason}).WithFix("%s", advice.notReady)
	default:
		return status.version, nil
	}
}

func (e *examination) certificatesLast(ctx context.Context) (string, error) {
	all, now := e.liveCertificates(ctx, certificatesTimeout), e.env.now()
	ending := slices.DeleteFunc(slices.Clone(all), func(c Certificate) bool { return !c.ending(now) })
	if len(ending) == 0 {
		if i := slices.IndexFunc(e.controlPlane(), func(m machine) bool {
			return e.orchestrator().started(e.store) && slices.ContainsFunc(all, func(c Certificate) bool { return c.FromState && c.Node == m.Name })
		}); i >= 0 {
			return "", fmt.Errorf("the certificates on %s could not be read", e.machines[i].Name)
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
	return "", doctor.Found("%s", cause).WithEvidence(evidence).WithFix("%s", ending[0].renewalAdvice())
}
