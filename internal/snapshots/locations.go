package snapshots

import (
	"cmp"
	"context"
	"io"
	"os"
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
)

// ObjectStorage is the name of the location of the copies in object storage.
const ObjectStorage = "swift"

const copySuffix = ".age"

func workerSnapshots(clients *connect.Clients, n inventory.Node, keys snapshot.Keys) snapshot.Worker {
	return snapshot.Worker{SSH: clients.SSH(n.Name), Keys: keys, Keep: clients.Store.Cluster().Spec.Backup.Kept(), TempDir: clients.Store.Dir()}
}

// ObjectCopies is the snapshot.Location of the copies in object storage.
type ObjectCopies struct{ Cluster *existing.Cluster }

// Name returns ObjectStorage.
func (ObjectCopies) Name() string { return ObjectStorage }

// List lists the copies in the cluster's container.
func (o ObjectCopies) List(ctx context.Context) (copies []snapshot.Stored, err error) {
	container, err := o.container(ctx)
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

// Read downloads one copy.
func (o ObjectCopies) Read(ctx context.Context, s snapshot.Stored, use func(io.Reader) error) error {
	container, err := o.container(ctx)
	if err != nil {
		return err
	}
	return container.Download(ctx, s.Name+copySuffix, use)
}

func (o ObjectCopies) container(ctx context.Context) (*provision.Container, error) {
	record := o.Cluster.Store.Cluster()
	name := record.Spec.Backup.ObjectStorage.Container
	if name == "" {
		return nil, failure.New(failure.BadInput, "cluster %s keeps no copies in object storage", record.Name).
			WithFix("If it once did, download one, and pass that file to `kcl restore`.")
	}
	project, err := o.Cluster.LogIn(ctx)
	if err != nil {
		return nil, err
	}
	return provision.NewContainer(project.Cloud, name, resource.OwnerOf(record))
}

// ReadBackupFile opens a file that `kcl backup` wrote, and passes it to read.
func ReadBackupFile(path string, read func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return failure.New(failure.BadInput, "%w", err).WithFix("Check the path. For one that `kcl snapshots` lists, pass --snapshot.")
	}
	defer file.Close()
	return read(file)
}

// Replicate copies the essential snapshots from the clients' nodes to the workers that hold copies, and returns a step's note.
// fresh says that a snapshot has just been taken, so that finding none, or getting no list from the control plane, is a failure.
func Replicate(ctx context.Context, clients *connect.Clients, fresh bool) (note string, err error) {
	keys, err := nodeconfig.SnapshotKeys(clients.Store.Cluster())
	if err != nil {
		return "", err
	}
	replication := snapshot.Replication{Local: snapshot.Local{StateDir: clients.Store.Dir(), Keys: keys}}
	for _, n := range clients.Nodes {
		switch {
		case n.HoldsSnapshotCopies():
			replication.Holders = append(replication.Holders, workerSnapshots(clients, n, keys))
		case n.ControlPlane:
			replication.Sources = append(replication.Sources, snapshot.ControlPlane{SSH: clients.SSH(n.Name)})
		case inventory.MayHoldSnapshots(clients.Store.Cluster().Nodes(), n.Name):
			replication.Sources = append(replication.Sources, workerSnapshots(clients, n, keys))
		}
	}
	outcome, err := replication.Run(ctx)
	silent := slices.ContainsFunc(clients.ControlPlane(), func(n inventory.Node) bool { return !n.IsJoining() && slices.Contains(outcome.Unreachable, n.Name) })
	if err == nil && fresh && (silent || len(outcome.Locations) == 0) {
		return "", failure.New(failure.Transient, "the snapshot that was just taken could not be copied").WithEvidence(outcome.Problems)
	}
	note = cmp.Or(strings.Join(outcome.Locations, ", "), "there is no snapshot to copy")
	return strings.Join(append([]string{note}, outcome.Problems...), "; "), err
}
