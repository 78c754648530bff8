package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Upgrades says what is to be newer. An empty field stays as it is.
type Upgrades struct {
	Version, Image, Flavor string
	// Pool limits Image and Flavor to one pool.
	Pool string
}

// Upgrade plans another version of Kubernetes, in place, and new servers for another image or flavor.
func Upgrade(ctx context.Context, env Env, target Target, to Upgrades, pace Pace) (*Operation, error) {
	return beginChange(ctx, env, "upgrade", target, func(c *change) error {
		c.pace = pace
		file, err := c.upgraded(ctx, to)
		if err != nil {
			return err
		}
		if err := c.forget(to); err != nil {
			return err
		}
		if err := c.take(ctx, &checked{file: file, changing: true}); err != nil {
			return err
		}
		if _, err := c.examine(ctx, false); err != nil {
			return err
		}
		going := findRoute(c.store.Cluster().Nodes(), c.wishes(nil)).going
		if err := c.refuseAiling(func(m machine) bool { return going[m.Name] }); err != nil {
			return err
		}
		return c.reconcile(ctx)
	})
}

func (c *change) upgraded(ctx context.Context, to Upgrades) (*spec.Resolved, error) {
	record := c.store.Cluster()
	if to.Pool != "" {
		if err := knownPool(record.Spec, to.Pool); err != nil {
			return nil, err
		}
	}
	defaults := record.Defaults
	if to.Version != "" && record.Spec.Swarm() {
		return nil, failure.New(failure.BadInput, "--version is for Kubernetes, and cluster %s runs Docker Swarm", record.Name).
			WithFix("Set components.docker.version in its file, and run `kcl apply`.")
	}
	version := cmp.Or(strings.TrimPrefix(to.Version, "v"), record.Spec.Version)
	if version != record.Spec.Version {
		var err error
		if defaults, err = c.defaultsFor(ctx, version); err != nil {
			return nil, err
		}
	}
	return spec.Revise(record.Spec, defaults, cmp.Or(record.Folder, "."), func(file *spec.Cluster) {
		file.Version = version
		file.Follow(record.Defaults, defaults)
		file.Rebuild(to.Pool, to.Image, to.Flavor)
	})
}

// forget has the names looked up again, since a cloud may give a newer image the name of an older one.
func (c *change) forget(to Upgrades) error {
	return c.store.Update(func(record *state.Cluster) {
		choices := &record.Choices
		choices.Images, choices.Flavors = maps.Clone(choices.Images), maps.Clone(choices.Flavors)
		delete(choices.Images, to.Image)
		delete(choices.Flavors, to.Flavor)
	})
}

// defaultsFor thaws the cluster's defaults as far as they go with a version of Kubernetes.
func (c *change) defaultsFor(ctx context.Context, version string) (*spec.Cluster, error) {
	site, err := c.cluster.cloud(ctx)
	if err != nil {
		return nil, err
	}
	today, err := spec.DefaultsWith(site.session.Entry.SiteDefaults)
	if err != nil {
		return nil, err
	}
	return c.store.Cluster().Defaults.Advanced(version, today), nil
}

// skewProblems holds a file to what can follow the software that the nodes have.
func skewProblems(roster *state.Roster, file *spec.Resolved) (problems spec.Problems) {
	has := []string{roster.Published}
	for _, m := range roster.Members {
		// An update that has not come to its end can be taken back.
		if m.Stage == "" && !slices.Contains(has, m.Software) {
			has = append(has, m.Software)
		}
	}
	for _, key := range has {
		for _, p := range file.Skew(roster.Software[key]) {
			problems = addOnce(problems, p)
		}
	}
	return problems
}

func knownPool(file *spec.Cluster, name string) error {
	var names []string
	for _, pool := range file.Pools() {
		names = append(names, pool.Name)
	}
	if slices.Contains(names, name) {
		return nil
	}
	return failure.New(failure.BadInput, "cluster %s has no pool %q", file.Name, name).WithFix("%s `kcl apply` adds one.", spec.Suggest(name, names))
}
