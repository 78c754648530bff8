package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/vault"
)

const opBackup = "backup"

// Backup plans writing a snapshot of etcd, with the cluster's state, to a new file. It changes
// nothing else, so it takes no lock, and it does not need the cloud. A dry run needs no lock on the file.
func (c *Cluster) Backup(ctx context.Context, path string, lock vault.Recipients) (*Operation, error) {
	record := c.store.Cluster()
	if err := c.CanBackUp(); err != nil {
		return nil, err
	}
	source, progress, err := c.freshestMember(ctx)
	if err != nil {
		return nil, err
	}
	op := &Operation{Plan: Plan{Operation: opBackup, Cluster: record.Name}, graph: &engine.Graph{}, env: c.env}
	op.fact("From", fmt.Sprintf("etcd %s on %s, at revision %d", progress.Version, source.Name, progress.Revision))
	op.Plan.Changes = []Change{{Sign: Adds, Subject: path, Text: "a snapshot of etcd, and the cluster's keys and state, encrypted"}}
	if !progress.HasLeader {
		op.warn("etcd has no quorum. Of the members that answer, " + source.Name + " has the newest data; one that is down may have newer.")
	}
	written := false
	op.graph.Add(engine.Step{
		ID: opBackup, Title: "Backup", Phase: opBackup, Timeout: snapshotTimeout, Fix: "Run the same command again.",
		Check: func(context.Context) (engine.Verdict, error) {
			if written {
				return engine.Done(path), nil
			}
			return engine.Change("write "+path, func(ctx context.Context) error {
				err := c.writeBackup(ctx, source, progress.Version, path, lock)
				written = err == nil
				return err
			}), nil
		},
	})
	op.Plan.Steps, err = engine.Plan(ctx, op.graph)
	return op, err
}

// CanBackUp says why the cluster has nothing to back up, if that is so.
func (c *Cluster) CanBackUp() error {
	record := c.store.Cluster()
	if err := refuseSwarm(record); err != nil || record.EtcdClusterID != "" {
		return err
	}
	return failure.New(failure.Refused, "cluster %s has no etcd yet", record.Name).WithFix("Finish it first: run its `kcl create` again.")
}

// freshestMember prefers a member that has a leader, and then the one that has come furthest.
func (f *fleet) freshestMember(ctx context.Context) (machine, etcd.Progress, error) {
	type answer struct {
		machine
		etcd.Progress
		err error
	}
	client, err := f.etcd()
	if err != nil {
		return machine{}, etcd.Progress{}, err
	}
	members := only(f.controlPlane(), func(m machine) bool { return !m.joining() })
	answers, asks := make([]answer, len(members)), make([]func(), len(members))
	for i, m := range members {
		asks[i] = func() {
			progress, err := client.Progress(ctx, m.etcdMember())
			answers[i] = answer{m, progress, err}
		}
	}
	if err := cmp.Or(together(asks...), ctx.Err()); err != nil {
		return machine{}, etcd.Progress{}, err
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
		return machine{}, etcd.Progress{}, failure.New(failure.Failed, "no member of etcd answers").
			WithEvidence(strings.Split(errors.Join(errs...).Error(), "\n")).WithFix("See `kcl doctor`. `kcl snapshots` lists what the nodes have saved.")
	}
	return best.machine, best.Progress, nil
}

// writeBackup streams the snapshot through age, so that it is on no disk unencrypted.
func (c *Cluster) writeBackup(ctx context.Context, source machine, etcdVersion, path string, lock vault.Recipients) error {
	record := c.store.Cluster()
	saved, err := c.store.Snapshot()
	if err != nil {
		return err
	}
	stateText, err := saved.Text()
	if err != nil {
		return err
	}
	client, err := etcd.Connect([]etcd.Member{source.etcdMember()}, record.Keys[etcdCA], c.inside)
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
		ClusterID: record.ID, Cluster: record.Name, Node: source.Name, Taken: c.env.now().UTC().Truncate(time.Second),
		Kubernetes: source.file.Version, Etcd: etcdVersion, Settings: record.Nodes().Published,
	}
	keys := newKeyFinder(record)
	err = client.StreamSnapshot(ctx, func(size int64, database io.Reader) error {
		return snapshot.Write(file, info, stateText, size, io.TeeReader(database, keys))
	})
	// A backup takes no lock, so the key may have been rotated since the state was read.
	if err = cmp.Or(err, keys.refuseUnknown("etcd", saved.Cluster().Encryption)); err != nil {
		return err
	}
	return file.Finish()
}
