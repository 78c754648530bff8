package provision

import (
	"cmp"
	"context"
	"slices"
)

// Kept is something that names a cluster, and that delete leaves.
type Kept struct {
	Resource
	ClusterID string `json:"clusterID"`
	Why       string `json:"why"`
	// OnRequest is true if asking for the cluster's data to be deleted would remove it.
	OnRequest bool `json:"onRequest,omitempty"`
}

// Holdings is what a cluster's add-ons made or used. They know nothing of kcl's
// marks, and put the cluster's UniqueName in wordings of their own.
type Holdings struct {
	Removes Resources
	Keeps   []Kept
}

// Reach says how far a deletion goes.
type Reach struct {
	Scope
	DeleteData bool
	// Promised is what the plan said would be kept. It is, whatever changes afterwards.
	Promised []Kept
}

// Holdings returns those of every cluster of that name, by cluster ID.
func (p *Project) Holdings(ctx context.Context, name string, reach Reach) (map[string]Holdings, error) {
	users, err := p.networkUsers(ctx, reach.Scope)
	if err != nil {
		return nil, err
	}
	writers, err := p.dataUsers(ctx, reach.Scope)
	if err != nil {
		return nil, err
	}
	made, err := marked(ctx, p.shelves(reach.Scope))
	if err != nil {
		return nil, err
	}
	for _, r := range made {
		users = append(users, r.owner)
	}
	for _, kept := range reach.Promised {
		users = append(users, Owner{Name: name, ID: kept.ClusterID})
	}
	found := map[string]Holdings{}
	for _, owner := range slices.Concat(users, writers) {
		if _, seen := found[owner.ID]; seen || owner.Name != name {
			continue
		}
		s := &sorter{project: p, owner: owner, Reach: reach}
		if err := s.sortAll(ctx); err != nil {
			return nil, err
		}
		found[owner.ID] = s.Holdings
	}
	return found, nil
}

// sorter divides one cluster's holdings into what goes and what stays. Each of
// its methods that sorts a kind returns what goes of it.
type sorter struct {
	project *Project
	owner   Owner
	Reach
	Holdings
}

func (s *sorter) sortAll(ctx context.Context) error {
	balancers, err := s.balancers(ctx)
	if err != nil {
		return err
	}
	if _, err := s.floatingIPs(ctx, balancers); err != nil {
		return err
	}
	if _, err := s.groups(ctx, balancers); err != nil {
		return err
	}
	if _, _, err := s.data(ctx); err != nil {
		return err
	}
	return s.keepUntagged(ctx)
}

// goes files a resource, given the reason to keep it if there is one.
func (s *sorter) goes(r Resource, why string) bool {
	if i := slices.IndexFunc(s.Promised, func(k Kept) bool { return k.ID == r.ID }); i >= 0 {
		why = cmp.Or(s.Promised[i].Why, why)
	}
	if why != "" {
		s.Keeps = append(s.Keeps, Kept{Resource: r, ClusterID: s.owner.ID, Why: why, OnRequest: why == holdsData})
		return false
	}
	s.Removes = append(s.Removes, r)
	return true
}
