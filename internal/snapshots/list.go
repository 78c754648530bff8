package snapshots

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

const (
	// ObjectStorage stands where a snapshot's name has its node.
	ObjectStorage = "swift"
	copySuffix    = ".age"
	ListTimeout   = snapshot.ListTimeout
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

	Location snapshot.Location
	Stored   snapshot.Stored
}

func (s Snapshot) InObjectStorage() bool { return strings.HasPrefix(s.Name, ObjectStorage+"/") }

// Listing lists snapshots, the newest first.
type Listing struct {
	Snapshots []Snapshot `json:"snapshots"`
	// Problems says what could not be asked, and why.
	Problems []string `json:"problems,omitempty"`

	// Answered holds the names of the locations that could be asked.
	Answered map[string]bool
}

func RefuseSwarm(c state.Cluster) error {
	if !c.Spec.Swarm() {
		return nil
	}
	return failure.New(failure.Refused, "cluster %s is a swarm, whose services and secrets are in Docker's own store; a snapshot of etcd would hold none of them", c.Name).
		WithFix("Keep the stack files, run three managers, and save the cluster's keys with `kcl export`.")
}

// List asks the control plane, the workers that hold copies, this machine, and object storage if the cluster uses that.
func List(ctx context.Context, c *existing.Cluster) (Listing, error) {
	if err := RefuseSwarm(c.Store.Cluster()); err != nil {
		return Listing{}, err
	}
	roster := c.Store.Cluster().Nodes()
	nodes := inventory.Where(c.Clients.Nodes, func(m inventory.Node) bool { return c.Clients.HasAPI() && inventory.MayHoldSnapshots(roster, m.Name) })
	list := ListEverywhere(ctx, c, nodes)
	if slices.ContainsFunc(nodes, inventory.Node.HoldsSnapshotCopies) && !slices.ContainsFunc(nodes, func(m inventory.Node) bool { return list.Answered[m.Name] }) {
		list.Problems = append(list.Problems, "The workers' copies are reached through the control plane. If its servers are gone, "+
			"`kcl restore --snapshot latest` makes them again, and then finds the copies.")
	}
	return list, ctx.Err()
}

// ListEverywhere is listSnapshots that also asks object storage.
func ListEverywhere(ctx context.Context, c *existing.Cluster, nodes []inventory.Node) Listing {
	list := ListOn(ctx, c.Clients, ListTimeout, nodes)
	if c.Store.Cluster().Spec.Backup.ObjectStorage.Container != "" {
		copies := ObjectCopies{c}
		stored, err := copies.List(ctx)
		list.Add(snapshot.Listing{Location: copies, Stored: stored, Err: err})
	}
	return list
}

// ListOn asks those nodes and this machine.
func ListOn(ctx context.Context, f *connect.Clients, timeout time.Duration, nodes []inventory.Node) Listing {
	list := Listing{Snapshots: []Snapshot{}, Answered: map[string]bool{}}
	keys, err := nodeconfig.SnapshotKeys(f.Store.Cluster())
	if err != nil {
		list.Problems = append(list.Problems, err.Error())
	}
	locations := []snapshot.Location{localSnapshots(f, keys)}
	for _, m := range nodes {
		if m.ControlPlane {
			locations = append(locations, snapshot.ControlPlane{SSH: f.SSH(m.Name)})
		} else {
			locations = append(locations, workerSnapshots(f, m, keys))
		}
	}
	list.Add(snapshot.ListAll(ctx, timeout, locations)...)
	return list
}

func localSnapshots(f *connect.Clients, keys snapshot.Keys) snapshot.Local {
	return snapshot.Local{StateDir: f.Store.Dir(), Keys: keys}
}

func workerSnapshots(f *connect.Clients, m inventory.Node, keys snapshot.Keys) snapshot.Worker {
	return snapshot.Worker{SSH: f.SSH(m.Name), Keys: keys, Keep: f.Store.Cluster().Spec.Backup.Kept(), TempDir: f.Store.Dir()}
}

// Add keeps the list sorted, with a control-plane node's snapshot ahead of its copies.
func (s *Listing) Add(listings ...snapshot.Listing) {
	for _, listing := range listings {
		if s.Answered[listing.Name()] = listing.Err == nil; listing.Err != nil {
			s.Problems = append(s.Problems, fmt.Sprintf("%s did not answer: %v", listing.Name(), listing.Err))
		}
		_, original := listing.Location.(snapshot.ControlPlane)
		for _, found := range listing.Stored {
			s.Snapshots = append(s.Snapshots, Snapshot{
				Name: listing.Name() + "/" + found.Name, Taken: found.Taken, Bytes: found.Bytes, Copied: found.Copied, Survives: !original,
				Location: listing.Location, Stored: found,
			})
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(s.Snapshots, func(a, b Snapshot) int {
		return cmp.Or(b.Taken.Compare(a.Taken), rank[a.Survives]-rank[b.Survives], cmp.Compare(a.Name, b.Name))
	})
}

func (s Listing) Find(name string) (Snapshot, error) {
	if i := slices.IndexFunc(s.Snapshots, func(s Snapshot) bool { return s.Name == name }); i >= 0 {
		return s.Snapshots[i], nil
	}
	return Snapshot{}, failure.New(failure.BadInput, "there is no snapshot %q", name).WithEvidence(s.Problems).
		WithFix("`kcl snapshots` lists them, and `--snapshot latest` chooses the newest.")
}

func backupContainer(ctx context.Context, c *existing.Cluster) (*provision.Container, error) {
	record := c.Store.Cluster()
	name := record.Spec.Backup.ObjectStorage.Container
	if name == "" {
		return nil, failure.New(failure.BadInput, "cluster %s keeps no copies in object storage", record.Name).
			WithFix("If it once did, download one, and pass that file to `kcl restore`.")
	}
	site, err := c.LogIn(ctx)
	if err != nil {
		return nil, err
	}
	return provision.NewContainer(site.Cloud, name, resource.OwnerOf(record))
}

// ObjectCopies is the snapshot.Location of the copies in object storage.
type ObjectCopies struct{ Cluster *existing.Cluster }

func (ObjectCopies) Name() string { return ObjectStorage }

func (o ObjectCopies) List(ctx context.Context) (copies []snapshot.Stored, err error) {
	container, err := backupContainer(ctx, o.Cluster)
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

func (o ObjectCopies) Read(ctx context.Context, s snapshot.Stored, use func(io.Reader) error) error {
	container, err := backupContainer(ctx, o.Cluster)
	if err != nil {
		return err
	}
	return container.Download(ctx, s.Name+copySuffix, use)
}

// Timeout allows for the largest database on a slow link.
const Timeout = time.Hour

func FormatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
