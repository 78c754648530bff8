package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"io"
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
	listTimeout     = snapshot.ListTimeout
)

// Snapshot is one that a control-plane node took, or a copy of it.
type Snapshot struct {
	// Name is what `kcl restore --snapshot` takes: a node, "local" or "swift", a slash, and the rest.
	Name string `json:"name"`
	// Taken is, for a copy in object storage, when it arrived there.
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	// Copied is set of a node's snapshot that has reached object storage.
	Copied bool `json:"copied,omitempty"`
	// Survives is set of a copy that is not on a control-plane node, and so would survive the loss of those.
	Survives bool `json:"survives"`

	location snapshot.Location
	stored   snapshot.Stored
}

func (s Snapshot) inObjectStorage() bool { return strings.HasPrefix(s.Name, inObjectStorage+"/") }

// Snapshots lists snapshots, the newest first.
type Snapshots struct {
	Snapshots []Snapshot `json:"snapshots"`
	// Problems says what could not be asked, and why.
	Problems []string `json:"problems,omitempty"`

	// answered holds the names of the locations that could be asked.
	answered map[string]bool
}

func refuseSwarm(c state.Cluster) error {
	if !c.Spec.Swarm() {
		return nil
	}
	return failure.New(failure.Refused, "cluster %s is a swarm, whose services and secrets are in Docker's own store; a snapshot of etcd would hold none of them", c.Name).
		WithFix("Keep the stack files, run three managers, and save the cluster's keys with `kcl export`.")
}

// Snapshots asks the control plane, the workers that hold copies, this machine, and object storage if the cluster uses that.
func (c *Cluster) Snapshots(ctx context.Context) (Snapshots, error) {
	if err := refuseSwarm(c.store.Cluster()); err != nil {
		return Snapshots{}, err
	}
	roster := c.store.Cluster().Nodes()
	nodes := only(c.machines, func(m machine) bool { return c.orchestrator().started(c.store) && mayHoldSnapshots(roster, m.Name) })
	list := c.listEverywhere(ctx, nodes)
	if slices.ContainsFunc(nodes, machine.holdsCopies) && !slices.ContainsFunc(nodes, func(m machine) bool { return list.answered[m.Name] }) {
		list.Problems = append(list.Problems, "The workers' copies are reached through the control plane. If its servers are gone, "+
			"`kcl restore --snapshot latest` makes them again, and then finds the copies.")
	}
	return list, ctx.Err()
}

// listEverywhere is listSnapshots that also asks object storage.
func (c *Cluster) listEverywhere(ctx context.Context, nodes []machine) Snapshots {
	list := c.listSnapshots(ctx, listTimeout, nodes)
	if c.store.Cluster().Spec.Backup.ObjectStorage.Container != "" {
		copies := objectCopies{c}
		stored, err := copies.List(ctx)
		list.add(snapshot.Listing{Location: copies, Stored: stored, Err: err})
	}
	return list
}

// listSnapshots asks those nodes and this machine.
func (f *fleet) listSnapshots(ctx context.Context, timeout time.Duration, nodes []machine) Snapshots {
	list := Snapshots{Snapshots: []Snapshot{}, answered: map[string]bool{}}
	keys, err := snapshotKeys(f.store.Cluster())
	if err != nil {
		list.Problems = append(list.Problems, err.Error())
	}
	locations := []snapshot.Location{f.localSnapshots(keys)}
	for _, m := range nodes {
		if m.ControlPlane {
			locations = append(locations, snapshot.ControlPlane{SSH: f.ssh[m.Name]})
		} else {
			locations = append(locations, f.workerSnapshots(m, keys))
		}
	}
	list.add(snapshot.ListAll(ctx, timeout, locations)...)
	return list
}

func (f *fleet) localSnapshots(keys snapshot.Keys) snapshot.Local {
	return snapshot.Local{StateDir: f.store.Dir(), Keys: keys}
}

func (f *fleet) workerSnapshots(m machine, keys snapshot.Keys) snapshot.Worker {
	return snapshot.Worker{SSH: f.ssh[m.Name], Keys: keys, Keep: f.store.Cluster().Spec.Backup.Kept(), TempDir: f.store.Dir()}
}

// add keeps the list sorted, with a control-plane node's snapshot ahead of its copies.
func (s *Snapshots) add(listings ...snapshot.Listing) {
	for _, listing := range listings {
		if s.answered[listing.Name()] = listing.Err == nil; listing.Err != nil {
			s.Problems = append(s.Problems, fmt.Sprintf("%s did not answer: %v", listing.Name(), listing.Err))
		}
		_, original := listing.Location.(snapshot.ControlPlane)
		for _, found := range listing.Stored {
			s.Snapshots = append(s.Snapshots, Snapshot{
				Name: listing.Name() + "/" + found.Name, Taken: found.Taken, Bytes: found.Bytes, Copied: found.Copied, Survives: !original,
				location: listing.Location, stored: found,
			})
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(s.Snapshots, func(a, b Snapshot) int {
		return cmp.Or(b.Taken.Compare(a.Taken), rank[a.Survives]-rank[b.Survives], cmp.Compare(a.Name, b.Name))
	})
}

func (s Snapshots) find(name string) (Snapshot, error) {
	if i := slices.IndexFunc(s.Snapshots, func(s Snapshot) bool { return s.Name == name }); i >= 0 {
		return s.Snapshots[i], nil
	}
	return Snapshot{}, failure.New(failure.BadInput, "there is no snapshot %q", name).WithEvidence(s.Problems).
		WithFix("`kcl snapshots` lists them, and `--snapshot latest` chooses the newest.")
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
	return provision.NewContainer(site.session, name, ownerOf(record))
}

// objectCopies is the snapshot.Location of the copies in object storage.
type objectCopies struct{ cluster *Cluster }

func (objectCopies) Name() string { return inObjectStorage }

func (o objectCopies) List(ctx context.Context) (copies []snapshot.Stored, err error) {
	container, err := o.cluster.container(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := container.Objects(ctx)
	for _, object := range objects {
		if name, ours := strings.CutSuffix(object.Name, copySuffix); ours {
			copies = append(copies, snapshot.Stored{Name: name, Taken: object.Modified.UTC().Truncate(time.Second), Bytes: object.Bytes})
		}
	}
	return copies, err
}

func (o objectCopies) Read(ctx context.Context, s snapshot.Stored, use func(io.Reader) error) error {
	container, err := o.cluster.container(ctx)
	if err != nil {
		return err
	}
	return container.Download(ctx, s.Name+copySuffix, use)
}
