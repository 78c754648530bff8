package snapshot

import (
	"context"
	_ "embed"
	"io"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
)

//go:embed assets/kcl-restore.sh
var restoreScript string

const restoreScriptPath = bootstrap.BinDir + "/kcl-restore"

// RestoreTool is what a node needs for a restore, beside etcdutl.
func (o Owner) RestoreTool() bootstrap.Config {
	return bootstrap.Merge(o.Tool(), bootstrap.Config{Files: []bootstrap.File{bootstrap.Script("kcl-restore", restoreScript)}})
}

// NextRevision returns the revision at which a restored etcd starts. Watchers relist only if it is higher than every revision that
// they have seen, including those from before earlier restores. It is therefore derived from the clock, and grows faster than etcd can
// write.
func NextRevision(now time.Time, previous int64) int64 {
	const perMillisecond, margin = 20, 1_000_000_000
	return max(now.UnixMilli()*perMillisecond, previous+margin)
}

// Restore is one member's part in a restore.
type Restore struct {
	SSH    *node.Client
	Member etcd.Member
	// Members, Token and Revision are the same for all members.
	Members  []etcd.Member
	Token    string
	Revision int64
}

func (r Restore) answer(ctx context.Context, args ...string) (string, error) {
	out, err := r.SSH.Sudo(ctx, append([]string{restoreScriptPath}, args...)...)
	return strings.TrimSpace(out), err
}

// run uses a transient unit, so that a lost connection cannot interrupt a stage.
func (r Restore) run(ctx context.Context, args ...string) error {
	return r.SSH.Units.Run(ctx, "kcl-restore.service", append([]string{restoreScriptPath}, args...)...)
}

// Prepared checks that the node has built a new data directory from the database. It stops no service. The database is nil if it is
// not available to this run.
func (r Restore) Prepared(database *io.SectionReader) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if stage, err := r.answer(ctx, "stage", r.Token); err != nil || stage != "none" {
			return engine.Done(""), err
		}
		if database == nil {
			return engine.Verdict{}, failure.New(failure.Refused, "%s does not have the snapshot yet", r.SSH.Name).WithFix("Run `kcl restore` again, and name it.")
		}
		return engine.Change("restore an etcd member from the snapshot", func(ctx context.Context) error {
			if err := r.run(ctx, "room", strconv.FormatInt(database.Size(), 10)); err != nil {
				return err
			}
			path := "/var/lib/etcd/restore-" + r.Token + "/etcd.db"
			if err := r.SSH.Files.Upload(ctx, path, database.Size(), io.NewSectionReader(database, 0, database.Size())); err != nil {
				return err
			}
			_, peerURL, _ := strings.Cut(etcd.Peers([]etcd.Member{r.Member}), "=")
			return r.run(ctx, "prepare", r.Token, r.Member.Name, peerURL, etcd.Peers(r.Members), strconv.FormatInt(r.Revision, 10))
		}), nil
	}
}

// Halted stops etcd, flanneld, the kubelet and the control plane, and keeps each stopped until it is Released. It acts once in every
// run.
func (r Restore) Halted() engine.Check {
	halted := false
	return func(context.Context) (engine.Verdict, error) {
		if halted {
			return engine.Done(""), nil
		}
		return engine.Change("stop etcd and the control plane", func(ctx context.Context) error {
			err := r.run(ctx, "halt")
			halted = err == nil
			return err
		}), nil
	}
}

// Swapped checks that the prepared data directory is in place. The previous data is saved first.
func (r Restore) Swapped(ctx context.Context) (engine.Verdict, error) {
	if stage, err := r.answer(ctx, "stage", r.Token); err != nil || stage == "swapped" {
		return engine.Done(""), err
	}
	return engine.Change("save etcd's data, and put the snapshot's in its place", func(ctx context.Context) error { return r.run(ctx, "swap", r.Token) }), nil
}

// HasRestoredData fails unless the member's data comes from this restore. It never restores the data again, because the other members
// may have accepted writes since.
func (r Restore) HasRestoredData(ctx context.Context) (engine.Verdict, error) {
	stage, err := r.answer(ctx, "stage", r.Token)
	if err == nil && stage != "swapped" {
		err = failure.New(failure.Refused, "%s has lost the data that was restored to it", r.SSH.Name).
			WithFix("Start over: run `kcl restore --again` with the snapshot. That first saves what the other members hold.")
	}
	return engine.Done(""), err
}

// Released checks that a unit which Halted stopped runs again.
func (r Restore) Released(unit string) engine.Check {
	return engine.Sequence(r.MayStart(unit), r.SSH.Units.Running(unit))
}

// MayStart only lets the unit start. It is for a unit that something else starts.
func (r Restore) MayStart(unit string) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		if held, err := r.answer(ctx, "held", unit); err != nil || held == "no" {
			return engine.Done(""), err
		}
		return engine.Change("let "+unit+" start", func(ctx context.Context) error { return r.run(ctx, "release", unit) }), nil
	})
}
