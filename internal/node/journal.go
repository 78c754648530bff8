package node

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
)

// maxEntry bounds one entry's JSON. journald cuts lines at 48 KiB.
const maxEntry = 16 << 20

// Query selects journal entries.
type Query struct {
	Units []string
	// Source, if set, is the identifier that the entries were logged under.
	Source string
	// Lines is how many of the newest to return. Below 0 it means all.
	Lines int
	// Since and Priority are in journalctl's words.
	Since    string
	Priority string
	// Follow continues after the newest entry. It is meant for use with After.
	Follow bool
	// After is the cursor of an entry. It overrides Lines and Since.
	After string
	// HideOwn leaves out the lines that kcl's own logins and polling cause. Lines counts the others.
	HideOwn bool
}

// Entry is one journal entry.
type Entry struct {
	Node     string    `json:"node"`
	Time     time.Time `json:"time,omitzero"`
	Unit     string    `json:"unit,omitempty"`
	Source   string    `json:"source"`
	Priority int       `json:"priority"`
	Message  string    `json:"message"`
	Cursor   string    `json:"cursor,omitempty"`
	// Event is the whole event, for an entry of the audit log.
	Event json.RawMessage `json:"event,omitempty"`
}

const (
	// PriorityWarning is syslog's number for a warning.
	PriorityWarning = 4
	// PriorityInfo is the priority of an entry that states none.
	PriorityInfo = 6
)

func (q Query) args() []string {
	args := asRoot("journalctl", "--output=json", "--all", "--no-pager", "--quiet",
		// Without it, following keeps to the current boot.
		"--merge",
		"--output-fields=MESSAGE,PRIORITY,SYSLOG_IDENTIFIER,UNIT,_SYSTEMD_UNIT,_COMM")
	for _, unit := range q.Units {
		args = append(args, "--unit="+unit)
	}
	if q.Source != "" {
		args = append(args, "--identifier="+q.Source)
	}
	if q.Priority != "" {
		args = append(args, "--priority="+q.Priority)
	}
	if q.Follow {
		args = append(args, "--follow")
	}
	if q.After != "" {
		// With a filter, --after-cursor skips an entry even if that is not the cursor's.
		return append(args, "--cursor="+q.After, "--no-tail")
	}
	if q.Since != "" {
		// Beside --since, --lines would give the oldest.
		return append(args, "--since="+q.Since, "--no-tail")
	}
	if q.Lines < 0 {
		return append(args, "--no-tail")
	}
	return append(args, "--lines="+strconv.Itoa(q.Lines))
}

// Journal reads a node's logs.
type Journal struct{ node *Client }

// Read calls each for every entry, oldest first, until each returns an error.
func (j Journal) Read(ctx context.Context, q Query, each func(Entry) error) error {
	hides := func(Entry) bool { return false }
	if q.HideOwn {
		hides = ownActivityOf(j.node.Key())
	}
	if q.Since == "" && !q.HideOwn || q.Lines < 0 || q.After != "" {
		return j.read(ctx, q, func(e Entry) error {
			if hides(e) {
				return nil
			}
			return each(e)
		})
	}
	newest, err := j.newest(ctx, q, hides)
	for i := 0; i < len(newest) && err == nil; i++ {
		err = each(newest[i])
	}
	return err
}

// newest returns the last q.Lines entries that are not hidden. journalctl cannot leave entries out, so it is asked for more until there are enough.
func (j Journal) newest(ctx context.Context, q Query, hides func(Entry) bool) (newest []Entry, err error) {
	const growth = 4
	for wanted := q.Lines; ; {
		read := 0
		// journalctl takes no larger number.
		q.Lines, newest = min(q.Lines, math.MaxInt32/growth)*growth, nil
		err = j.read(ctx, q, func(e Entry) error {
			if read++; !hides(e) {
				newest = append(newest, e)
				newest = newest[max(len(newest)-wanted, 0):]
			}
			return nil
		})
		if err != nil || len(newest) == wanted || read < q.Lines || q.Since != "" {
			return newest, err
		}
	}
}

