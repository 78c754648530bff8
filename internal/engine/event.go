package engine

import (
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
)

// Schema is the version of the events' JSON form.
const Schema = 1

// Kind is the type of an event.
type Kind string

// The kinds of event. Every step ends with exactly one of StepDone, StepFailed
// and StepBlocked.
const (
	RunStarted   Kind = "run.started"
	StepStarted  Kind = "step.started"
	StepWaiting  Kind = "step.waiting"
	StepChanged  Kind = "step.changed"
	StepRetrying Kind = "step.retrying"
	StepDone     Kind = "step.done"
	StepFailed   Kind = "step.failed"
	StepBlocked  Kind = "step.blocked"
	RunFinished  Kind = "run.finished"
	// StepsAdded lists the steps of a stage that has begun.
	StepsAdded Kind = "steps.added"
	// StepProgress updates the progress of a wait whose reason has not changed.
	StepProgress Kind = "step.progress"
)

// Event is one thing that happened in a run. It never holds a secret.
type Event struct {
	Schema   int        `json:"schema"`
	Seq      int        `json:"seq"`
	Time     time.Time  `json:"time"`
	Kind     Kind       `json:"kind"`
	Step     string     `json:"step,omitempty"`
	Phase    Phase      `json:"phase,omitempty"`
	Node     string     `json:"node,omitempty"`
	Attempt  int        `json:"attempt,omitempty"`
	Message  string     `json:"message,omitempty"`
	Error    string     `json:"error,omitempty"`
	Fix      string     `json:"fix,omitempty"`
	Evidence []string   `json:"evidence,omitempty"`
	Steps    []StepInfo `json:"steps,omitempty"`
	// Progress says what is happening during a wait, if the step knows.
	Progress string `json:"progress,omitempty"`
	// Lag is an upper bound, in seconds, on the delay that polling, back-off and queueing added to a finished step.
	Lag float64 `json:"lag,omitempty"`
	// Cluster is set on the last event of a run that has a cluster's state.
	Cluster *Cluster `json:"cluster,omitempty"`
}

// Cluster identifies the cluster of a run.
type Cluster struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// API is the URL of the orchestrator's API, once the cluster has an address.
	API string `json:"api,omitempty"`
}

// StepInfo describes a step to the consumers of a run's events.
type StepInfo struct {
	ID    string   `json:"id"`
	Title string   `json:"title"`
	Phase Phase    `json:"phase"`
	Node  string   `json:"node,omitempty"`
	Needs []string `json:"needs,omitempty"`
	// Stage is set for a step that is made of others, whose IDs begin with its own and a colon.
	Stage bool `json:"stage,omitempty"`
}

// Kind is the kind of the step, without the stages that it is in.
func (s StepInfo) Kind() string { return kindOf(s.ID[strings.LastIndex(s.ID, ":")+1:]) }

func (s *Step) info() StepInfo {
	info := StepInfo{ID: s.path(), Stage: s.Expand != nil || s.replaysStage, Title: s.Title, Phase: s.Phase, Node: s.Node}
	for _, need := range s.needs {
		info.Needs = append(info.Needs, need.path())
	}
	return info
}

func (s *Step) event(kind Kind, message string) Event {
	return Event{Kind: kind, Step: s.path(), Phase: s.Phase, Node: s.Node, Message: message}
}

func (e Event) withError(err error) Event {
	if err != nil {
		described := failure.Describe(err)
		e.Error, e.Fix, e.Evidence = err.Error(), described.Fix, described.Evidence
	}
	return e
}

// emitter delivers events in order from one goroutine. Its queue has no bound,
// so that a slow terminal never slows a step.
type emitter struct {
	mu      sync.Mutex
	seq     int
	pending []Event
	wake    chan struct{}
	drained chan struct{}
}

func startEmitter(sink func(Event)) *emitter {
	e := &emitter{wake: make(chan struct{}, 1), drained: make(chan struct{})}
	go func() {
		defer close(e.drained)
		for range e.wake {
			for _, event := range e.take() {
				sink(event)
			}
		}
	}()
	return e
}

func (e *emitter) emit(event Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.seq++
	event.Schema, event.Seq, event.Time = Schema, e.seq, time.Now().UTC()
	e.pending = append(e.pending, event)
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *emitter) take() []Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	events := e.pending
	e.pending = nil
	return events
}

// close returns once every event has been delivered.
func (e *emitter) close() {
	close(e.wake)
	<-e.drained
}
