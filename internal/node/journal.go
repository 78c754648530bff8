package node

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strconv"
	"time"
)

// maxEntry bounds one entry's JSON. journald cuts lines at 48 KiB.
const maxEntry = 16 << 20

// Query selects journal entries.
type Query struct {
	Units []string
	// Lines is how many of the newest to return. Below 0 it means all.
	Lines int
	// Since and Priority are in journalctl's words.
	Since    string
	Priority string
	Follow   bool
	// After is the cursor of an entry. It overrides Lines and Since.
	After string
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
}

// PriorityInfo is the priority of an entry that states none.
const PriorityInfo = 6

func (q Query) args() []string {
	args := asRoot("journalctl", "--output=json", "--all", "--no-pager", "--quiet",
		"--output-fields=MESSAGE,PRIORITY,SYSLOG_IDENTIFIER,UNIT,_SYSTEMD_UNIT,_COMM")
	for _, unit := range q.Units {
		args = append(args, "--unit="+unit)
	}
	if q.Priority != "" {
		args = append(args, "--priority="+q.Priority)
	}
	if q.Follow {
		args = append(args, "--follow")
	}
	if q.After != "" {
		return append(args, "--after-cursor="+q.After, "--no-tail")
	}
	if q.Since != "" {
		args = append(args, "--since="+q.Since)
	}
	if q.Lines < 0 {
		return append(args, "--no-tail")
	}
	return append(args, "--lines="+strconv.Itoa(q.Lines))
}

// Journal calls each for every entry, oldest first, until each returns an error.
func (c *Client) Journal(ctx context.Context, q Query, each func(Entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(c.stream(ctx, q.args(), nil, writer)) }()

	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxEntry)
	for lines.Scan() {
		// What does not parse is a login banner, or a line cut by a lost connection.
		if entry, ok := parseEntry(c.Name, lines.Bytes()); ok {
			if err := each(entry); err != nil {
				return err
			}
		}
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
