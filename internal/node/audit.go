package node

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"path"
	"strconv"
	"strings"
	"time"
)

//go:embed assets/audit-log.sh
var auditLogScript string

// Audit is Journal for the API server's audit log at a path. Of the query it takes Lines, Since and Follow. It moves
// q.After along, which holds the time of the last entry, so that calling it again resumes there.
func (j Journal) Audit(ctx context.Context, file string, q *Query, each func(Entry) error) error {
	command := func(lines, since, follow string) []string {
		return []string{"sh", "-c", auditLogScript, "audit-log", file, lines, since, follow}
	}
	return j.readFile(ctx, q, command, func(line []byte) (Entry, bool) { return parseAuditEvent(j.node.Name, line) }, each)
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
