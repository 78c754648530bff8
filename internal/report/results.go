package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/node"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/status"
)

// List writes a table of clusters.
func List(w io.Writer, clusters []status.Summary) {
	rows := [][]string{{"NAME", "ID", "CLOUD", "REGION", "VERSION", "NODES", "STATE", "CREATED", "ENGINE"}}
	for _, c := range clusters {
		state := "unfinished"
		if c.Gone {
			state = "gone"
		} else if c.CreateFinished {
			state = "created"
		}
		rows = append(rows, []string{c.Name, c.ID, c.Cloud, c.Region, c.Version, strconv.Itoa(c.Nodes), state, c.Created.Local().Format(time.DateOnly), c.Engine})
	}
	table(w, "", rows)
}

// Status writes a cluster and its nodes.
func Status(w io.Writer, s status.Status) {
	head := [][]string{{"Cluster", fmt.Sprintf("%s (ID %s)", s.Name, s.ID)}, {"State", healthState(s)}}
	if s.Running != nil {
		head = append(head, []string{"Operation", s.Running.String()})
	}
	table(w, "", slices.Concat(head, [][]string{
		{"Cloud", fmt.Sprintf("%s, project %s, region %s", s.Cloud, s.Project, s.Region)},
		{"API", cmp.Or(s.API, "-")},
		{"Credential", s.Credential},
	}, snapshotRows(s.Snapshot), agentRows(s)))
	causes(w, s.Conditions)
	fmt.Fprintln(w)
	rows := [][]string{{"NODE", "POOL", "ADDRESS", "SERVER", strings.ToUpper(s.EngineName()), "VERSION"}}
	for _, n := range s.Nodes {
		address := "-"
		if n.Address.IsValid() {
			address = n.Address.String()
		}
		if n.FloatingIP.IsValid() {
			address += ", " + n.FloatingIP.String()
		}
		rows = append(rows, []string{n.Name, n.Pool, address, n.Server, n.Node, cmp.Or(n.Version, "-")})
	}
	table(w, "", rows)
	agentEvents(w, s.Agent)
	certificates(w, s.Certificates)
	for _, reminder := range s.Reminders {
		Line(w, "%s", reminder)
	}
	for _, drift := range s.Drift {
		Line(w, "Drift: %s. See `kcl doctor`.", drift)
	}
	Warnings(w, otherProblems(s))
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
