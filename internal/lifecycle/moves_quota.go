package lifecycle

import (
	"fmt"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// routeWithin makes new nodes before old ones go if the quota has room, and else the other way round.
func (c *change) routeWithin(limits []resource.Quota, w wishes) (*route, error) {
	roster := c.store.Cluster().Nodes()
	if i := slices.IndexFunc(limits, func(q resource.Quota) bool { return q.Name == resource.QuotaMembers }); i >= 0 &&
		limits[i].Known && w.file.AntiAffinity == spec.AntiAffinityAuto {
		w.groupSize = max(limits[i].Limit, 0)
	}
	w.surge = true
	r := findRoute(roster, w)
	tight := r.beyond(limits, c.hasServer)
	if tight == nil {
		return r, nil
	}
	w.surge = false
	r = findRoute(roster, w)
	if short := r.beyond(limits, c.hasServer); short != nil {
		_, fix := quotaAdvice(*short)
		return nil, failure.New(failure.Refused, "the quota of %s has %d left of %d, and this needs %d more at once", short.Name, short.Left(), short.Limit, short.Needed).
			WithFix("%s", fix)
	}
	c.warn(fmt.Sprintf("The quota of %s has no room for more nodes, so old ones go before new ones come.", tight.Name))
	return r, nil
}

func (c *change) hasServer(name string) bool {
	return c.checked.made.Holds(resource.KindServer, c.Plan.Cluster+"-"+name)
}

// beyond returns a quota that the moves would pass at some moment, or nil.
func (r *route) beyond(limits []resource.Quota, hasServer func(string) bool) *resource.Quota {
	drawn, peak, made := map[string]int{}, map[string]int{}, map[string]bool{}
	draw := func(m state.Member, sign int) {
		for name, amount := range resource.NodeNeeds(r.roster.Builds[m.Build], m.ControlPlane(), r.choices) {
			drawn[name] += sign * amount
			peak[name] = max(peak[name], drawn[name])
		}
	}
	for _, move := range r.moves {
		for _, m := range move.members {
			switch exists := made[m.Name] || hasServer(m.Name); {
			case move.verb == adding && !exists:
				made[m.Name] = true
				draw(m, 1)
			case move.verb == removing && exists:
				draw(m, -1)
			}
		}
	}
	for _, q := range limits {
		if q.Needed = peak[q.Name]; q.Short() {
			return &q
		}
	}
	return nil
}
