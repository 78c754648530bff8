package provision

import (
	"context"
	"slices"
)

// Namesake is another cluster that has the same name in the same project and region.
type Namesake struct {
	ID         string
	HasServers bool
}

// Namesakes lists, from fresh listings, the other clusters with the owner's name that have a port.
func (p *Project) Namesakes(ctx context.Context, owner Owner) (found []Namesake, err error) {
	fresh := NewProject(p.session)
	ports, err := fresh.ports.marked(ctx)
	if err != nil {
		return nil, err
	}
	for _, port := range ports {
		if other := (Namesake{ID: port.owner.ID}); port.owner.Name == owner.Name && other.ID != owner.ID && !slices.Contains(found, other) {
			found = append(found, other)
		}
	}
	for i := range found {
		servers, err := fresh.servers.owned(ctx, Owner{Name: owner.Name, ID: found[i].ID})
		if err != nil {
			return nil, err
		}
		found[i].HasServers = len(servers) > 0
	}
	return found, nil
}
