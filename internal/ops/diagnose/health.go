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

// shared adds the check of a health condition, which has the condition's result and is a symptom of the same cause.
// For a condition that does not apply to the cluster, it returns a check that is not part of the examination.
func (e *examination) shared(name string) *doctor.Check {
	return e.sharedWith(name, func(_ context.Context, c health.Condition) (string, error) { return c.Reason, c.Err() })
}

// sharedWith is shared for a check that looks deeper than the condition does. It must not pass if the condition fails.
func (e *examination) sharedWith(name string, look func(context.Context, health.Condition) (string, error)) *doctor.Check {
	condition, applies := e.conditions.Find(name)
	if !applies {
		return doctor.NotApplicable()
	}
	if condition.Fix == health.AskDoctor {
		condition.Fix = e.exam.Fix
	}
	check := e.exam.Add(name, func(ctx context.Context) (string, error) { return look(ctx, condition) })
	if cause, earlier := e.sharedChecks[condition.Because]; earlier {
		check.Follows(cause)
	}
	e.sharedChecks[name] = check
	return check
}

// examineEtcd adds the state of the unit and its journal, which status does not read.
func (e *examination) examineEtcd(ctx context.Context, c health.Condition) (string, error) {
	if c.Status == health.OK {
		return c.Reason, nil
	}
	first := e.Clients.SSH(e.Clients.Nodes[0].Name)
	if len(e.Clients.ControlPlane()) == 1 {
		if err := first.Units.Active(ctx, etcd.Unit); err != nil {
			return "", doctor.Found("etcd has no quorum: %w", err).WithFix("%s", c.Fix)
		}
	}
	if e.observed.Etcd.QuorumErr != nil {
		c.Evidence = append(c.Evidence, first.Journal.LastLines(ctx, etcd.Unit)...)
	}
	return "", c.Err()
}

// examineAddons adds the events and the log of a pod that does not run. It also finds an edited cloud.conf, which is drift but no fault.
func (e *examination) examineAddons(ctx context.Context, c health.Condition) (string, error) {
	if len(e.observed.Drift) > 0 {
		return "", doctor.Found("drift: %s", kubeaddons.ConfigEdited).WithFix("%s", kubeaddons.ConfigEditedFix)
	}
	record := e.Store.Cluster()
	on := addons.Enabled(record.Choices.Addons)
	if c.Status == health.OK {
		return plan.Words(on), nil
	}
	if api, err := e.Clients.Kubernetes.EndpointAPI(); err == nil && e.observed.Workloads.Addons.Waiting != "" {
		for _, addon := range on {
			if err := (kubeaddons.Observer{API: api, Cluster: record.Spec}).CheckRunning(ctx, addon); err != nil {
				c.Evidence = failure.Describe(err).Evidence
				break
			}
		}
	}
	return "", c.Err()
}

// checkPolicies adds the check that finds NetworkPolicy objects which nothing enforces.
func (e *examination) checkPolicies(api *doctor.Check) {
	if file := e.Store.Cluster().Spec; file.Swarm() || file.Addons.NetworkPolicy {
		return
	}
	e.exam.Add("network-policies", func(ctx context.Context) (string, error) {
		api, err := e.Clients.Kubernetes.EndpointAPI()
		if err != nil {
			return "", err
		}
		return "none exists, and none would be enforced", kubeaddons.CheckNoUnenforcedPolicy(ctx, api)
	}).Needs(api)
}
