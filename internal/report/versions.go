package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"example.com/kcl/internal/ops/inspect"
	"example.com/kcl/internal/spec"
)

// Versions writes the known releases, and then what the selected cluster can be upgraded to.
func Versions(w io.Writer, v inspect.Versions) {
	rows := [][]string{{"RELEASE", "NEWEST PATCH", "END OF LIFE", "STATUS"}}
	for _, r := range v.Releases {
		status := "end-of-life"
		if r.Supported {
			status = "supported"
		}
		if r.NewestPatch == v.Default {
			status += ", default"
		}
		rows = append(rows, []string{r.Release, r.NewestPatch, r.EndOfLife, status})
	}
	table(w, "", rows)
	if v.Cluster != nil {
		fmt.Fprintln(w)
		possibleUpgrades(w, *v.Cluster)
	}
}

func possibleUpgrades(w io.Writer, c inspect.ClusterVersions) {
	if c.Unfinished != "" {
		Line(w, "In cluster %s, %s.", c.Name, c.Unfinished)
	}
	switch {
	case c.Engine == spec.EngineSwarm:
		Line(w, "Cluster %s runs Docker Swarm %s. To change that, set components.docker.version in its file, and run `kcl apply`.", c.Name, c.Version)
		return
	case len(c.Upgrades) == 0:
		Line(w, "Cluster %s has Kubernetes %s, and this kcl knows no newer version.", c.Name, c.Version)
		return
	}
	Line(w, "Cluster %s has Kubernetes %s. `kcl upgrade --version` can move it to:", c.Name, c.Version)
	rows := [][]string{{"VERSION", "THROUGH"}}
	var blocked []string
	for _, upgrade := range c.Upgrades {
		rows = append(rows, []string{upgrade.Version, cmp.Or(strings.Join(upgrade.Through, ", "), "-")})
		if upgrade.Blocked != "" {
			blocked = append(blocked, "The upgrade to "+upgrade.Version+" needs a change first: "+strings.Join(strings.Fields(upgrade.Blocked), " "))
		}
	}
	table(w, "  ", rows)
	Warnings(w, blocked)
}
