package rollout

import (
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// ExceededQuota returns a quota that the moves would pass at some moment, or nil.
func (r *Plan) ExceededQuota(limits []resource.Quota, hasServer func(string) bool) *resource.Quota {
	drawn, peak, made := map[string]int{}, map[string]int{}, map[string]bool{}
	draw := func(m state.Member, sign int) {
		for name, amount := range resource.NodeNeeds(r.Inventory.Builds[m.Build], m.ControlPlane(), r.Choices) {
			drawn[name] += sign * amount
			peak[name] = max(peak[name], drawn[name])
		}
	}
	for _, move := range r.Actions {
		for _, m := range move.Members {
			switch exists := made[m.Name] || hasServer(m.Name); {
			case move.Verb == Add && !exists:
				made[m.Name] = true
				draw(m, 1)
			case move.Verb == Remove && exists:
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
