package node

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
)

//go:embed assets/audit-log.sh
var auditLogScript string

// Audit is Journal for the API server's audit log at a path. Of the query it takes Lines, Since and Follow. It moves
// q.After along, which holds the time of the last entry, so that calling it again resumes there.
func (j Journal) Audit(ctx context.Context, file string, q *Query, each func(Entry) error) error {
	since, err := j.auditStart(ctx, *q)
	if err != nil {
		return err
	}
	lines, follow := q.Lines, ""
	if q.After != "" {
		lines = -1
	}
	if q.Follow {
		follow = "follow"
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	defer reader.Close()
	args := asRoot("sh", "-c", auditLogScript, "audit-log", file, strconv.Itoa(lines), strconv.FormatInt(max(since.Unix(), 0), 10), follow)
	read := failure.Guarded(func() error { return j.node.host.Exec(ctx, args, nil, writer) })
	go func() { writer.CloseWithError(read()) }()

	events := bufio.NewScanner(reader)
	events.Buffer(nil, maxEntry)
	for events.Scan() {
		if entry, ok := parseAuditEvent(j.node.Name, events.Bytes()); ok && entry.Time.After(since) {
			q.After = entry.Time.Format(time.RFC3339Nano)
			if err := each(entry); err != nil {
				return err
			}
		}
	}
	if exit := new(ExitError); errors.As(events.Err(), &exit) && exit.Status > 128 {
		// A signal ended the command, as when the node shuts down.
		return j.node.ConnectionError(exit)
	}
	return events.Err()
}

// auditStart returns the time after which events are wanted, by the node's clock.
func (j Journal) auditStart(ctx context.Context, q Query) (time.Time, error) {
	if q.After != "" {
		return time.Parse(time.RFC3339Nano, q.After)
	}
	if q.Since == "" {
		return time.Time{}, nil
	}
	when := q.Since
	if ago, err := time.ParseDuration(when); err == nil {
		when = fmt.Sprintf("%.3f seconds ago", ago.Abs().Seconds())
	} else if when == "today" || when == "yesterday" {
		// journalctl starts these at midnight, and date at the present time of day.
		when += " 00:00"
	}
	out, err := j.node.Run(ctx, "date", "--date="+when, "+%s")
	if exited(err) {
		return time.Time{}, failure.New(failure.BadInput, "%q is not a time", q.Since).WithFix(`Write one like 10m, yesterday or "2026-01-31 14:00".`)
	} else if err != nil {
		return time.Time{}, err
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(out), 10, 64)
	return time.Unix(seconds, 0), err
}

// auditEvent has the fields of an audit.k8s.io Event that make up its summary.
type auditEvent struct {
	Stage, Verb, RequestURI string
	StageTimestamp          time.Time
	SourceIPs               []string
	User, ImpersonatedUser  struct{ Username string }
	ObjectRef               struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus          struct{ Code int }
}

// parseAuditEvent fails for a line that a lost connection or a full disk has cut.
func parseAuditEvent(node string, line []byte) (Entry, bool) {
	var event auditEvent
	if json.Unmarshal(line, &event) != nil || event.StageTimestamp.IsZero() {
		return Entry{}, false
	}
	return Entry{Node: node, Time: event.StageTimestamp, Source: "audit", Priority: PriorityInfo, Message: event.summary(), Event: bytes.Clone(line)}, true
}

// summary says who did what, and with which result.
func (e auditEvent) summary() string {
	words := []string{cmp.Or(e.User.Username, "(unauthenticated)")}
	if e.ImpersonatedUser.Username != "" {
		words = append(words, "as", e.ImpersonatedUser.Username)
	}
	ref := e.ObjectRef
	words = append(words, e.Verb, cmp.Or(path.Join(ref.Resource, ref.Subresource), e.RequestURI), ref.Name)
	if ref.Namespace != "" {
		words = append(words, "in", ref.Namespace)
	}
	// The last address is the connection's. The client can claim the others in a header.
	if len(e.SourceIPs) > 0 {
		words = append(words, "from", e.SourceIPs[len(e.SourceIPs)-1])
	}
	// Splitting also keeps a name with a line break from posing as another event.
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ") + ": " + e.result()
}

func (e auditEvent) result() string {
	if e.ResponseStatus.Code == 0 {
		return e.Stage
	}
	return strconv.Itoa(e.ResponseStatus.Code)
}
