package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/history"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

const day = 24 * time.Hour

// podsPanel lists at most that many pods.
func (f frame) podsPanel(most int) panel {
	unhealthy := f.trouble.value.Unhealthy
	table := look.Table{Columns: []look.Column{
		{Title: "POD"}, {Title: "STATUS"}, {Title: "RESTARTS", Right: true, Drop: 2}, {Title: "AGE", Right: true, Drop: 4}, {Title: "NODE", Drop: 3},
		{Title: "REASON", Prose: true},
	}}
	for _, pod := range unhealthy[:min(len(unhealthy), most)] {
		table.Rows = append(table.Rows, []look.Cell{
			plain(pod.Name), bad(pod.Status), plain(strconv.Itoa(pod.Restarts)), faint(f.age(pod.Created)),
			faint(cmp.Or(strings.TrimPrefix(pod.Node, f.overview.value.Name+"-"), "-")), plain(pod.Message),
		})
	}
	p := f.tablePanel("Unhealthy pods", table, fmt.Sprintf("All %d pods are ready.", f.trouble.value.Pods))
	p.note = f.Faint.Render(fmt.Sprintf("%d of %d", len(unhealthy), f.trouble.value.Pods))
	return ifRead(f, f.trouble, p)
}

func (f frame) eventsPanel() panel {
	table := look.Table{Columns: []look.Column{
		{Title: "AGE", Right: true}, {Title: "OBJECT"}, {Title: "REASON", Drop: 1}, {Title: "COUNT", Right: true, Drop: 2}, {Title: "MESSAGE", Prose: true},
	}}
	for _, e := range f.trouble.value.Warnings {
		table.Rows = append(table.Rows, []look.Cell{faint(f.age(e.Last)), plain(e.Object), warn(e.Reason), faint(strconv.Itoa(e.Count)), plain(e.Message)})
	}
	if f.trouble.err != nil {
		return f.tablePanel("Warning events", look.Table{}, "Events cannot be listed without the Kubernetes API.")
	}
	return ifRead(f, f.trouble, f.tablePanel("Warning events", table, "There are no recent warnings."))
}

func (f frame) membersPanel() panel {
	table := look.Table{Columns: []look.Column{
		{Title: "MEMBER"}, {Title: "VERSION", Drop: 3}, {Title: "SIZE", Right: true}, {Title: "OF QUOTA", Right: true, Drop: 1},
		{Title: "LATENCY", Right: true}, {Drop: 2}, {Title: "STATUS", Prose: true},
	}}
	for _, m := range f.overview.value.Members {
		row := []look.Cell{plain(m.Name), faint(m.Version), faint("-"), faint("-"), faint("-"), latencyGraph(f.latencies[m.Name]), good("✓ follower")}
		if m.Bytes > 0 {
			row[2], row[4] = plain(diskimage.FormatSize(m.Bytes)), plain(fmt.Sprintf("%d ms", m.Latency.Milliseconds()))
		}
		if m.Quota > 0 {
			row[3] = percent(float64(m.Bytes) / float64(m.Quota))
		}
		if m.Error != "" {
			row[6] = bad("✗ " + m.Error)
		} else if m.Leader {
			row[6] = good("✓ leader")
		}
		table.Rows = append(table.Rows, row)
	}
	p := f.tablePanel("Members", table, "The cluster runs no etcd member.")
	p.note = f.Faint.Render("latency is measured from this machine")
	return ifRead(f, f.overview, p)
}

// latencyGraph is scaled to the slowest answer, but to no less than 50 ms, so that noise stays flat.
func latencyGraph(seconds []float64) look.Cell {
	const width = 16
	shares, top := slices.Clone(seconds[max(len(seconds)-width, 0):]), 0.05
	for _, s := range shares {
		if s > top {
			top = s
		}
	}
	for i := range shares {
		shares[i] /= top
	}
	return look.Cell{Text: look.Graph(shares, width, 1)[0], Tone: look.Accent}
}

func (f frame) snapshotsPanel() panel {
	table := look.Table{Columns: []look.Column{{Title: "SNAPSHOT"}, {Title: "AGE", Right: true}, {Title: "SIZE", Right: true, Drop: 2}, {Title: "OFF THE CONTROL PLANE", Drop: 1}}}
	for _, s := range f.snapshots.value.Snapshots {
		survives := faint("no")
		if s.Survives {
			survives = good("yes")
		} else if s.Copied {
			survives = good("in object storage")
		}
		table.Rows = append(table.Rows, []look.Cell{plain(s.Name), plain(f.age(s.Taken)), plain(diskimage.FormatSize(s.Bytes)), survives})
	}
	problems := f.snapshots.value.Problems
	p := f.tablePanel("Snapshots", table, cmp.Or(strings.Join(problems, "; "), "There is no snapshot yet. `kcl backup` takes one now."))
	if len(problems) > 0 {
		p.note = f.Warn.Render("! incomplete: see `kcl snapshots`")
	}
	return ifRead(f, f.snapshots, p)
}

