// Package backup implements `kcl backup`, which writes a snapshot of etcd and the cluster's state to an encrypted file.
package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/vault"
)

const opBackup = "backup"

// Plan plans writing a snapshot of etcd, with the cluster's state, to a new file. It changes nothing else, so it takes no lock,
// and it does not need the cloud. recipients may ask for a passphrase, so it is called only if there is something to back up.
func Plan(ctx context.Context, c *existing.Cluster, path string, recipients func() (vault.Recipients, error)) (*operation.Operation, error) {
	record := c.Store.Cluster()
	if err := snapshots.RefuseSwarm(record); err != nil {
		return nil, err
	}
	if record.EtcdClusterID == "" {
		return nil, failure.New(failure.Refused, "cluster %s has no etcd yet", record.Name).WithFix("Finish it first: run its `kcl create` again.")
	}
	encryptTo, err := recipients()
	if err != nil {
		return nil, err
	}
	source, err := freshestMember(ctx, c.Clients)
	if err != nil {
		return nil, err
	}
	op := operation.New(c.Env, opBackup, record.Name, false)
	op.Plan.AddFact("From", fmt.Sprintf("etcd %s on %s, at revision %d", source.progress.Version, source.node.Name, source.progress.Revision))
	op.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: path, Text: "a snapshot of etcd, and the cluster's keys and state, encrypted"})
	if !source.progress.HasLeader {
		op.Plan.Warn("etcd has no quorum. Of the members that answer, " + source.node.Name + " has the newest data; a member that is down may have newer data.")
	}
	op.Graph.Add(engine.Step{
		ID: opBackup, Title: "Backup", Phase: opBackup, Timeout: snapshots.Timeout, Fix: "Run the same command again.",
		Check: engine.DoWithNote("write "+path, func(ctx context.Context) (string, error) { return path, writeBackup(ctx, c, source, path, encryptTo) }),
	})
	return op.Planned(ctx, nil)
}

// member is a member of etcd that has answered.
type member struct {
	node     inventory.Node
	progress etcd.Progress
}

// freshestMember prefers a member that has a leader, and then the one with the highest revision.
func freshestMember(ctx context.Context, clients *connect.Clients) (member, error) {
	client, err := clients.Etcd.Client()
	if err != nil {
		return member{}, err
	}
	nodes := inventory.Where(clients.ControlPlane(), func(n inventory.Node) bool { return !n.IsJoining() })
	progress, errs := parallel.Map(nodes, func(n inventory.Node) (etcd.Progress, error) { return client.Progress(ctx, n.EtcdMember()) })
	var answered []member
	var evidence []string
	for i, n := range nodes {
		if errs[i] == nil {
			answered = append(answered, member{n, progress[i]})
		} else {
			evidence = append(evidence, strings.Split(n.Name+": "+errs[i].Error(), "\n")...)
		}
	}
	if ctx.Err() != nil {
		return member{}, ctx.Err()
	}
	if len(answered) == 0 {
		return member{}, failure.New(failure.Failed, "no member of etcd answers").
			WithEvidence(evidence).WithFix("See `kcl doctor`. `kcl snapshots` lists what the nodes have saved.")
	}
	rank := map[bool]int{true: 1}
	return slices.MaxFunc(answered, func(a, b member) int {
		return cmp.Or(rank[a.progress.HasLeader]-rank[b.progress.HasLeader], cmp.Compare(a.progress.Revision, b.progress.Revision))
	}), nil
}

// writeBackup streams the snapshot through age, so that it never reaches a disk unencrypted.
func writeBackup(ctx context.Context, c *existing.Cluster, source member, path string, recipients vault.Recipients) error {
	record := c.Store.Cluster()
	saved, err := c.Store.Replica().Read()
	if err != nil {
		return err
	}
	stateText, err := saved.Text()
	if err != nil {
		return err
	}
	client, err := c.Clients.Etcd.ClientOf(source.node)
	if err != nil {
		return err
	}
	file, err := vault.Create(path, vault.Backup, recipients)
	if err != nil {
		return err
	}
	defer file.Close()
	info := snapshot.Info{
		ClusterID: record.ID, Cluster: record.Name, Node: source.node.Name, Taken: c.Env.Time().UTC().Truncate(time.Second),
		Kubernetes: source.node.Cluster.Version, Etcd: source.progress.Version, Settings: record.Nodes().Published,
	}
	keys := encryption.NewKeyFinder(record)
	err = client.StreamSnapshot(ctx, func(size int64, database io.Reader) error {
		return snapshot.Write(file, info, stateText, size, io.TeeReader(database, keys))
	})
	// A backup takes no lock, so the key may have been rotated since the state was read.
	if err = cmp.Or(err, keys.RefuseUnknown("etcd", saved.Cluster().Encryption)); err != nil {
		return err
	}
	return file.Finish()
}