// UnitNames lists the units that the node has, and those that have logged something and are gone.
func (j Journal) UnitNames(ctx context.Context) (names []string, err error) {
	out, err := j.node.script(ctx, "systemctl list-unit-files --no-legend --plain; journalctl --field=_SYSTEMD_UNIT; journalctl --field=UNIT")
	for line := range strings.Lines(out) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		names = append(names, name)
	}
	return names, err
}

// Follow is like Read, and continues with new entries for as long as the connection
// lasts. It moves q.After along, so that calling it again loses and repeats nothing.
func (j Journal) Follow(ctx context.Context, q *Query, each func(Entry) error) error {
	track := func(e Entry) error {
		q.After = e.Cursor
		return each(e)
	}
	if q.After == "" {
		// The journal's end is the place to continue from if no entry matches yet.
		var end string
		err := j.Read(ctx, Query{Lines: 1}, func(e Entry) error { end = e.Cursor; return nil })
		if err == nil {
			backlog := *q
			backlog.Follow = false
			err = j.Read(ctx, backlog, track)
		}
		if err != nil {
			return err
		}
		q.After = cmp.Or(q.After, end)
	}
	q.Follow = true
	return j.Read(ctx, *q, track)
}

func (j Journal) read(ctx context.Context, q Query, each func(Entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	defer reader.Close()
	read := failure.Guarded(func() error { return j.node.host.Exec(ctx, q.args(), nil, writer) })
	go func() { writer.CloseWithError(read()) }()

	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxEntry)
	for lines.Scan() {
		// What does not parse is a login banner, or a line cut by a lost connection.
		if entry, ok := parseEntry(j.node.Name, lines.Bytes()); ok && entry.Cursor != q.After {
			if err := each(entry); err != nil {
				return err
			}
		}
	}
	var exit *ExitError
	if errors.As(lines.Err(), &exit) && strings.Contains(exit.Stderr, "Failed to parse timestamp") {
		return failure.New(failure.BadInput, "%q is not a time", q.Since).WithFix(`Write one like 10m, yesterday or "2026-01-31 14:00".`)
	}
	if exit != nil && exit.Status > 128 {
		// A signal ended journalctl, as when the node shuts down.
		return j.node.ConnectionError(exit)
	}
	return lines.Err()
}

// field is a journal value: text, bytes if it is not printable, or a list of
// either if the field repeats.
type field string

func (f *field) UnmarshalJSON(data []byte) error {
	var (
		text     string
		bytes    []uint8
		repeated []field
	)
	switch {
	case json.Unmarshal(data, &text) == nil:
		*f = field(text)
	case json.Unmarshal(data, &bytes) == nil:
		*f = field(bytes)
	case json.Unmarshal(data, &repeated) == nil && len(repeated) > 0:
		*f = repeated[0]
	}
	return nil
}

func parseEntry(node string, line []byte) (Entry, bool) {
	var f map[string]field
	if json.Unmarshal(line, &f) != nil || f["__CURSOR"] == "" {
		return Entry{}, false
	}
	micros, _ := strconv.ParseInt(string(f["__REALTIME_TIMESTAMP"]), 10, 64)
	priority, err := strconv.Atoi(string(f["PRIORITY"]))
	if err != nil {
		priority = PriorityInfo
	}
	return Entry{
		Node: node, Time: time.UnixMicro(micros).UTC(), Priority: priority,
		Unit:    string(cmp.Or(f["UNIT"], f["_SYSTEMD_UNIT"])),
		Source:  string(cmp.Or(f["SYSLOG_IDENTIFIER"], f["_COMM"], "unknown")),
		Message: string(f["MESSAGE"]), Cursor: string(f["__CURSOR"]),
	}, true
}

// LastLines returns the end of the units' journal, or why it cannot be read.
func (j Journal) LastLines(ctx context.Context, units ...string) (lines []string) {
	err := j.Read(ctx, Query{Units: units, Lines: evidenceLines}, func(e Entry) error {
		lines = append(lines, e.Source+": "+e.Message)
		return nil
	})
	if err != nil {
		lines = append(lines, "no journal: "+err.Error())
	}
	return lines
}
