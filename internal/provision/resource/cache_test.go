package resource

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// labelCache returns a cache whose items are their own labels, and a counter of its listings.
func labelCache(items ...Label) (*Cache[Label], *int) {
	listings := 0
	return &Cache[Label]{
		Kind: Kind{Name: "thing"},
		List: func(context.Context) ([]Label, error) {
			listings++
			return slices.Clone(items), nil
		},
		Label:  func(l Label) Label { return l },
		Remove: func(context.Context, string) error { return nil },
	}, &listings
}

func TestACacheFollowsItsChangesAndListsAgainOnlyAfterAFailedCall(t *testing.T) {
	c, listings := labelCache(Label{ID: "a"}, Label{ID: "b"})
	expect := func(wantListings int, want ...Label) {
		t.Helper()
		if got, err := c.Labels(t.Context(), func(Label) bool { return true }); err != nil || !slices.Equal(got, want) || *listings != wantListings {
			t.Errorf("got %v and %v after %d listings, want %v after %d", got, err, *listings, want, wantListings)
		}
	}
	expect(1, Label{ID: "a"}, Label{ID: "b"})
	if err := errors.Join(c.Record(&Label{ID: "b", Name: "new"}, nil), c.Delete(t.Context(), "a")); err != nil {
		t.Fatal(err)
	}
	expect(1, Label{ID: "b", Name: "new"})
	if c.Record(nil, errors.New("no reply")) == nil {
		t.Error("the call's error was lost")
	}
	expect(2, Label{ID: "a"}, Label{ID: "b"})
}

func TestDuplicatesThatAreBothInUseNeedTheStateToTellThemApart(t *testing.T) {
	c, _ := labelCache()
	if _, _, err := c.EnsureOneOf(t.Context(), []Label{{ID: "a", InUse: true}, {ID: "b", InUse: true}}, "x", nil); err == nil {
		t.Error("one of two untracked duplicates was picked")
	}
	got, verdict, err := c.EnsureOneOf(t.Context(), []Label{{ID: "a", InUse: true}, {ID: "b", Tracked: true}}, "x", nil)
	if err != nil || !verdict.IsDone() || got.ID != "b" {
		t.Errorf("got %v and %v, want the tracked one", got, err)
	}
}

func TestPollsAreRareWhileManyChangesAreSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, listings := labelCache()
		pollFor10Seconds := func(change func()) int {
			*listings = 0
			for range 200 {
				c.Expire(PollAge)
				_, _ = c.All(t.Context())
				change()
				time.Sleep(50 * time.Millisecond)
			}
			return *listings
		}
		busy := pollFor10Seconds(func() { _ = c.Record(&Label{ID: "a"}, nil) })
		if idle := pollFor10Seconds(func() {}); busy != 5 || idle != 20 {
			t.Errorf("there were %d listings during the changes, and %d after them", busy, idle)
		}
	})
}
