package restore

import (
	"context"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

func TestOnlyAnotherSnapshotOrAgainBeginsANewRestore(t *testing.T) {
	now := time.Now()
	same, newer := &source{name: "swift/3", Archive: &snapshot.Archive{Digest: "a"}}, &source{name: "swift/3", Archive: &snapshot.Archive{Digest: "b"}}
	other := &source{name: "backup.age", Archive: &snapshot.Archive{Digest: "b"}}
	for name, c := range map[string]struct {
		history
		stage        state.RestoreStage
		source       *source
		damage, want string
	}{
		"another snapshot":              {stage: state.Restored, source: other, want: "new"},
		"the same snapshot":             {stage: state.Restored, source: same, want: "resumes"},
		"the same snapshot, --again":    {history: history{again: true}, stage: state.Restored, source: same, want: "new"},
		"--again while it settles":      {history: history{again: true}, stage: state.Settling, source: same, want: "resumes"},
		"nothing was stopped":           {stage: state.Preparing, source: same, want: "new"},
		"no name, nothing was stopped":  {stage: state.Preparing, want: "no snapshot was specified"},
		"no name, while it replaces":    {stage: state.Replacing, want: "resumes"},
		"no name, and a server is gone": {history: history{gone: 1}, stage: state.Replacing, want: "no snapshot was specified"},
		"an overwritten copy":           {stage: state.Restored, source: newer, want: "has been overwritten"},
		"an overwritten copy, --again":  {history: history{again: true}, stage: state.Restored, source: newer, want: "new"},
		"damage since":                  {history: history{gone: 1}, stage: state.Restored, source: same, damage: "a server has gone", want: "a server has gone"},
		"every server is gone":          {history: history{gone: 3}, stage: state.Restored, source: same, damage: "a server has gone", want: "new"},
		"latest, a day later":           {history: history{lookup: latestSnapshot, now: now.Add(24 * time.Hour)}, stage: state.Restored, source: same, want: "was restored before"},
		"latest, a minute later":        {history: history{lookup: latestSnapshot, now: now.Add(time.Minute)}, stage: state.Restored, source: same, want: "resumes"},
	} {
		h := c.history
		h.last, h.members = state.Restore{Source: "swift/3", Digest: "a", Stage: c.stage, Began: now}, 3
		h.damage = func(context.Context) string { return c.damage }
		got := "resumes"
		if isNew, err := h.isNew(t.Context(), c.source); err != nil {
			got = err.Error()
		} else if isNew {
			got = "new"
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
