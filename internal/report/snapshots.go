package report

import (
	"fmt"
	"io"
	"time"

	"example.com/kcl/internal/snapshots"
)

// Snapshots writes a cluster's snapshots.
func Snapshots(w io.Writer, list snapshots.Listing) {
	rows := [][]string{{"SNAPSHOT", "TAKEN", "SIZE", "SURVIVES THE CONTROL PLANE"}}
	survives := map[bool]string{true: "yes", false: "no"}
	for _, s := range list.Snapshots {
		rows = append(rows, []string{s.Name, s.Taken.Format(time.RFC3339), fmt.Sprintf("%.1f MiB", float64(s.Bytes)/(1<<20)), survives[s.Survives]})
	}
	if len(list.Snapshots) == 0 {
		rows = [][]string{{"No snapshot was found."}}
	}
	table(w, "", rows)
	Warnings(w, list.Problems)
}

func snapshotRows(s *snapshots.Status) [][]string {
	if s == nil {
		return nil
	}
	return [][]string{{"Snapshot", s.Summary}, {"Copies", s.Copies}}
}
