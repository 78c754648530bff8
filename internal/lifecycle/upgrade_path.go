package lifecycle

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// An upgrade across several minor releases is a series of ordinary upgrades in one plan. The state names only the version that
// is under way, and the cluster is verified at each, so the same command finds the rest of the path after any interruption.

// proofOutdated is in the state's Verified from the first update of a node until the cluster has been verified again.
const proofOutdated = "outdated"

// upgradePath lists the versions that a cluster takes in turn, with the target last.
// If the cluster has not fully reached its present version, it does that first.
func upgradePath(record state.Cluster, target string) (path []string) {
	from, to := releases.MinorOf(record.Spec.Version), releases.MinorOf(target)
	if to > from && (unfinishedWork(record) != "" || record.Verified == proofOutdated) {
		path = append(path, record.Spec.Version)
	}
	for minor := from + 1; minor < to; minor++ {
		path = append(path, releases.NewestPatch(minor))
	}
	return append(path, target)
}

// withVersion returns a file for another version, whose components move on to the site's defaults unless the file pins them.
func withVersion(from *clusterfile.Resolved, version string, site []clusterfile.Document, folder string) (*clusterfile.Resolved, error) {
	if version == from.Version {
		return from, nil
	}
	today, err := clusterfile.DefaultsWith(site, version)
	if err != nil {
		return nil, err
	}
	defaults := clusterfile.UpgradedDefaults(from.Defaults, version, today)
	return clusterfile.Revise(from.Cluster, defaults, folder, func(file *spec.Cluster) {
		file.Version = version
		clusterfile.FollowDefaults(file, from.Defaults, defaults)
	})
}

// filesAlong returns the cluster's file at each version of a path. It refuses the path if any part of it cannot work.
func filesAlong(from *clusterfile.Resolved, path []string, site []clusterfile.Document, folder string) (files []*clusterfile.Resolved, err error) {
	// A mistake in the target is reported as that, and not as one of a version on the way.
	if _, err := withVersion(from, path[len(path)-1], site, folder); err != nil {
		return nil, err
	}
	for i, version := range path {
		file, err := withVersion(from, version, site, folder)
		if err != nil {
			return nil, err
		}
		// The first file is compared with what the nodes run, when the operation takes it.
		if problems := file.Skew(from.Software()); i > 0 && len(problems) > 0 {
			return nil, failure.New(failure.Refused, "%w", problems)
		}
		files, from = append(files, file), file
	}
	return files, nil
}

// routesAlong returns the moves to each file in turn.
func routesAlong(roster *state.Roster, w wishes, files []*clusterfile.Resolved) (routes []*route) {
	for _, file := range files {
		w.file = file.Cluster
		r := findRoute(roster, w)
		routes, roster = append(routes, r), r.roster
	}
	return routes
}

// finalFile is the cluster's file at the end of the operation. It must have taken its file.
func (c *change) finalFile() *clusterfile.Resolved {
	if len(c.later) > 0 {
		return c.later[len(c.later)-1]
	}
	return c.checked.file
}

// routes returns the moves to the operation's file, and then to each later one.
func (c *change) routes() []*route {
	return routesAlong(c.store.Cluster().Nodes(), c.wishes(nil), append([]*clusterfile.Resolved{c.checked.file}, c.later...))
}

// continueUpgrade adds the later versions to a plan that has the first.
func (c *change) continueUpgrade(ctx context.Context) error {
	if len(c.later) == 0 {
		return nil
	}
	routes, path := c.routes(), []string{c.saved.Spec.Version, c.checked.file.Version}
	for i, file := range c.later {
		before, differ := routes[i], c.textDiffer(c.saved)
		for _, difference := range clusterfile.Diff(before.file, file.Cluster) {
			c.tell(changeOf(difference, differ))
		}
		c.tell(routes[i+1].changes(before.roster, nil)...)
		c.phase, path = engine.Phase("to "+releases.Name(releases.MinorOf(file.Version))), append(path, file.Version)
		c.stage("version/"+file.Version, "Kubernetes "+file.Version, func(context.Context) (*engine.Graph, error) { return c.upgradeTo(file), nil })
	}
	c.fact("Upgrade path", strings.Join(slices.Compact(path), " → "))
	// The plan has asked already about the nodes that the first version drains.
	others := slices.DeleteFunc(routes[1].drained(), func(name string) bool { return slices.Contains(routes[0].drained(), name) })
	return c.previewDrains(ctx, others, len(routes[1].seen) == 1)
}

// upgradeTo builds the upgrade to a later version, once the cluster has been verified with the one before.
func (c *change) upgradeTo(file *clusterfile.Resolved) *engine.Graph {
	// What was down when the plan was made has come back, and a rollback must now return to this version.
	c.ailing, c.saved = nil, c.store.Cluster()
	r, s := routesAlong(c.saved.Nodes(), c.wishes(nil), []*clusterfile.Resolved{file})[0], newSequence()
	c.snapshot(s, c.Plan.Operation)
	s.step("save", "Save the new versions", engine.Do("save the versions that go with Kubernetes "+file.Version, func(context.Context) error {
		return c.store.Update(func(record *state.Cluster) {
			record.Spec, record.Defaults = record.Spec.WithSoftwareOf(file.Cluster), file.Defaults
			record.Roster = record.Nodes().Clone()
			record.Roster.KeepSoftware(file.Software())
			record.Roster.Command = c.command
		})
	}))
	c.follow(s, r)
	c.settleIn(s)
	s.step("roster", "The list of nodes", func(context.Context) (engine.Verdict, error) { return engine.Done(""), c.store.Update(tidyRecord) })
	return s.steps
}
