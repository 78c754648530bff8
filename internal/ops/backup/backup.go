package backup

import (
	"cmp"
	"context"
	"errors"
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
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/vault"
)

const opBackup = "backup"

// Plan plans writing a snapshot of etcd, with the cluster's state, to a new file. It changes
// nothing else, so it takes no lock, and it does not need the cloud. A dry run needs no lock on the file.
func Plan(ctx context.Context, c *existing.Cluster, path string, lock vault.Recipients) (*operation.Operation, error) {
	record := c.Store.Cluster()
	if err := CanBackUp(c); err != nil {
		return nil, err
	}
	source, progress, err := freshestMember(ctx, c.Clients)
	if err != nil {
		return nil, err
	}
	op := &operation.Operation{Plan: plan.Plan{Operation: opBackup, Cluster: record.Name}, Graph: &engine.Graph{}, Env: c.Env}
	op.Plan.AddFact("From", fmt.Sprintf("etcd %s on %s, at revision %d", progress.Version, source.Name, progress.Revision))
	op.Plan.Changes = []plan.Change{{Sign: plan.Adds, Subject: path, Text: "a snapshot of etcd, and the cluster's keys and state, encrypted"}}
	if !progress.HasLeader {
		op.Plan.Warn("etcd has no quorum. Of the members that answer, " + source.Name + " has the newest data; one that is down may have newer.")
	}
	written := false
	op.Graph.Add(engine.Step{
		ID: opBackup, Title: "Backup", Phase: opBackup, Timeout: snapshots.Timeout, Fix: "Run the same command again.",
		Check: func(context.Context) (engine.Verdict, error) {
			if written {
				return engine.Done(path), nil
			}
			return engine.Change("write "+path, func(ctx context.Context) error {
				err := writeBackup(ctx, c, source, progress.Version, path, lock)
				written = err == nil
				return err
			}), nil
		},
	})
	op.Plan.Steps, err = engine.Plan(ctx, op.Graph)
	return op, err
}

// CanBackUp says why the cluster has nothing to back up, if that is so.
func CanBackUp(c *existing.Cluster) error {
	record := c.Store.Cluster()
	if err := snapshots.RefuseSwarm(record); err != nil || record.EtcdClusterID != "" {
		return err
	}
	return failure.New(failure.Refused, "cluster %s has no etcd yet", record.Name).WithFix("Finish it first: run its `kcl create` again.")
}

// freshestMember prefers a member that has a leader, and then the one that has come furthest.
func freshestMember(ctx context.Context, f *connect.Clients) (inventory.Node, etcd.Progress, error) {
	type answer struct {
		inventory.Node
		etcd.Progress
		err error
	}
	client, err := f.Etcd.Client()
	if err != nil {
		return inventory.Node{}, etcd.Progress{}, err
	}
	members := inventory.Where(f.ControlPlane(), func(m inventory.Node) bool { return !m.IsJoining() })
	answers, asks := make([]answer, len(members)), make([]func(), len(members))
	for i, m := range members {
		asks[i] = func() {
			progress, err := client.Progress(ctx, m.EtcdMember())
			answers[i] = answer{m, progress, err}
		}
	}
	if err := cmp.Or(parallel.Do(asks...), ctx.Err()); err != nil {
		return inventory.Node{}, etcd.Progress{}, err
	}
	rank := map[bool]int{true: 1}
	best := slices.MaxFunc(answers, func(a, b answer) int {
		return cmp.Or(rank[a.err == nil]-rank[b.err == nil], rank[a.HasLeader]-rank[b.HasLeader], cmp.Compare(a.Revision, b.Revision))
	})
	if best.err != nil {
		var errs []error
		for _, a := range answers {
			errs = append(errs, fmt.Errorf("%s: %w", a.Name, a.err))
		}
		return inventory.Node{}, etcd.Progress{}, failure.New(failure.Failed, "no member of etcd answers").
			WithEvidence(strings.Split(errors.Join(errs...).Error(), "\n")).WithFix("See `kcl doctor`. `kcl snapshots` lists what the nodes have saved.")
	}
	return best.Node, best.Progress, nil
}

// writeBackup streams the snapshot through age, so that it is on no disk unencrypted.
func writeBackup(ctx context.Context, c *existing.Cluster, source inventory.Node, etcdVersion, path string, lock vault.Recipients) error {
	record := c.Store.Cluster()
	saved, err := c.Store.Replica().Read()
	if err != nil {
		return err
	}
	stateText, err := saved.Text()
	if err != nil {
		return err
	}
	client, err := etcd.Connect([]etcd.Member{source.EtcdMember()}, record.Keys[state.EtcdCA], c.Clients.DialInside)
	if err != nil {
		return err
	}
	defer client.Close()
	file, err := vault.Create(path, vault.Backup, lock)
	if err != nil {
		return err
	}
	defer file.Close()
	info := snapshot.Info{
		ClusterID: record.ID, Cluster: record.Name, Node: source.Name, Taken: c.Env.Time().UTC().Truncate(time.Second),
		Kubernetes: source.Cluster.Version, Etcd: etcdVersion, Settings: record.Nodes().Published,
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