// quotaPanel lists the fullest quota first, and leaves out those that the cloud does not report.
func (f frame) quotaPanel() panel {
	share := func(q resource.Quota) float64 {
		if q.Limit <= 0 {
			return 0
		}
		return float64(q.Used) / float64(q.Limit)
	}
	quotas := slices.DeleteFunc(slices.Clone(f.cloud.value.Quotas), func(q resource.Quota) bool { return !q.Known || q.Name == resource.QuotaMembers })
	slices.SortStableFunc(quotas, func(a, b resource.Quota) int { return cmp.Compare(share(b), share(a)) })
	table := look.Table{Columns: []look.Column{{Title: "QUOTA"}, {Title: "USED", Right: true}, {Title: "LIMIT", Right: true}, {Right: true}, {Drop: 1}}}
	for _, q := range quotas {
		row := []look.Cell{plain(report.QuotaName(q)), plain(strconv.Itoa(q.Used)), faint("none"), {}, {}}
		if q.Limit >= 0 {
			row[2], row[3] = plain(strconv.Itoa(q.Limit)), percent(share(q))
			row[4] = look.Cell{Text: report.Bar(12, int64(q.Limit), report.Segment{Cell: "┄"}, report.Segment{Amount: int64(q.Used), Cell: "━", RoundUp: true}), Tone: cmp.Or(row[3].Tone, look.Accent)}
		}
		table.Rows = append(table.Rows, row)
	}
	p := ifRead(f, f.cloud, f.tablePanel("The project's quota", table, "The cloud reports no quota."))
	p.width = 56
	return p
}

func (f frame) resourcesPanel() panel {
	table := look.Table{Columns: []look.Column{{Title: "KIND"}, {Title: "NAME"}, {Title: "ID", Drop: 1}}}
	for _, r := range f.cloud.value.Resources {
		table.Rows = append(table.Rows, []look.Cell{faint(r.Kind), plain(r.Name), faint(r.ID)})
	}
	return ifRead(f, f.cloud, f.tablePanel("The cluster's resources", table, "The cloud has no resources of the cluster."))
}

func (f frame) certificatesPanel() panel {
	table := look.Table{Columns: []look.Column{{Title: "CERTIFICATE"}, {Title: "NODE"}, {Title: "EXPIRES", Drop: 1}, {Title: "LEFT", Right: true}, {Title: "NOTE", Prose: true}}}
	for _, c := range f.certificates.value {
		left, note := good(fmt.Sprintf("%d days", c.Expires.Sub(f.now)/day)), plain("")
		switch {
		case c.Expires.Before(f.now):
			left, note = bad("✗ expired"), plain(c.RenewalAdvice())
		case c.NeedsRenewal(f.now):
			left, note = warn("! "+left.Text), plain(c.RenewalAdvice())
		case c.FromState:
			note = faint("as saved; not read there")
		case c.Name == kubeadm.KubeletCertificate:
			note = faint("renews itself")
		}
		table.Rows = append(table.Rows, []look.Cell{plain(c.Name), faint(cmp.Or(c.Node, "-")), plain(c.Expires.In(f.now.Location()).Format(time.DateOnly)), left, note})
	}
	return ifRead(f, f.certificates, f.tablePanel("Certificates, by expiry", table, "The cluster has no certificate yet."))
}

func (f frame) historyPanel() panel {
	table := look.Table{Columns: []look.Column{
		{Title: "STARTED"}, {Title: "WHO"}, {Title: "OPERATION"}, {Title: "RESULT"}, {Title: "TOOK", Right: true, Drop: 2}, {Title: "CHANGES", Prose: true, Drop: 1},
	}}
	for _, e := range f.history.value {
		result, took := bad("✗ "+e.Outcome), report.Duration(e.Ended.Sub(e.Started))
		switch e.Outcome {
		case history.Done:
			result = good("✓ done")
		case "":
			result, took = warn("! not ended"), "-"
		}
		table.Rows = append(table.Rows, []look.Cell{
			faint(e.Started.In(f.now.Location()).Format("2006-01-02 15:04")), plain(e.Who), plain(e.Operation), result, faint(took), faint(e.Subjects),
		})
	}
	return ifRead(f, f.history, f.tablePanel("Operations", table, "No operation has been recorded yet."))
}
