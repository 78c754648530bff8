package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

const (
	// inObjectStorage stands where a snapshot's name has its node.
	inObjectStorage = "swift"
	copySuffix      = ".age"
	listTimeout     = 20 * time.Second
)

// Snapshot is one that a control-plane node took.
type Snapshot struct {
	// Name is what `kcl restore --snapshot` takes: a node or "swift", a slash, and the rest.
	Name string `json:"name"`
	// Taken is, for a copy in object storage, when it arrived there.
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	// Copied is set of a node's snapshot that has reached object storage.
	Copied bool `json:"copied,omitempty"`
}

// Snapshots lists snapshots, the newest first.
type Snapshots struct {
	Snapshots []Snapshot `json:"snapshots"`
	// Problems says what could not be asked, and why.
	Problems []string `json:"problems,omitempty"`
}

func refuseSwarm(c state.Cluster) error {
	if !c.Spec.Swarm() {
		return nil
	}
	return failure.New(failure.Refused, "cluster %s is a swarm, whose services and secrets are in Docker's own store; a snapshot of etcd would hold none of them", c.Name).
		WithFix("Keep the stack files, run three managers, and save the cluster's keys with `kcl export`.")
}

// Snapshots asks the control plane, and object storage if the cluster uses that.
func (c *Cluster) Snapshots(ctx context.Context) (Snapshots, error) {
	record := c.store.Cluster()
	if err := refuseSwarm(record); err != nil {
		return Snapshots{}, err
	}
	list := c.snapshotsOnNodes(ctx, listTimeout)
	if record.Spec.Backup.ObjectStorage.Container != "" {
		copies, err := c.objectCopies(ctx)
		if list.Snapshots = append(list.Snapshots, copies...); err != nil {
			list.Problems = append(list.Problems, "object storage was not asked: "+err.Error())
		}
	}
	list.sort()
	return list, ctx.Err()
}

func (s Snapshots) sort() {
	slices.SortFunc(s.Snapshots, func(a, b Snapshot) int { return cmp.Or(b.Taken.Compare(a.Taken), cmp.Compare(a.Name, b.Name)) })
}

func (c *Cluster) snapshotsOnNodes(ctx context.Context, limit time.Duration) Snapshots {
	list := Snapshots{Snapshots: []Snapshot{}}
	if !c.orchestrator().started(c.store) {
		return list
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	nodes := c.controlPlane()
	stored, errs, asks := make([][]snapshot.Stored, len(nodes)), make([]error, len(nodes)), make([]func(), len(nodes))
	for i, m := range nodes {
		asks[i] = func() { stored[i], errs[i] = snapshot.List(ctx, c.ssh[m.Name]) }
	}
	panicked := together(asks...)
	for i, m := range nodes {
		if err := cmp.Or(errs[i], panicked); err != nil {
			list.Problems = append(list.Problems, fmt.Sprintf("%s did not answer: %v", m.Name, err))
		}
		for _, s := range stored[i] {
			list.Snapshots = append(list.Snapshots, Snapshot{Name: m.Name + "/" + s.Name, Taken: s.Taken, Bytes: s.Bytes, Copied: s.Copied})
		}
	}
	list.sort()
	return list
}

func (c *Cluster) container(ctx context.Context) (*provision.Container, error) {
	record := c.store.Cluster()
	name := record.Spec.Backup.ObjectStorage.Container
	if name == "" {
		return nil, failure.New(failure.BadInput, "cluster %s keeps no copies in object storage", record.Name).
			WithFix("If it once did, download one, and pass that file to `kcl restore`.")
	}
	site, err := c.cloud(ctx)
	if err != nil {
		return nil, err
	}
	return site.Container(name, ownerOf(record))
}

func (c *Cluster) objectCopies(ctx context.Context) (copies []Snapshot, err error) {
	container, err := c.container(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := container.Objects(ctx)
	for _, o := range objects {
		if name, ours := strings.CutSuffix(o.Name, copySuffix); ours {
			copies = append(copies, Snapshot{Name: inObjectStorage + "/" + name, Taken: o.Modified.UTC().Truncate(time.Second), Bytes: o.Bytes})
		}
	}
	return copies, err
}

// SnapshotStatus is how a Status shows snapshots.
type SnapshotStatus struct {
	// Newest is empty if no node that answered has one.
	Newest     string    `json:"newest,omitempty"`
	Taken      time.Time `json:"taken,omitzero"`
	AgeSeconds int64     `json:"ageSeconds,omitempty"`
	// LastCopied is when the newest snapshot that has reached object storage was taken.
	LastCopied time.Time `json:"lastCopied,omitzero"`
	// Summary says all that in words.
	Summary string `json:"summary"`
}

// snapshotStatus is nil for a cluster that takes none. It waits no longer than the rest of a status does.
func (c *Cluster) snapshotStatus(ctx context.Context) *SnapshotStatus {
	record := c.store.Cluster()
	if record.Spec.Swarm() || record.Verified == "" || !c.orchestrator().started(c.store) {
		return nil
	}
	list := c.snapshotsOnNodes(ctx, apiStatusTimeout)
	if len(list.Problems) == len(c.controlPlane()) {
		return &SnapshotStatus{Summary: "not known, as no control-plane node answered"}
	}
	return new(sumUpSnapshots(list.Snapshots, record, c.env.now()))
}

func sumUpSnapshots(newestFirst []Snapshot, record state.Cluster, now time.Time) (s SnapshotStatus) {
	settings := record.Spec.Backup
	if len(newestFirst) == 0 {
		s.Summary = "none yet; see `kcl logs --all -u kcl-snapshot`"
		if settings.Disabled {
			s.Summary = "none, as backup.disabled is set"
		}
		return s
	}
	s.Newest, s.Taken = newestFirst[0].Name, newestFirst[0].Taken
	age := max(now.Sub(s.Taken), 0)
	s.AgeSeconds, s.Summary = int64(age/time.Second), fmt.Sprintf("%s old (%s)", roughly(age), s.Newest)
	if !settings.Disabled && age > 2*settings.Interval() {
		s.Summary += ", which is overdue: see `kcl logs --all -u kcl-snapshot`"
	}
	if i := slices.IndexFunc(newestFirst, func(s Snapshot) bool { return s.Copied }); i >= 0 {
		s.LastCopied = newestFirst[i].Taken
		s.Summary += "; the newest copy in object storage is " + roughly(now.Sub(s.LastCopied)) + " old"
	} else if settings.Copies() {
		s.Summary += "; none of the nodes' snapshots has reached object storage"
	}
	return s
}

// roughly writes an age in its two largest units.
func roughly(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age >= day:
		return fmt.Sprintf("%dd%dh", age/day, age%day/time.Hour)
	case age >= time.Hour:
		return strings.TrimSuffix(age.Truncate(time.Minute).String(), "0s")
	}
	return max(age, 0).Truncate(time.Second).String()
}
