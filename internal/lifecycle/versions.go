package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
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
	Summary
	// Upgrades is empty for a swarm, and for a cluster that has the newest known version.
	Upgrades []PossibleUpgrade `json:"upgrades"`
	// Unfinished says what an operation has left to do with the nodes.
	Unfinished string `json:"unfinished,omitempty"`
}

// PossibleUpgrade is a version that `kcl upgrade --version` can take a cluster to.
type PossibleUpgrade struct {
	Version string `json:"version"`
	// Through lists the versions that the cluster takes on the way.
	Through []string `json:"through"`
	// Blocked says what in the cluster's file must change first.
	Blocked string `json:"blocked,omitempty"`
}

// ListVersions makes no request. It is an error only if the user names a cluster that cannot be found.
func ListVersions(env Env) (Versions, error) {
	list := Versions{Default: releases.Default().Patch}
	for _, r := range releases.All() {
		list.Releases = append(list.Releases, KnownRelease{
			Release: r.Name(), NewestPatch: r.Patch, EndOfLife: r.EndOfLife.Format(time.DateOnly), Supported: !r.Ended(env.now()),
		})
	}
	named := slices.ContainsFunc(env.Selectors, func(s Selector) bool { return s.Value != "" })
	switch selected, err := env.resolve(); {
	case err != nil && named:
		return list, err
	case err != nil:
		env.note("No cluster is selected. Name one to see what it can be upgraded to; `kcl list` shows them.")
	case selected.store != nil:
		env.logSelected(selected.store.Cluster().Name, selected.store.Cluster().ID)
		list.Cluster = env.versionsOf(selected.store.Cluster())
	case named:
		return list, env.noState(selected)
	}
	return list, nil
}

func (e Env) versionsOf(record state.Cluster) *ClusterVersions {
	versions := &ClusterVersions{Summary: summarize(record), Upgrades: []PossibleUpgrade{}, Unfinished: unfinishedWork(record)}
	if record.Spec.Swarm() {
		return versions
	}
	var site []clusterfile.Document
	// Without a clouds.yaml, the answer is that for the built-in defaults.
	if _, entry, err := e.at(record.Cloud).entry("", nil); err == nil {
		site = entry.SiteDefaults
	}
	present := &clusterfile.Resolved{Cluster: record.Spec, Defaults: record.Defaults}
	for _, r := range releases.All() {
		target := clusterfile.UpgradeTarget(r.Name(), present.Version)
		if r.Minor() < releases.MinorOf(present.Version) || target == present.Version {
			continue
		}
		path := upgradePath(record, target)
		upgrade := PossibleUpgrade{Version: target, Through: path[:len(path)-1]}
		if files, err := filesAlong(present, path, site, folderOfRecord(record)); err != nil {
			upgrade.Blocked = err.Error()
		} else if problems := skewProblems(record.Nodes(), files[0]); len(problems) > 0 {
			upgrade.Blocked = problems.Error()
		}
		versions.Upgrades = append(versions.Upgrades, upgrade)
	}
	return versions
}

// endOfLife says that a cluster's Kubernetes gets no more fixes, and which release to move to. Both are empty while it is supported.
func endOfLife(cluster *spec.Cluster, now time.Time) (notice, successor string) {
	release, known := releases.Lookup(cluster.Version)
	if !known || cluster.Swarm() || !release.Ended(now) {
		return "", ""
	}
	notice = fmt.Sprintf("Kubernetes %s has been end-of-life since %s, and gets no more security fixes", release.Name(), release.EndOfLife.Format(time.DateOnly))
	if newest := releases.Default(); !newest.Ended(now) {
		successor = newest.Name()
	}
	return notice, successor
}

// allEnded is the advice of a kcl that is so old that it knows no supported release.
const allEnded = "Every release that this kcl knows is end-of-life, so get a newer kcl, and then see `kcl versions`."

func upgradeAdvice(successor string) string {
	if successor == "" {
		return allEnded
	}
	return "Run `kcl upgrade --version " + successor + "`; `kcl versions` lists the choices."
}

// endOfLifeReminders is for the plans and the status of a cluster that exists.
func endOfLifeReminders(cluster *spec.Cluster, now time.Time) []string {
	notice, successor := endOfLife(cluster, now)
	if notice == "" {
		return nil
	}
	return []string{notice + ". " + upgradeAdvice(successor)}
}

// endOfLifeWarnings is for the plan of a create.
func endOfLifeWarnings(cluster *spec.Cluster, now time.Time) []string {
	notice, successor := endOfLife(cluster, now)
	if successor == "" {
		return endOfLifeReminders(cluster, now)
	}
	return []string{fmt.Sprintf("%[1]s. For a new cluster, write `version: %[2]s`. For one that exists, run `kcl upgrade --version %[2]s`.", notice, successor)}
}

// endOfLifeAdvice is for the doctor. It is no finding, since the cluster works as before.
func endOfLifeAdvice(cluster *spec.Cluster, now time.Time) []doctor.Advice {
	notice, successor := endOfLife(cluster, now)
	if notice == "" {
		return nil
	}
	return []doctor.Advice{{Subject: "version", Detail: notice, Fix: upgradeAdvice(successor)}}
}
