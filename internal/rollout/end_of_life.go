package rollout

import (
	"fmt"
	"time"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// EndOfLife returns a notice that a cluster's Kubernetes gets no more fixes, and the release to move to. Both are empty while it is supported.
func EndOfLife(cluster *spec.Cluster, now time.Time) (notice, successor string) {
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

// UpgradeAdvice says how to move to the successor that EndOfLife returned.
func UpgradeAdvice(successor string) string {
	if successor == "" {
		return "Every release that this kcl knows is end-of-life, so get a newer kcl, and then see `kcl versions`."
	}
	return "Run `kcl upgrade --version " + successor + "`; `kcl versions` lists the choices."
}

// EndOfLifeReminders returns the warnings for the plans and the status of an existing cluster.
func EndOfLifeReminders(cluster *spec.Cluster, now time.Time) []string {
	notice, successor := EndOfLife(cluster, now)
	if notice == "" {
		return nil
	}
	return []string{notice + ". " + UpgradeAdvice(successor)}
}

// EndOfLifeWarnings returns the warnings for the plan of a create.
func EndOfLifeWarnings(cluster *spec.Cluster, now time.Time) []string {
	notice, successor := EndOfLife(cluster, now)
	if successor == "" {
		return EndOfLifeReminders(cluster, now)
	}
	return []string{fmt.Sprintf("%[1]s. For a new cluster, write `version: %[2]s`. For an existing cluster, run `kcl upgrade --version %[2]s`.", notice, successor)}
}
