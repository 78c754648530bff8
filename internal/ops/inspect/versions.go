package inspect

import (
	"slices"
	"time"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/status"
)

// Versions lists the releases of Kubernetes that kcl knows, and what a cluster can move to.
type Versions struct {
	Default  string         `json:"default"`
	Releases []KnownRelease `json:"releases"`
	// Cluster is nil if none is selected.
	Cluster *ClusterVersions `json:"cluster,omitempty"`
}

// KnownRelease is one minor release of Kubernetes.
type KnownRelease struct {
	Release     string `json:"release"`
	NewestPatch string `json:"newestPatch"`
	// EndOfLife is a date, such as 2027-10-28.
	EndOfLife string `json:"endOfLife"`
	// Supported is true until that date has passed.
	Supported bool `json:"supported"`
}

// ClusterVersions is what the state says of one cluster's version.
type ClusterVersions struct {
	status.Summary
	// Upgrades is empty for a swarm, and for a cluster that has the newest known version.
	Upgrades []PossibleUpgrade `json:"upgrades"`
	// Unfinished says what an operation has left to do with the nodes.
	Unfinished string `json:"unfinished,omitempty"`
}

// PossibleUpgrade is a version that `kcl upgrade --version` can take a cluster to.
type PossibleUpgrade struct {
	Version string `json:"version"`
	// Through lists the versions that the cluster passes through on the way.
	Through []string `json:"through"`
	// Blocked says what in the cluster's file must change first.
	Blocked string `json:"blocked,omitempty"`
}

// ListVersions makes no request. It fails only if the user names a cluster that cannot be found.
func ListVersions(env session.Env) (Versions, error) {
	list := Versions{Default: releases.Default().Patch}
	for _, r := range releases.All() {
		list.Releases = append(list.Releases, KnownRelease{
			Release: r.Name(), NewestPatch: r.Patch, EndOfLife: r.EndOfLife.Format(time.DateOnly), Supported: !r.Ended(env.Time()),
		})
	}
	named := slices.ContainsFunc(env.Selectors, func(s session.Selector) bool { return s.Value != "" })
	switch selected, err := env.Resolve(); {
	case err != nil && named:
		return list, err
	case err != nil:
		env.Notef("No cluster is selected. Specify a cluster to see the versions that it can be upgraded to; `kcl list` shows the clusters.")
	case selected.Store != nil:
		env.LogSelected(selected.Store.Cluster().Name, selected.Store.Cluster().ID)
		list.Cluster = versionsOf(env, selected.Store.Cluster())
	case named:
		return list, env.NoState(selected)
	}
	return list, nil
}

func versionsOf(env session.Env, record state.Cluster) *ClusterVersions {
	versions := &ClusterVersions{Summary: status.Summarize(record), Upgrades: []PossibleUpgrade{}, Unfinished: rollout.UnfinishedWork(record)}
	if record.Spec.Swarm() {
		return versions
	}
	var site []clusterfile.Document
	// Without a clouds.yaml, the built-in defaults apply.
	if _, entry, err := env.At(record.Cloud).Entry("", nil); err == nil {
		site = entry.SiteDefaults
	}
	current := &clusterfile.Resolved{Cluster: record.Spec, Defaults: record.Defaults}
	for _, r := range releases.All() {
		target := clusterfile.UpgradeTarget(r.Name(), current.Version)
		if r.Minor() < releases.MinorOf(current.Version) || target == current.Version {
			continue
		}
		path := rollout.UpgradePath(record, target)
		upgrade := PossibleUpgrade{Version: target, Through: path[:len(path)-1]}
		if files, err := rollout.FilesAlong(current, path, site, rollout.SpecDir(record)); err != nil {
			upgrade.Blocked = err.Error()
		} else if problems := rollout.SkewProblems(record.Nodes(), files[0]); len(problems) > 0 {
			upgrade.Blocked = problems.Error()
		}
		versions.Upgrades = append(versions.Upgrades, upgrade)
	}
	return versions
}
