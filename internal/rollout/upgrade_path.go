package rollout

import (
	"cmp"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// An upgrade across several minor releases is a series of ordinary upgrades in one plan. The state names only the version that
// is under way, and the cluster is verified at each, so the same command finds the rest of the path after any interruption.

// UpgradePath lists the versions that a cluster goes through, with the target last.
// If the cluster has not fully reached its present version, it does that first.
func UpgradePath(record state.Cluster, target string) (path []string) {
	from, to := releases.MinorOf(record.Spec.Version), releases.MinorOf(target)
	if to > from && (UnfinishedWork(record) != "" || record.IsCreated() && record.VerifiedServers == "") {
		path = append(path, record.Spec.Version)
	}
	for minor := from + 1; minor < to; minor++ {
		path = append(path, releases.NewestPatch(minor))
	}
	return append(path, target)
}

// withVersion returns a file for another version, whose components move on to the site's defaults unless the file pins them.
func withVersion(from *clusterfile.Resolved, version string, site []clusterfile.Document, dir string) (*clusterfile.Resolved, error) {
	if version == from.Version {
		return from, nil
	}
	today, err := clusterfile.DefaultsWith(site, version)
	if err != nil {
		return nil, err
	}
	defaults := clusterfile.UpgradedDefaults(from.Defaults, version, today)
	return clusterfile.Revise(from.Cluster, defaults, dir, func(file *spec.Cluster) {
		file.Version = version
		clusterfile.FollowDefaults(file, from.Defaults, defaults)
	})
}

// FilesAlong returns the cluster's file at each version of a path. It refuses the path if any part of it cannot work.
func FilesAlong(from *clusterfile.Resolved, path []string, site []clusterfile.Document, dir string) (files []*clusterfile.Resolved, err error) {
	// A mistake in the target is reported as that, and not as one of a version on the way.
	if _, err := withVersion(from, path[len(path)-1], site, dir); err != nil {
		return nil, err
	}
	for i, version := range path {
		file, err := withVersion(from, version, site, dir)
		if err != nil {
			return nil, err
		}
		// The first file is compared with what the nodes run, when the operation begins.
		if problems := file.Skew(from.Software()); i > 0 && len(problems) > 0 {
			return nil, failure.New(failure.Refused, "%w", problems)
		}
		files, from = append(files, file), file
	}
	return files, nil
}

// PlansAlong returns the rollout to each file, each starting where the one before it ends.
func PlansAlong(nodes *state.Inventory, desired Desired, files []*clusterfile.Resolved) (plans []*Plan) {
	for _, file := range files {
		desired.File = file.Cluster
		p := NewPlan(nodes, desired)
		plans, nodes = append(plans, p), p.Inventory
	}
	return plans
}

// SpecDir returns the directory that the relative paths of a cluster's saved file start from.
func SpecDir(record state.Cluster) string { return cmp.Or(record.SpecDir, ".") }
