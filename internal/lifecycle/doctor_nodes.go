package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/install"
)

const expiryWarning = 30 * 24 * time.Hour

func (e *examination) sshAnswers(ctx context.Context, i int) (string, error) {
	m := e.machines[i]
	client, err := e.reach(m)
	if err == nil {
		e.vitals[i], err = doctor.ReadHost(ctx, client, m.Name, m.host().Address, e.env.now)
	}
	return "", err
}

func (e *examination) setupIsDone(ctx context.Context, i int) (string, error) {
	m := e.machines[i]
	units := []string{install.PrepareUnit, install.PackagesUnit}
	for _, component := range m.components() {
		units = append(units, component.Unit())
	}
	return "", e.ssh[m.Name].Units.Active(ctx, units...)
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
