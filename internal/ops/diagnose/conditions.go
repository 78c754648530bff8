package diagnose

import (
	"context"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/plan"
)

// addCondition adds the check of a health condition, which has the same result and the same root cause as the condition.
// For a condition that does not apply to the cluster, it returns a check that is not part of the examination.
func (e *examination) addCondition(name string) *doctor.Check {
	return e.addConditionWith(name, func(_ context.Context, c health.Condition) (string, error) { return c.Reason, c.Err() })
}

// addConditionWith is addCondition for a check that looks deeper than the condition does. It must not pass if the condition fails.
func (e *examination) addConditionWith(name string, probe func(context.Context, health.Condition) (string, error)) *doctor.Check {
	condition, applies := e.conditions.Find(name)
	if !applies {
		return doctor.NotApplicable()
	}
	if condition.Fix == health.AskDoctor {
		condition.Fix = runAgain
	}
	check := e.suite.Add(name, func(ctx context.Context) (string, error) { return probe(ctx, condition) })
	if cause, earlier := e.conditionChecks[condition.Because]; earlier {
		check.Follows(cause)
	}
	e.conditionChecks[name] = check
	return check
}

// probeEtcd adds the state of the unit and its journal, which status does not read.
func (e *examination) probeEtcd(ctx context.Context, c health.Condition) (string, error) {
	if c.Status == health.OK {
		return c.Reason, nil
	}
	first := e.cluster.Clients.SSH(e.cluster.Clients.Nodes[0].Name)
	if len(e.cluster.Clients.ControlPlane()) == 1 {
		if err := first.Units.Active(ctx, etcd.Unit); err != nil {
			return "", doctor.Found("etcd has no quorum: %w", err).WithFix("%s", c.Fix)
		}
	}
	if e.observed.Etcd.QuorumErr != nil {
		c.Evidence = append(c.Evidence, first.Journal.LastLines(ctx, etcd.Unit)...)
	}
	return "", c.Err()
}

// probeAddons adds the events and the log of a pod that does not run. It also finds an edited cloud.conf, which is drift but not a fault.
func (e *examination) probeAddons(ctx context.Context, c health.Condition) (string, error) {
	if len(e.observed.Drift) > 0 {
		return "", doctor.Found("drift: %s", kubeaddons.ConfigEdited).WithFix("%s", kubeaddons.ConfigEditedFix)
	}
	record := e.cluster.Store.Cluster()
	enabled := addons.Enabled(record.Choices.Addons)
	if c.Status == health.OK {
		return plan.Words(enabled), nil
	}
	if api, err := e.cluster.Clients.Kubernetes.EndpointAPI(); err == nil && e.observed.Workloads.Addons.Waiting != "" {
		for _, addon := range enabled {
			if err := (kubeaddons.Observer{API: api, Cluster: record.Spec}).CheckRunning(ctx, addon); err != nil {
				c.Evidence = failure.Describe(err).Evidence
				break
			}
		}
	}
	return "", c.Err()
}

// probeUnenforcedPolicies finds NetworkPolicy objects in a cluster where nothing enforces them.
func (e *examination) probeUnenforcedPolicies(ctx context.Context) (string, error) {
	api, err := e.cluster.Clients.Kubernetes.EndpointAPI()
	if err != nil {
		return "", err
	}
	return "none exists, and none would be enforced", kubeaddons.CheckNoUnenforcedPolicy(ctx, api)
}
