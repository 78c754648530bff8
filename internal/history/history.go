// Package history records which operations were run on a cluster, and by whom.
//
// The history is a file of JSON lines. Each operator's state directory and each control-plane node has one, and they are
// merged whenever two meet. It is not part of the state, whose versions must not change for a run that changes nothing.
package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// Limit is the number of entries that are kept.
const Limit = 200

// Done is the outcome of a run that succeeded.
const Done = "done"

// Entry is one run of an operation.
type Entry struct {
	Started time.Time `json:"started"`
	// Who is the OpenStack user and the host, as user@host.
	Who       string `json:"who"`
	Operation string `json:"operation"`
	// Subjects names what the plan changed, such as nodes and keys of the cluster file. It holds no values.
	Subjects string `json:"subjects,omitempty"`
	// Ended and Outcome are empty while the run lasts, and stay so if it is killed. Outcome is Done, or an error code.
	Ended   time.Time `json:"ended,omitzero"`
	Outcome string    `json:"outcome,omitempty"`
}

// Entries is a history, with the newest entry first.
type Entries []Entry

// Parse reads a history. It skips a line that is damaged.
func Parse(text []byte) (entries Entries) {
	for line := range bytes.Lines(text) {
		var e Entry
		if json.Unmarshal(line, &e) == nil && !e.Started.IsZero() {
			entries = append(entries, e)
		}
	}
	return entries
}

// Text is what Parse reads.
func (entries Entries) Text() []byte {
	var text bytes.Buffer
	for _, e := range entries {
		_ = json.NewEncoder(&text).Encode(e) // Every Entry can be encoded.
	}
	return text.Bytes()
}

// Merge returns the newest entries of all the histories. Of two entries for one run, it keeps the one that has ended.
func Merge(histories ...Entries) Entries {
	byRun := func(a, b Entry) int {
		return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(a.Who, b.Who), cmp.Compare(a.Operation, b.Operation))
	}
	all := slices.Concat(histories...)
	slices.SortFunc(all, func(a, b Entry) int { return cmp.Or(byRun(a, b), b.Ended.Compare(a.Ended)) })
	all = slices.CompactFunc(all, func(a, b Entry) bool { return byRun(a, b) == 0 })
	return all[:min(len(all), Limit)]
}
