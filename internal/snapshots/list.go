// Package snapshots finds a cluster's etcd snapshots on its nodes, on this machine and in object storage, and copies them
// between those locations. Package snapshot has the file format and the locations themselves.
package snapshots

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

// Timeout is the limit for transferring a snapshot. It allows for the largest database on a slow link.
const Timeout = time.Hour

// Snapshot is a snapshot that a control-plane node took, or a copy of it.
type Snapshot struct {
	// Name is what `kcl restore --snapshot` takes: the location (a node, "local" or "swift"), a slash, and the name there.
	Name string `json:"name"`
	// Taken is, for a copy in object storage, when it arrived there.
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	// Copied is set for a node's snapshot that has reached object storage.
	Copied bool `json:"copied,omitempty"`
	// Survives is set for a copy that is not on a control-plane node, and so would survive the loss of those.
	Survives bool `json:"survives"`

	// Location holds decryption keys, so it must never be printed.
	Location snapshot.Location `json:"-"`
	Stored   snapshot.Stored   `json:"-"`
}

// InObjectStorage reports whether this is a copy in object storage.
func (s Snapshot) InObjectStorage() bool { return strings.HasPrefix(s.Name, ObjectStorage+"/") }

// Listing lists snapshots, the newest first.
type Listing struct {
	Snapshots []Snapshot `json:"snapshots"`
	// Problems says what could not be asked, and why.
	Problems []string `json:"problems,omitempty"`

	// Answered holds the names of the locations that could be asked.
	Answered map[string]bool `json:"-"`
}

// RefuseSwarm returns an error for a Swarm cluster, whose data is not in etcd.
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
	members := c.Store.Cluster().Nodes()
	nodes := inventory.Where(c.Clients.Nodes, func(n inventory.Node) bool { return c.Clients.HasAPI() && inventory.MayHoldSnapshots(members, n.Name) })
	list := ListEverywhere(ctx, c, nodes)
	if slices.ContainsFunc(nodes, inventory.Node.HoldsSnapshotCopies) && !slices.ContainsFunc(nodes, func(n inventory.Node) bool { return list.Answered[n.Name] }) {
		list.Problems = append(list.Problems, "The workers' copies are reached through the control plane. If its servers are gone, "+
			"`kcl restore --snapshot latest` creates them again, and then finds the copies.")
	}
	return list, ctx.Err()
}

// ListEverywhere is ListOn that also asks object storage, if the cluster uses it.
func ListEverywhere(ctx context.Context, c *existing.Cluster, nodes []inventory.Node) Listing {
	list := ListOn(ctx, c.Clients, snapshot.ListTimeout, nodes)
	if c.Store.Cluster().Spec.Backup.ObjectStorage.Container != "" {
		copies := ObjectCopies{c}
		stored, err := copies.List(ctx)
		list.Add(snapshot.Listing{Location: copies, Stored: stored, Err: err})
	}
	return list
}

// ListOn asks those nodes and this machine.
func ListOn(ctx context.Context, clients *connect.Clients, timeout time.Duration, nodes []inventory.Node) Listing {
	list := Listing{Snapshots: []Snapshot{}, Answered: map[string]bool{}}
	keys, err := nodeconfig.SnapshotKeys(clients.Store.Cluster())
	if err != nil {
		list.Problems = append(list.Problems, err.Error())
	}
	locations := []snapshot.Location{snapshot.Local{StateDir: clients.Store.Dir(), Keys: keys}}
	for _, n := range nodes {
		if n.ControlPlane {
			locations = append(locations, snapshot.ControlPlane{SSH: clients.SSH(n.Name)})
		} else {
			locations = append(locations, workerSnapshots(clients, n, keys))
		}
	}
	list.Add(snapshot.ListAll(ctx, timeout, locations)...)
	return list
}

// Add adds what some locations hold. It keeps the list sorted, with a control-plane node's snapshot ahead of its copies.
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

// Find returns the snapshot of that name.
func (s Listing) Find(name string) (Snapshot, error) {
	if i := slices.IndexFunc(s.Snapshots, func(s Snapshot) bool { return s.Name == name }); i >= 0 {
		return s.Snapshots[i], nil
	}
	return Snapshot{}, failure.New(failure.BadInput, "there is no snapshot %q", name).WithEvidence(s.Problems).
		WithFix("`kcl snapshots` lists them, and `--snapshot latest` chooses the newest.")
}

// FormatTime writes the time at which a snapshot was taken.
func FormatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
