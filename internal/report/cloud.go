package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"example.com/kcl/internal/ops/inspect"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// Cloud writes who the user is, what the cloud offers, and the quota that is left.
func Cloud(w io.Writer, r inspect.CloudReport) {
	volumes, yes := "none, so flavors need a disk", map[bool]string{true: "yes", false: "no"}
	if r.Storage != nil {
		volumes = fmt.Sprintf("types %s; zones %s", summarize(names(r.Storage.Types)), summarize(r.Storage.Zones))
	}
	table(w, "", [][]string{
		{"Cloud", fmt.Sprintf("%s, at %s, region %s", r.Cloud, r.AuthURL, r.Region)},
		{"User", fmt.Sprintf("%s, by %s", r.User.Name, summarize(r.Methods))},
		{"Project", fmt.Sprintf("%s (ID %s), as %s", r.Project.Name, r.Project.ID, summarize(r.Roles))},
		{"Clusters", summarize(r.Clusters)},
		{"Cluster credential", cmp.Or(r.Credential, "none is possible")},
		{"Images", fmt.Sprintf("%d of %d fit: %s", len(r.Images), r.ImageCount, summarize(r.Images))},
		{"Flavors", fmt.Sprintf("%d of %d fit a control plane: %s", len(r.Flavors), r.FlavorCount, summarize(r.Flavors))},
		{"Zones", summarize(r.Zones)},
		{"Anti-affinity", yes[r.SoftAntiAffinity]},
		{"Floating IPs from", summarize(names(r.External))},
		{"Networks to join", summarize(names(r.Joinable))},
		{"Security groups", yes[r.SecurityGroups]},
		{"Volumes", volumes},
		{"Load balancers", summarize(r.BalancerProviders)},
	})
	fmt.Fprintln(w)
	rows := [][]string{{"QUOTA", "USED", "LIMIT", "LEFT"}}
	for _, q := range r.Quotas {
		rows = append(rows, quotaRow(q))
	}
	table(w, "", rows)
	Warnings(w, r.Problems)
}

// QuotaName names a quota in a table of figures.
func QuotaName(q resource.Quota) string {
	return cmp.Or(map[string]string{resource.QuotaRAM: "RAM in MB", resource.QuotaMembers: "members of a group"}[q.Name], q.Name)
}

func quotaRow(q resource.Quota) []string {
	name := QuotaName(q)
	switch {
	case !q.Known:
		return []string{name, "?", "?", "?"}
	case q.Limit < 0:
		return []string{name, strconv.Itoa(q.Used), "none", "any"}
	}
	return []string{name, strconv.Itoa(q.Used), strconv.Itoa(q.Limit), strconv.Itoa(q.Left())}
}

func names(items []state.Named) (all []string) {
	for _, item := range items {
		all = append(all, cmp.Or(item.Name, item.ID))
	}
	return all
}

// summarize names the first few items, and counts the rest.
func summarize(all []string) string {
	const shown = 5
	if len(all) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:shown], ", "), len(all)-shown)
	}
	return cmp.Or(strings.Join(all, ", "), "none")
}
