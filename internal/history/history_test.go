package history

import (
	"slices"
	"testing"
	"time"
)

func at(minute int) time.Time { return time.Date(2030, 1, 2, 10, minute, 0, 0, time.UTC) }

func TestMergeKeepsEachRunOnceWithItsOutcome(t *testing.T) {
	begun := Entry{Started: at(1), Who: "a@laptop", Operation: "scale"}
	ended := begun
	ended.Ended, ended.Outcome = at(2), Done
	other := Entry{Started: at(3), Who: "b@desk", Operation: "reboot"}
	for _, merged := range []Entries{Merge(Entries{begun}, Entries{other, ended}), Merge(Entries{ended, other}, Entries{begun, other})} {
		if !slices.Equal(merged, Entries{other, ended}) {
			t.Errorf("merged: %v", merged)
		}
	}
}

func TestOnlyTheNewestEntriesAreKept(t *testing.T) {
	var entries Entries
	for i := range Limit + 5 {
		entries = Merge(entries, Entries{{Started: at(i)}})
	}
	if len(entries) != Limit || !entries[0].Started.Equal(at(Limit+4)) || !entries[Limit-1].Started.Equal(at(5)) {
		t.Errorf("%d entries, from %v", len(entries), entries[0].Started)
	}
}

func TestADamagedLineLosesNoOther(t *testing.T) {
	entries := Entries{{Started: at(2), Who: "a\nb"}, {Started: at(1), Ended: at(2), Outcome: "locked"}}
	text := slices.Concat(entries[:1].Text(), []byte("{\"started\": \"20\n{}\n"), entries[1:].Text())
	if found := Parse(text); !slices.Equal(found, entries) {
		t.Errorf("read %v", found)
	}
}
