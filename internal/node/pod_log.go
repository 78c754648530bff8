package node

import (
	"context"
	_ "embed"
	"strings"
	"time"
)

//go:embed assets/pod-log.sh
var podLogScript string

// StaticPod is Journal for the log of a static pod in kube-system. It reads the kubelet's files, and so works while the API is down.
// It takes the same fields of the query as Audit does.
func (j Journal) StaticPod(ctx context.Context, name string, q *Query, each func(Entry) error) error {
	command := func(lines, _, follow string) []string {
		return []string{"sh", "-c", podLogScript, "pod-log", name, lines, follow}
	}
	return j.readFile(ctx, q, command, func(line []byte) (Entry, bool) { return parseContainerLine(j.node.Name, name, string(line)) }, each)
}

// parseContainerLine reads the CRI's format: a time, a stream, a tag and the text.
func parseContainerLine(node, container, line string) (Entry, bool) {
	fields := strings.SplitN(line, " ", 4)
	at, err := time.Parse(time.RFC3339Nano, fields[0])
	if err != nil || len(fields) < 4 {
		return Entry{}, false
	}
	return Entry{Node: node, Time: at.UTC(), Source: container, Priority: PriorityInfo, Message: fields[3]}, true
}
