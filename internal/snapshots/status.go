package snapshots

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

// Status is the part of `kcl status` that is about snapshots.
type Status struct {
	// Newest is empty if no location that answered has one.
	Newest     string    `json:"newest,omitempty"`
	Taken      time.Time `json:"taken,omitzero"`
	AgeSeconds int64     `json:"ageSeconds,omitempty"`
	// LastCopied is when the newest snapshot that has reached object storage was taken.
	LastCopied time.Time `json:"lastCopied,omitzero"`
	// SurvivorTaken is when the newest snapshot that would survive the loss of the control plane was taken.
	SurvivorTaken time.Time `json:"survivorTaken,omitzero"`
	// AtRisk is set if there is no such snapshot, or if it is older than two intervals of the timer.
	AtRisk bool `json:"atRisk"`
	// Summary describes the newest snapshot in words, and Copies the newest one that would survive.
	Summary string `json:"summary"`
	Copies  string `json:"copies,omitempty"`
}

// ReadStatus returns nil for a cluster that takes no snapshots. It waits no longer than the rest of a status does.
func ReadStatus(ctx context.Context, c *existing.Cluster) *Status {
	record := c.Store.Cluster()
	if record.Spec.Swarm() || !record.IsCreated() || !c.Clients.HasAPI() {
		return nil
	}
	nodes := inventory.Where(c.Clients.Nodes, func(n inventory.Node) bool { return n.IsActiveControlPlane() || n.HoldsSnapshotCopies() })
	// A command that times out ends its connection, so these are not the connections that the health checks use.
	own := c.Env.Clients(c.Store)
	defer own.Close()
	list := ListOn(ctx, own, observe.Timeout, nodes)
	if !slices.ContainsFunc(nodes, func(n inventory.Node) bool { return list.Answered[n.Name] }) {
		return &Status{
			Summary: "not known, because no control-plane node answered",
			Copies:  "not known; if the control plane is lost, `kcl restore --snapshot latest` finds them",
		}
	}
	status := summarize(list.Snapshots, record, c.Env.Time())
	if silent := inventory.Where(nodes, func(n inventory.Node) bool { return n.HoldsSnapshotCopies() && !list.Answered[n.Name] }); len(silent) > 0 {
		status.Copies = "not known for " + inventory.Summarize(silent) + ", which did not answer; elsewhere " + status.Copies
	}
	return &status
}

func summarize(newestFirst []Snapshot, record state.Cluster, now time.Time) (s Status) {
	settings := record.Spec.Backup
	// A status reads only the copies' names, and one that is dated far ahead would hide forever that the copies have stopped.
	newestFirst = slices.DeleteFunc(slices.Clone(newestFirst), func(s Snapshot) bool { return s.Survives && s.Taken.Sub(now) > time.Hour })
	s.describeCopies(newestFirst, record, now)
	if len(newestFirst) == 0 {
		s.Summary = "none yet; see `kcl logs --all -u kcl-snapshot`"
		if settings.Disabled {
			s.Summary = "none, because backup.disabled is set"
		}
		return s
	}
	s.Newest, s.Taken = newestFirst[0].Name, newestFirst[0].Taken
	age := max(now.Sub(s.Taken), 0)
	s.AgeSeconds, s.Summary = int64(age/time.Second), fmt.Sprintf("%s old (%s)", FormatAge(age), s.Newest)
	if !settings.Disabled && age > 2*settings.Interval() {
		s.Summary += ", which is overdue: see `kcl logs --all -u kcl-snapshot`"
	}
	if i := slices.IndexFunc(newestFirst, func(s Snapshot) bool { return s.Copied }); i >= 0 {
		s.LastCopied = newestFirst[i].Taken
		s.Summary += "; the newest copy in object storage is " + FormatAge(now.Sub(s.LastCopied)) + " old"
	} else if settings.Copies() {
		s.Summary += "; none of the nodes' snapshots has reached object storage"
	}
	return s
}

// describeCopies says how much data would be lost with all control-plane disks.
func (s *Status) describeCopies(newestFirst []Snapshot, record state.Cluster, now time.Time) {
	var locations []string
	for _, found := range newestFirst {
		if !found.Survives && !found.Copied || snapshot.IsReplacedData(found.Stored.Name) || found.Taken.Before(s.SurvivorTaken) {
			continue
		}
		location, _, _ := strings.Cut(found.Name, "/")
		if s.SurvivorTaken = found.Taken; found.Copied {
			location = ObjectStorage
		}
		locations = append(locations, location)
	}
	age := now.Sub(s.SurvivorTaken)
	s.Copies = fmt.Sprintf("%s old (%s)", FormatAge(age), strings.Join(slices.Compact(locations), ", "))
	switch {
	case len(locations) == 0:
		s.AtRisk, s.Copies = true, "none: no snapshot would survive the loss of the control plane. "+adviceOnCopies(record)
	case age > 2*record.Spec.Backup.Interval():
		s.AtRisk = true
		s.Copies += ": no newer snapshot would survive the loss of the control plane. " + adviceOnCopies(record)
	}
}

func adviceOnCopies(record state.Cluster) string {
	switch settings := record.Spec.Backup; {
	case settings.Disabled:
		return "Remove backup.disabled, or run `kcl backup` regularly."
	case len(inventory.SnapshotHolders(record)) == 0 && !settings.Copies():
		return "Add a worker, set backup.objectStorage, or run `kcl backup` regularly."
	}
	return "Run `kcl repair`, and see `kcl logs --all -u kcl-snapshot`."
}

// FormatAge writes an age in its two largest units.
func FormatAge(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age >= day:
		return fmt.Sprintf("%dd%dh", age/day, age%day/time.Hour)
	case age >= time.Hour:
		return strings.TrimSuffix(age.Truncate(time.Minute).String(), "0s")
	}
	return max(age, 0).Truncate(time.Second).String()
}
