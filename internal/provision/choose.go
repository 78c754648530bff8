package provision

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Chosen is how a cluster file is met on this cloud.
type Chosen struct {
	state.Choices
	// Findings keep the cluster from being made, and Warnings do not.
	Findings clusterfile.Problems
	Warnings []string
	// Quotas are the project's, without what the cluster needs of them.
	Quotas []Quota
	// NoBalancer says why the project can have no load balancer, if it cannot.
	NoBalancer string
	// Zones are Nova's, or nil if it keeps them to itself.
	Zones []string
}

type chooser struct {
	Chosen
	stock     stock
	projectID string
	file      *clusterfile.Resolved
	before    state.Choices
	// made is what the cluster has already. It binds the choices that it was made by.
	made Resources
}

// Choose finds what the file names, and settles what it leaves open. Its error
// is for a cloud that could not be asked.
func (p *Project) Choose(ctx context.Context, file *clusterfile.Resolved, before state.Choices, made Resources) (Chosen, error) {
	var wanted []string
	for _, pool := range file.Pools() {
		wanted = append(wanted, pool.Image)
	}
	s, err := p.readStock(ctx, wanted...)
	if err != nil {
		return Chosen{}, err
	}
	c := &chooser{stock: s, projectID: p.session.Project.ID, file: file, before: before, made: made}
	c.choose()
	var (
		storage   *Storage
		canSpread bool
		types     map[string]string
		octavia   balancing
	)
	calls := []func(context.Context) error{into(&canSpread, p.canSpread), func(ctx context.Context) error {
		c.Quotas = p.Quotas(ctx, c.bootsFromVolumes())
		return ctx.Err()
	}, func(ctx context.Context) error {
		types = p.flavorTypes(ctx, c.Flavors)
		return ctx.Err()
	}}
	if c.bootsFromVolumes() {
		calls = append(calls, into(&storage, p.readStorage))
	}
	if c.asksOctavia() {
		calls = append(calls, func(ctx context.Context) error {
			octavia = p.readBalancing(ctx, c.endpointIsOpen())
			return ctx.Err()
		})
	}
	if err := together(ctx, calls...); err != nil {
		return Chosen{}, err
	}
	if c.bootsFromVolumes() {
		c.volumes(storage)
	}
	c.spread(canSpread)
	c.serverTypes(types)
	c.provider(octavia)
	err = c.endpoint(octavia)
	return c.Chosen, err
}

// choose makes no request.
func (c *chooser) choose() {
	c.Choices, c.Zones = c.before, c.stock.zones
	c.Images, c.Flavors, c.Pools = map[string]state.Image{}, map[string]state.Flavor{}, map[string]state.Pool{}
	c.network()
	for _, pool := range c.file.Pools() {
		if pool.Count > 0 {
			c.machine(pool)
		}
	}
	c.spreadOverZones()
	c.pins()
	c.packageMirror()
}

func (c *chooser) report(field string, err error) {
	if problem := c.file.Problem(field, err.Error(), failure.Describe(err).Fix); !slices.Contains(c.Findings, problem) {
		c.Findings = append(c.Findings, problem)
	}
}

func (c *chooser) warn(field string, err error) {
	if warning := c.file.Problem(field, err.Error(), failure.Describe(err).Fix).String(); !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
}

// pick returns the one item that has this ID or, failing that, this name.
func pick[T any](kind, wanted string, items []T, named func(T) state.Named) (item T, err error) {
	var names, ids []string
	for _, candidate := range items {
		n := named(candidate)
		if n.ID == wanted {
			return candidate, nil
		}
		if names = append(names, n.Name); n.Name == wanted {
			item, ids = candidate, append(ids, n.ID)
		}
	}
	switch {
	case len(items) == 0:
		return item, refuse("Ask the cloud's operator.", "the cloud offers this project no %s at all", kind)
	case len(ids) == 0:
		return item, refuse(spec.Suggest(wanted, names), "the cloud has no %s %q", kind, wanted)
	case len(ids) > 1:
		return item, refuse("Use one's ID: "+strings.Join(ids, ", ")+".", "more than one %s is named %q", kind, wanted)
	}
	return item, nil
}
