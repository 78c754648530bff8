package node

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
)

// logCommand returns the command that prints a log file: that many lines or -1 for all, none before that Unix time, and "follow" or nothing.
type logCommand func(lines, since, follow string) []string

// readFile reads a log that is not in the journal. It moves q.After along, which holds the time of the last entry.
func (j Journal) readFile(ctx context.Context, q *Query, command logCommand, parse func([]byte) (Entry, bool), each func(Entry) error) error {
	since, err := j.fileStart(ctx, *q)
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
	args := asRoot(command(strconv.Itoa(lines), strconv.FormatInt(max(since.Unix(), 0), 10), follow)...)
	read := failure.Guarded(func() error { return j.node.host.Exec(ctx, args, nil, writer) })
	go func() { writer.CloseWithError(read()) }()

	scanner := bufio.NewScanner(reader)
	scanner.Buffer(nil, maxEntry)
	for scanner.Scan() {
		if entry, ok := parse(scanner.Bytes()); ok && entry.Time.After(since) {
			q.After = entry.Time.Format(time.RFC3339Nano)
			if err := each(entry); err != nil {
				return err
			}
		}
	}
	if exit := new(ExitError); errors.As(scanner.Err(), &exit) && exit.Status > 128 {
		// A signal ended the command, as when the node shuts down.
		return j.node.ConnectionError(exit)
	}
	return scanner.Err()
}

// fileStart returns the time after which lines are wanted, by the node's clock.
func (j Journal) fileStart(ctx context.Context, q Query) (time.Time, error) {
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
