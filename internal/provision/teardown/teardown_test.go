package teardown

import (
	"context"
	"slices"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
)

// holdOne makes a cache list one item of the owner.
func holdOne[T any](c *resource.Cache[T], owner resource.Owner) {
	c.List = func(context.Context) ([]T, error) { return make([]T, 1), nil }
	c.Label = func(T) resource.Label { return resource.Label{ID: "1", Owner: owner} }
}

// A kind whose DeleteAfter has a mistake would never be planned, and so would be left behind.
func TestEveryRegisteredKindIsDeletedInTheOrderOfItsEntry(t *testing.T) {
	inv, owner := resource.NewInventory(nil), resource.Owner{Name: "demo", ID: "1"}
	holdOne(inv.Servers, owner)
	holdOne(inv.Volumes, owner)
	holdOne(inv.LoadBalancers, owner)
	holdOne(inv.ServerGroups, owner)
	holdOne(inv.FloatingIPs, owner)
	holdOne(inv.Ports, owner)
	holdOne(inv.SecurityGroups, owner)
	holdOne(inv.Routers, owner)
	holdOne(inv.Subnets, owner)
	holdOne(inv.Networks, owner)
	scope := resource.Scope{BootVolumes: true, Balancers: true}
	td := newTeardown(Builder{Inventory: inv, Graph: &engine.Graph{}, Owner: owner}, Options{Scope: scope})
	if err := td.planAll(t.Context(), &credential.Found{}); err != nil {
		t.Fatal(err)
	}
	if err := td.graph.Validate(); err != nil {
		t.Error(err)
	}
	for _, c := range inv.Caches(scope) {
		kind := c.Info()
		if len(td.planned[kind.Name]) != 1 {
			t.Fatalf("%d steps delete the %s", len(td.planned[kind.Name]), kind.Name)
		}
		earlier := td.steps[:slices.Index(td.steps, td.planned[kind.Name][0])]
		for _, name := range kind.DeleteAfter {
			if steps, known := td.planned[name]; !known || len(steps) > 0 && !slices.Contains(earlier, steps[0]) {
				t.Errorf("the %s is not planned after %q", kind.Name, name)
			}
		}
	}
}
