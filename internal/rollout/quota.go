package rollout

import (
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// usage adds up what a series of actions takes from the project's quotas, by the quota's name.
type usage struct {
	now, peak map[string]int
	created   map[string]bool
}

func newUsage() *usage {
	return &usage{now: map[string]int{}, peak: map[string]int{}, created: map[string]bool{}}
}

func (u *usage) count(p *Plan, action Action) {
	for _, m := range action.Members {
		switch exists := u.created[m.Name] || p.HasServer[m.Name]; {
		case action.Verb == Add && !exists:
			u.created[m.Name] = true
			u.change(p.needsOf(m), 1)
		case action.Verb == Remove && exists:
			u.change(p.needsOf(m), -1)
		}
	}
}

func (u *usage) change(needs map[string]int, sign int) {
	for name, amount := range needs {
		u.now[name] += sign * amount
		u.peak[name] = max(u.peak[name], u.now[name])
	}
}

func (p *Plan) needsOf(m state.Member) map[string]int {
	return resource.NodeNeeds(p.Inventory.Builds[m.Build], p.Pools[m.Pool], p.Choices)
}

// ExceededQuota returns a quota that the rollout would exceed at its peak, or nil.
func (p *Plan) ExceededQuota() *resource.Quota {
	used := newUsage()
	for _, action := range p.Actions {
		used.count(p, action)
	}
	for _, q := range p.Quotas {
		if q.Needed = used.peak[q.Name]; q.Short() {
			return &q
		}
	}
	return nil
}
