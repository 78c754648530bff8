package journal

import (
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/node"
)

// maxMessage is more than any screen shows, and bounds the memory of a line.
const maxMessage = 600

type level int

const (
	info level = iota
	warning
	severe
)

// line is a journal entry as it is kept. Its text is not yet safe to show.
type line struct {
	time                        time.Time
	node, unit, source, message string
	level                       level
}

func newLine(e node.Entry) line {
	message := e.Message
	if len(message) > maxMessage {
		message = strings.Clone(message[:maxMessage])
	}
	return line{time: e.Time, node: e.Node, unit: e.Unit, source: e.Source, message: message, level: levelOf(e.Priority, message)}
}

// levelOf also reads the message: Kubernetes, containerd and etcd write their
// errors to the journal with the same priority as everything else.
func levelOf(priority int, message string) level {
	const syslogErr, syslogWarning = 3, 4
	klog := isKlog(message)
	start := message[:min(len(message), 64)]
	switch {
	case priority <= syslogErr, klog && (message[0] == 'E' || message[0] == 'F'),
		strings.Contains(start, "level=error"), strings.Contains(start, `"level":"error"`), strings.Contains(start, "FAILED"):
		return severe
	case priority == syslogWarning, klog && message[0] == 'W', strings.Contains(start, "level=warn"), strings.Contains(start, `"level":"warn"`):
		return warning
	}
	return info
}

// isKlog recognises Kubernetes' lines, which start like "E1225 ".
func isKlog(message string) bool {
	return len(message) > 5 && message[5] == ' ' && strings.IndexByte("IWEF", message[0]) >= 0 && strings.Trim(message[1:5], "0123456789") == ""
}

// withoutHeader drops the time and level that services put before a message,
// which the row shows already.
func withoutHeader(message string) string {
	if _, rest, found := strings.Cut(message, "] "); found && isKlog(message) {
		return unquoteStart(rest)
	}
	if _, rest, found := strings.Cut(message, `"msg":"`); found && strings.HasPrefix(message, `{"level":"`) {
		text, fields, _ := strings.Cut(rest, `"`)
		return text + " " + strings.Trim(fields, ",}")
	}
	if _, rest, found := strings.Cut(message, " msg="); found && strings.HasPrefix(message, `time="`) {
		return unquoteStart(rest)
	}
	return message
}

func unquoteStart(text string) string {
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return text
	}
	plain, _ := strconv.Unquote(quoted) // It has just been found to be quoted.
	return plain + text[len(quoted):]
}

// ring keeps the newest lines.
type ring struct {
	lines []line
	next  int
	size  int
}

func (r *ring) add(l line) {
	if len(r.lines) < r.size {
		r.lines = append(r.lines, l)
		return
	}
	r.lines[r.next] = l
	r.next = (r.next + 1) % r.size
}

// newest returns up to limit lines that the filter passes, the newest first.
func (r *ring) newest(limit int, f filter) (found []line) {
	for i := len(r.lines) - 1; i >= 0 && len(found) < limit; i-- {
		if l := &r.lines[(r.next+i)%len(r.lines)]; f.passes(l) {
			found = append(found, *l)
		}
	}
	return found
}

// filter chooses lines. Its texts are in lower case.
type filter struct {
	unit, text string
	errorsOnly bool
}

func (f filter) passes(l *line) bool {
	has := func(text, part string) bool { return part == "" || strings.Contains(strings.ToLower(text), part) }
	return (!f.errorsOnly || l.level == severe) && (has(l.unit, f.unit) || has(l.source, f.unit)) && has(l.message, f.text)
}
