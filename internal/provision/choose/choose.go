// Package choose asks a cloud what it offers, and decides how a cluster file is met there: which networks,
// images, flavors, zones and API endpoint the cluster uses. It changes nothing in the cloud.
package choose

import (
	"context"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Chosen holds the choices by which this cloud meets a cluster file.
type Chosen struct {
	state.Choices
	// Findings prevent the cluster's creation, and Warnings do not.
	Findings clusterfile.Problems
	Warnings []string
	// Quotas are the project's limits and usage. Their Needed is not set.
	Quotas []resource.Quota
	// NoBalancer says why the project cannot have a load balancer, or is empty.
	NoBalancer string
	// Zones are Nova's availability zones, or nil if Nova hides them.
	Zones []string
}

// draft holds the inputs and the choices so far. Each chooser settles one part of it.
type draft struct {
	Chosen
	catalog   catalog
	projectID string
	file      *clusterfile.Resolved
	before    state.Choices
	// owned is what the cluster already has. A choice cannot change once a resource depends on it.
	owned resource.Resources
	// addressNetwork is the ID of the external network of api.address, if the file has that key.
	addressNetwork string
}

// Resolve looks up what the cluster file names, and settles what the file leaves open. A problem
// with the file becomes a finding. An error means that the cloud could not be asked.
func Resolve(ctx context.Context, inv *resource.Inventory, file *clusterfile.Resolved, before state.Choices, owned resource.Resources) (Chosen, error) {
	var wanted []string
	for _, pool := range file.Pools() {
		wanted = append(wanted, pool.Image)
	}
	offered, err := readCatalog(ctx, inv, wanted...)
	if err != nil {
		return Chosen{}, err
	}
	d := &draft{Chosen: Chosen{Choices: before, Zones: offered.zones}, catalog: offered, projectID: inv.Session.Project.ID, file: file, before: before, owned: owned}
	machines, endpoint := machineChooser{d}, endpointChooser{d}
	if err := (borrowedChooser{d}).address(ctx, inv); err != nil {
		return Chosen{}, err
	}
	networkChooser{d}.network()
	if err := (borrowedChooser{d}).securityGroups(ctx, inv); err != nil {
		return Chosen{}, err
	}
	borrowedChooser{d}.checkSupport(inv.Session)
	machines.pools()

	// The choices so far say which other services must be asked.
	var (
		storage   *Storage
		canSpread bool
		types     map[string]string
		octavia   octaviaInfo
	)
	calls := []func(context.Context) error{resource.Into(&canSpread, inv.CanSpread), func(ctx context.Context) error {
		d.Quotas = inv.Quotas(ctx, machines.usesVolumes())
		return ctx.Err()
	}, func(ctx context.Context) error {
		types = flavorTypes(ctx, inv.Session, d.Flavors)
		return ctx.Err()
	}}
	if machines.usesVolumes() {
		calls = append(calls, resource.Into(&storage, func(ctx context.Context) (*Storage, error) { return readStorage(ctx, inv.Session) }))
	}
	if endpoint.asksOctavia() {
		calls = append(calls, func(ctx context.Context) error {
			octavia = readOctavia(ctx, inv, endpoint.endpointIsUndecided())
			return ctx.Err()
		})
	}
	if err := resource.Concurrently(ctx, calls...); err != nil {
		return Chosen{}, err
	}
	machines.volumes(storage)
	machines.dataVolumes(storage)
	machines.spread(canSpread)
	machines.serverTypes(types)
	endpoint.provider(octavia)
	err = endpoint.endpoint(octavia)
	return d.Chosen, err
}

func (c *draft) report(field string, err error) {
	if problem := c.file.Problem(field, err.Error(), failure.Describe(err).Fix); !slices.Contains(c.Findings, problem) {
		c.Findings = append(c.Findings, problem)
	}
}

func (c *draft) warn(field string, err error) {
	if warning := c.file.Problem(field, err.Error(), failure.Describe(err).Fix).String(); !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
}
