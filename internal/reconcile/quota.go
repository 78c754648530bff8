package reconcile

import (
	"fmt"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
)

// PlanWithinQuota makes new nodes before old ones go if the quota has room, and else the other way round.
func PlanWithinQuota(c *maintenance.Task, limits []resource.Quota, w rollout.Desired) (*rollout.Plan, error) {
	roster := c.Store.Cluster().Nodes()
	if i := slices.IndexFunc(limits, func(q resource.Quota) bool { return q.Name == resource.QuotaMembers }); i >= 0 &&
		limits[i].Known && w.File.AntiAffinity == spec.AntiAffinityAuto {
		w.GroupSize = max(limits[i].Limit, 0)
	}
	w.Surge = true
	r := rollout.NewPlan(roster, w)
	tight := r.ExceededQuota(limits, func(name string) bool { return hasServer(c, name) })
	if tight == nil {
		return r, nil
	}
	w.Surge = false
	r = rollout.NewPlan(roster, w)
	if short := r.ExceededQuota(limits, func(name string) bool { return hasServer(c, name) }); short != nil {
		_, fix := preflight.QuotaAdvice(*short)
		return nil, failure.New(failure.Refused, "the quota of %s has %d left of %d, and this needs %d more at once", short.Name, short.Left(), short.Limit, short.Needed).
			WithFix("%s", fix)
	}
	c.Plan.Warn(fmt.Sprintf("The quota of %s has no room for more nodes, so old ones go before new ones come.", tight.Name))
	return r, nil
}

func hasServer(c *maintenance.Task, name string) bool {
	return c.Preflight.Existing.Holds(resource.KindServer, c.Plan.Cluster+"-"+name)
}
