package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/status"
)

// List writes a table of clusters.
func List(w io.Writer, clusters []status.Summary) {
	rows := [][]string{{"NAME", "ID", "CLOUD", "REGION", "VERSION", "NODES", "STATE", "CREATED", "ENGINE"}}
	for _, c := range clusters {
		rows = append(rows, []string{c.Name, c.ID, c.Cloud, c.Region, c.Version, strconv.Itoa(c.Nodes), c.State(), c.Created.Local().Format(time.DateOnly), c.Engine})
	}
	table(w, "", rows)
}

// maxListedNodes is the most nodes that a status lists, unless it is asked for all.
const maxListedNodes = 20

// Status writes a cluster so that it fits on a screen. It summarizes the certificates, and the nodes of a large cluster.
func Status(w io.Writer, s status.Status) {
	statusHead(w, s)
	if len(s.Nodes) <= maxListedNodes {
		nodes(w, s, s.Nodes)
	} else {
		pools(w, s)
	}
	agentEvents(w, s.Agent)
	statusNotes(w, s)
}

// FullStatus is Status with every node and certificate.
func FullStatus(w io.Writer, s status.Status) {
	statusHead(w, s)
	nodes(w, s, s.Nodes)
	agentEvents(w, s.Agent)
	certificates(w, s.Certificates)
	statusNotes(w, s)
}

func statusHead(w io.Writer, s status.Status) {
	head := [][]string{{"Cluster", fmt.Sprintf("%s (ID %s)", s.Name, s.ID)}, {"State", healthState(s)}}
	if s.Running != nil {
		head = append(head, []string{"Operation", s.Running.String()})
	}
	table(w, "", slices.Concat(head, [][]string{
		{"Cloud", fmt.Sprintf("%s, project %s, region %s", s.Cloud, s.Project, s.Region)},
		{"API", cmp.Or(s.API, "-")},
		{"Credential", s.Credential},
	}, certificateRows(s.Certificates), snapshotRows(s.Snapshot), agentRows(s)))
	causes(w, s.Conditions)
}

// certificateRows summarizes the certificates. A reminder names one that needs attention.
func certificateRows(byExpiry []observe.Certificate) [][]string {
	// A kubelet renews its own certificate long before that expires.
	i := slices.IndexFunc(byExpiry, func(c observe.Certificate) bool { return c.Name != kubeadm.KubeletCertificate })
	if i < 0 {
		return nil
	}
	return [][]string{{"Certificates", fmt.Sprintf("%d, of which %s expires first, on %s", len(byExpiry), byExpiry[i].Name, byExpiry[i].Expires.Local().Format(time.DateOnly))}}
}

// pools writes a row for each pool, and then the nodes that need attention.
func pools(w io.Writer, s status.Status) {
	var names []string
	var troubled []status.NodeStatus
	total, ready := map[string]int{}, map[string]int{}
	for _, n := range s.Nodes {
		if total[n.Pool]++; total[n.Pool] == 1 {
			names = append(names, n.Pool)
		}
		if n.Node == "Ready" {
			ready[n.Pool]++
		}
		if n.NeedsAttention() {
			troubled = append(troubled, n)
		}
	}
	rows := [][]string{{"POOL", "NODES", "READY"}}
	for _, name := range names {
		rows = append(rows, []string{name, strconv.Itoa(total[name]), strconv.Itoa(ready[name])})
	}
	fmt.Fprintln(w)
	table(w, "", rows)
	shown := troubled[:min(len(troubled), maxListedNodes/2)]
	if len(shown) > 0 {
		nodes(w, s, shown)
	}
	Line(w, "Nodes that need attention: %d. `kcl status --all` lists every node.", len(troubled))
}

func nodes(w io.Writer, s status.Status, listed []status.NodeStatus) {
	fmt.Fprintln(w)
	rows := [][]string{{"NODE", "POOL", "ADDRESS", "SERVER", strings.ToUpper(s.EngineName()), "VERSION"}}
	for _, n := range listed {
		address := "-"
		if n.Address.IsValid() {
			address = n.Address.String()
		}
		if n.FloatingIP.IsValid() {
			address += ", " + n.FloatingIP.String()
		}
		if n.Cordoned {
			n.Node += ", cordoned"
		}
		rows = append(rows, []string{n.Name, n.Pool, address, n.Server, n.Node, cmp.Or(n.Version, "-")})
	}
	table(w, "", rows)
}

func statusNotes(w io.Writer, s status.Status) {
	for _, reminder := range s.Reminders {
		Line(w, "%s", reminder)
	}
	for _, drift := range s.Drift {
		Line(w, "Drift: %s. See `kcl doctor`.", drift)
	}
	Warnings(w, OtherProblems(s))
}

// certificates writes one row for each name, showing the certificate of that name that expires first.
func certificates(w io.Writer, byExpiry []observe.Certificate) {
	rows, seen := [][]string{{"CERTIFICATE", "EXPIRES", "FIRST ON"}}, map[string]bool{}
	for _, c := range byExpiry {
		if seen[c.Name] {
			continue
		}
		where := cmp.Or(c.Node, "-")
		if seen[c.Name] = true; c.FromState {
			where += " (as saved; not read there)"
		}
		rows = append(rows, []string{c.Name, c.Expires.Local().Format(time.DateOnly), where})
	}
	if len(seen) > 0 {
		fmt.Fprintln(w)
		table(w, "", rows)
	}
}

// LogEntry writes a journal entry much as journalctl does.
func LogEntry(w io.Writer, e node.Entry) error {
	lead := e.Node + " " + e.Source + ": "
	if !e.Time.IsZero() {
		lead = e.Time.Local().Format(time.Stamp) + " " + lead
	}
	for line := range strings.SplitSeq(strings.TrimRight(e.Message, "\n"), "\n") {
		if _, err := fmt.Fprintln(w, Clean(lead+line)); err != nil {
			return err
		}
		lead = "    "
	}
	return nil
}
