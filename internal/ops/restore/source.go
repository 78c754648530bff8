package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// source is a snapshot that has been read and checked from start to end.
type source struct {
	*snapshot.Archive
	name string
	// spool holds its database, so that what is restored is what was checked. A dry run has none.
	spool *os.File
	// keys are those that its Secrets are encrypted with.
	keys *encryption.KeyFinder
}

func (s *source) database() *io.SectionReader {
	if s == nil {
		return nil
	}
	return io.NewSectionReader(s.spool, 0, s.Size)
}

// String names the snapshot and its time.
func (s *source) String() string { return s.name + ", taken at " + snapshots.FormatTime(s.Taken) }

func (s *source) versionWarnings(runs *spec.Cluster) []string {
	if s.Kubernetes == "" || s.Kubernetes == runs.Version {
		return nil
	}
	return []string{fmt.Sprintf("The snapshot is of Kubernetes %s. The nodes keep their binaries: a restore does not undo an upgrade.", s.Kubernetes)}
}

// Close removes the spool on an OS that cannot remove an open file.
func (s *source) Close() error {
	if s != nil && s.spool != nil {
		s.spool.Close()
		os.Remove(s.spool.Name())
	}
	return nil
}

// recordIn records which snapshot a restore uses.
func (s *source) recordIn(restore *state.Restore) {
	restore.Source, restore.Digest, restore.Taken, restore.Settings = s.name, s.Digest, s.Taken, s.Settings
}

// readNamed reads a snapshot on a control-plane node, on this machine or in object storage. It changes nothing, and takes no lock.
func (f *finder) readNamed(ctx context.Context, c *existing.Cluster, name string) (*source, error) {
	place, _, _ := strings.Cut(name, "/")
	list := snapshots.ListOn(ctx, c.Clients, snapshot.ListTimeout, inventory.Where(c.Clients.Nodes, func(n inventory.Node) bool { return n.Name == place && c.Clients.HasAPI() }))
	if place == snapshots.ObjectStorage {
		copies, err := snapshots.ObjectCopies{Cluster: c}.List(ctx)
		if err != nil {
			return nil, err
		}
		list.Add(snapshot.Listing{Location: snapshots.ObjectCopies{Cluster: c}, Stored: copies})
	}
	named, err := list.Find(name)
	if err != nil {
		return nil, err
	}
	return f.readSnapshot(ctx, c, named)
}

func (f *finder) readSnapshot(ctx context.Context, c *existing.Cluster, s snapshots.Snapshot) (*source, error) {
	ctx, cancel := context.WithTimeout(ctx, snapshots.Timeout)
	defer cancel()
	return f.readArchive(ctx, c, s.Name, func(read func(io.Reader) error) error { return s.Location.Read(ctx, s.Stored, read) })
}

// readArchive reads the whole archive that open streams, and checks that this cluster can use it.
func (f *finder) readArchive(ctx context.Context, c *existing.Cluster, name string, open func(read func(io.Reader) error) error) (_ *source, err error) {
	s, out := &source{name: name, keys: encryption.NewKeyFinder(c.Store.Cluster())}, io.Discard
	if !f.dryRun {
		if s.spool, err = os.CreateTemp(c.Store.Dir(), ".restoring-*"); err != nil {
			return nil, snapshot.LocalDiskError(err)
		}
		// It holds every Secret, and must not outlive this process, however that ends.
		os.Remove(s.spool.Name())
		out = spoolWriter{ctx.Err, s.spool}
	}
	err = open(func(stream io.Reader) (err error) {
		s.Archive, err = snapshot.Read(stream, name, f.key, io.MultiWriter(out, s.keys))
		return err
	})
	if err == nil {
		err = checkSource(c, s)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// spoolWriter ends a long copy when the user interrupts it.
type spoolWriter struct {
	interrupted func() error
	file        *os.File
}

func (w spoolWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		return n, snapshot.LocalDiskError(err)
	}
	return n, w.interrupted()
}

// checkSource refuses another cluster's snapshot, and one that the binaries on the control plane could not read.
func checkSource(c *existing.Cluster, s *source) error {
	record := c.Store.Cluster()
	if s.ClusterID != record.ID {
		return failure.New(failure.Refused, "%s is a snapshot of cluster %s with the ID %s, and this cluster is %s with the ID %s", s.name, s.Cluster, s.ClusterID, record.Name, record.ID).
			WithFix("Choose its cluster with -c. A snapshot works only with the keys and addresses of the cluster that it was taken from. Nothing was changed.")
	}
	// While an upgrade is in progress, the newest node has written the newest data.
	newest := slices.MaxFunc(c.Clients.ControlPlane(), func(a, b inventory.Node) int { return minorsApart(a.Cluster.Version, b.Cluster.Version) }).Cluster
	return cmp.Or(checkVersions(s, newest), s.keys.RefuseUnknown(s.name, record.Encryption))
}

func checkVersions(s *source, runs *spec.Cluster) error {
	const useAnother = "Use a snapshot of the cluster in its current configuration. Nothing was changed."
	switch behind := minorsApart(runs.Version, s.Kubernetes); {
	case behind < 0:
		return failure.New(failure.Refused, "%s is of Kubernetes %s, and the state says that the control plane runs %s", s.name, s.Kubernetes, runs.Version).
			WithFix("The local state is older than the snapshot. Get a newer one with `kcl import`. Nothing was changed.")
	case behind > 1:
		return failure.New(failure.Refused, "%s is of Kubernetes %s, and %s is guaranteed to read only the data of the minor version before it", s.name, s.Kubernetes, runs.Version).WithFix(useAnother)
	case minorsApart(runs.Components.Etcd.Version, s.Etcd) < 0:
		return failure.New(failure.Refused, "%s is of etcd %s, which etcd %s cannot read", s.name, s.Etcd, runs.Components.Etcd.Version).WithFix(useAnother)
	}
	return nil
}

// minorsApart is how many minor versions a is ahead of b. It is 0 if either is not known.
func minorsApart(a, b string) int {
	first, firstErr := version.ParseGeneric(a)
	second, secondErr := version.ParseGeneric(b)
	if firstErr != nil || secondErr != nil {
		return 0
	}
	const minorsInAMajor = 1000
	return (int(first.Major())-int(second.Major()))*minorsInAMajor + int(first.Minor()) - int(second.Minor())
}
