package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/spec"
)

const (
	// keptEvents bounds the events in the report, and those that wait for the API to answer.
	keptEvents = 20
	// repeatAfter is how long a warning that stays true is not repeated. Kubernetes keeps an Event for that long.
	repeatAfter = time.Hour
	// maxMessage keeps an error that quotes much within what an Event may hold.
	maxMessage = 1000
)

// recorder tells people what the leader does: in the journal, as Events, and in the report that `kcl status` reads.
type recorder struct {
	config  Config
	source  *nodeState
	metrics *metrics

	mu     sync.Mutex
	report health.AgentReport
	// written is the digest of the report as the cluster has it.
	written string
	unsent  []unsentEvent
	// warned holds when each warning was last given.
	warned map[health.AgentEvent]time.Time
}

type unsentEvent struct {
	health.AgentEvent
	id string
}

// notef records something that the agent does. node may be empty.
func (r *recorder) notef(reason, node, format string, args ...any) {
	r.record(health.AgentEvent{Reason: reason, Node: node, Message: fmt.Sprintf(format, args...)})
}

// warnf records something that failed or was declined, unless it has just said the same.
func (r *recorder) warnf(reason, node, format string, args ...any) {
	r.record(health.AgentEvent{Reason: reason, Node: node, Message: fmt.Sprintf(format, args...), Warning: true})
}

func (r *recorder) record(e health.AgentEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	level := slog.LevelInfo
	if e.Warning {
		maps.DeleteFunc(r.warned, func(_ health.AgentEvent, at time.Time) bool { return time.Since(at) > repeatAfter })
		if _, repeated := r.warned[e]; repeated {
			return
		}
		r.warned[e], level = time.Now(), slog.LevelWarn
	}
	e.Time, e.Message = time.Now().UTC().Truncate(time.Second), r.clean(e.Message)
	r.config.Journal.Log(context.Background(), level, e.Message, "reason", e.Reason)
	r.metrics.events.WithLabelValues(e.Reason).Inc()
	r.report.Events, r.unsent = lastFew(append(r.report.Events, e)), lastFew(append(r.unsent, unsentEvent{e, strings.ToLower(rand.Text())}))
}

func lastFew[T any](items []T) []T { return items[max(len(items)-keptEvents, 0):] }

// clean removes secrets from a text, and shortens it.
func (r *recorder) clean(text string) string {
	latest, _ := r.source.current() // The last state that could be read knows the secrets.
	if text = redact.New(secrets.Saved(latest.store)...).Text(text); len(text) > maxMessage {
		return strings.ToValidUTF8(text[:maxMessage], "") + "…"
	}
	return text
}

// edit changes the report, and returns it.
func (r *recorder) edit(edit func(*health.AgentReport)) health.AgentReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.report)
	report := r.report
	report.Events, report.Repairs = slices.Clone(report.Events), slices.Clone(report.Repairs)
	return report
}

// localData returns the report's LocalData, which is replaced and never modified.
func (r *recorder) localData() map[string]string {
	return r.edit(func(*health.AgentReport) {}).LocalData
}

// recentRepairs returns the times at which the last hour's repairs began.
func (r *recorder) recentRepairs() []time.Time {
	return r.edit(func(report *health.AgentReport) {
		report.Repairs = slices.DeleteFunc(report.Repairs, func(began time.Time) bool { return time.Since(began) > time.Hour })
	}).Repairs
}

// flush sends what the cluster lacks. Whatever fails is sent again by the next call.
func (r *recorder) flush(ctx context.Context) {
	latest, _ := r.source.current()
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; len(r.unsent) > 0; r.unsent = r.unsent[1:] {
		e, server := r.unsent[0], ""
		if e.Node != "" {
			server = latest.store.Cluster().Name + "-" + e.Node
		}
		// An Event that the cluster refuses, as under a quota, is still in the journal and the report.
		if err := kubeagent.RecordEvent(ctx, latest.api, e.AgentEvent, server, e.id); failure.Is(err, failure.Transient) {
			return
		}
	}
	if digest := spec.Digest(r.report); digest != r.written && kubeagent.WriteReport(ctx, latest.api, r.report) == nil {
		r.written = digest
	}
}

// seen takes the report as the cluster has it, which a restore or a person may have changed.
func (r *recorder) seen(report health.AgentReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written = spec.Digest(report)
}

// explain returns an error as sentences, with its advice.
func explain(err error) string {
	cause := strings.TrimRight(strings.TrimSuffix(err.Error(), "; nothing was changed"), ".")
	return strings.TrimSpace(cause + ". " + failure.Describe(err).Fix)
}
