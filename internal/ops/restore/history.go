package restore

import (
	"context"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
)

// repeatWindow is how long after a restore of the latest snapshot the same command counts as its retry, and succeeds with no change.
const repeatWindow = time.Hour

// history decides whether a command begins a new restore or only finishes the last one. A new restore discards what has
// been written since, so a command that is merely run again must never begin one.
type history struct {
	last state.Restore
	// lookup is the finder's, and again is the option.
	lookup string
	again  bool
	now    time.Time
	// members counts the control-plane nodes, and gone those of them that have no server.
	members, gone int
	// damage says what has happened to etcd since it was started from the last snapshot, if anything has.
	damage func(context.Context) string
}

// isRepeat reports whether this command has already started etcd from a snapshot. Running it again must then finish
// that restore, although the restored cluster has taken newer snapshots since.
func (h history) isRepeat() bool {
	started := h.last.Stage == state.Starting || h.last.Stage == state.Settling || h.last.Stage == state.Restored
	return started && h.lookup != "" && (h.lookup == h.last.Source || h.lookup == latestSnapshot && h.last.Latest)
}

// isNew reports whether restoring the snapshot, which is nil if none is named, is a new restore.
func (h history) isNew(ctx context.Context, s *source) (bool, error) {
	// One that has stopped nothing may have been abandoned, and the members may have changed since.
	stoppedNothing := h.last.Stage == state.Preparing
	differs := s != nil && s.Digest != h.last.Digest
	// The restored cluster's own timer overwrites the copies in object storage.
	overwritten := differs && !stoppedNothing && s.name == h.last.Source && strings.HasPrefix(s.name, snapshots.ObjectStorage+"/")
	switch {
	case overwritten && !h.again && h.gone < h.members:
		return false, failure.New(failure.Refused, "%s has been overwritten since it was restored, and now holds a snapshot of %s", h.last.Source, snapshots.FormatTime(s.Taken)).
			WithFix("`kcl restore` alone finishes that restore. To roll back to this snapshot, pass --again.")
	case differs, s != nil && stoppedNothing:
		return true, nil
	case s == nil && (stoppedNothing || h.last.Stage == state.Replacing && h.gone > 0):
		return false, failure.New(failure.BadInput, "not every node has the snapshot yet, and no snapshot was specified").WithFix("Specify the snapshot again. It was %s.", h.last.Source)
	case h.last.Stage == state.Replacing:
		return false, nil
	}
	return h.startsOver(ctx, s)
}

// startsOver reports whether the last restore, which has already started etcd, is to be done again from its beginning.
func (h history) startsOver(ctx context.Context, s *source) (bool, error) {
	finished, damage := h.last.Stage == state.Restored, h.damage(ctx)
	switch {
	case (s != nil || h.lookup != "") && (h.gone == h.members || h.again && (damage != "" || finished)):
		return true, nil
	case damage != "":
		return false, failure.New(failure.Refused, "%s was restored at %s, and %s", h.last.Source, snapshots.FormatTime(h.last.Began), damage).
			WithFix("While etcd has a quorum, `kcl repair` loses no data. To restore once more, pass --again with the snapshot's name or with --snapshot latest.")
	case h.lookup == latestSnapshot && finished && h.now.Sub(h.last.Began) > repeatWindow:
		return false, failure.New(failure.Refused, "the latest snapshot was restored before, at %s; nothing was changed", snapshots.FormatTime(h.last.Began)).
			WithFix("To roll the cluster back to the snapshot that is the latest now, pass --again.")
	}
	return false, ctx.Err()
}
