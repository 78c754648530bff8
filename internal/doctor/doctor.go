// Package doctor runs read-only checks so that one fault gives one finding, and
// holds the checks that judge a node's host.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
)

const (
	checkTimeout = 20 * time.Second
	checksAtOnce = 32
)

// Outcome is how a check ended.
type Outcome string

// The outcomes of a check.
const (
	OK      Outcome = "ok"
	Finding Outcome = "finding"
	Skipped Outcome = "skipped"
)

// Result is what a check found.
type Result struct {
	// Check has the form kind or kind/node.
	Check   string  `json:"check"`
	Outcome Outcome `json:"outcome"`
	// Detail is what was seen: for a finding, the cause.
	Detail   string   `json:"detail,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
	Fix      string   `json:"fix,omitempty"`
	// Because names the finding for which the check was skipped.
	Because string `json:"because,omitempty"`
}

// Report is the result of every check, in order.
type Report struct {
	Cluster  string   `json:"cluster"`
	Findings int      `json:"findings"`
	Checks   []Result `json:"checks"`
	Advice   []Advice `json:"advice,omitempty"`
}

// Advice is something that a cluster could gain. It is no fault, and does not count as a finding.
type Advice struct {
	Subject string   `json:"subject"`
	Detail  string   `json:"detail"`
	Items   []string `json:"items,omitempty"`
	Fix     string   `json:"fix"`
}

// Probe changes nothing, and says what it saw. Its error is a finding.
type Probe func(ctx context.Context) (string, error)

// Check is one question about a cluster.
type Check struct {
	look                  Probe
	needs, follows, after []*Check
	done                  chan struct{}
	result                Result
}

// Needs skips c unless the others are ok.
func (c *Check) Needs(others ...*Check) *Check {
	c.needs = append(c.needs, others...)
	return c
}

// Follows lets c run whatever the others found. If it fails, and one of them is
// not ok, the failure counts as a symptom of that.
func (c *Check) Follows(others ...*Check) *Check {
	c.follows = append(c.follows, others...)
	return c
}

// After only makes c wait for the others.
func (c *Check) After(others ...*Check) *Check {
	c.after = append(c.after, others...)
	return c
}

// Suite is a list of checks. Each may refer only to those added before it.
type Suite struct {
	// Fix is the advice for a finding that brings none.
	Fix    string
	checks []*Check
}

// Add appends a check and returns it.
func (e *Suite) Add(name string, look Probe) *Check {
	c := &Check{look: look, done: make(chan struct{}), result: Result{Check: name}}
	e.checks = append(e.checks, c)
	return c
}

// NotApplicable returns a check that has passed and is in no exam, so that others can refer to it.
func NotApplicable() *Check {
	c := &Check{done: make(chan struct{}), result: Result{Outcome: OK}}
	close(c.done)
	return c
}

// Checks lists the checks that have been added so far.
func (e *Suite) Checks() []*Check { return slices.Clone(e.checks) }

// Run runs each check once, as soon as those that it refers to have ended.
func (e *Suite) Run(ctx context.Context) (report Report) {
	slots := make(chan struct{}, checksAtOnce)
	var group sync.WaitGroup
	for _, c := range e.checks {
		group.Go(func() {
			defer close(c.done)
			for _, earlier := range slices.Concat(c.needs, c.follows, c.after) {
				<-earlier.done
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			c.run(ctx, e.Fix)
		})
	}
	group.Wait()
	for _, c := range e.checks {
		if report.Checks = append(report.Checks, c.result); c.result.Outcome == Finding {
			report.Findings++
		}
	}
	return report
}

func (c *Check) run(ctx context.Context, fix string) {
	r := &c.result
	if r.Because = rootCause(c.needs); r.Because != "" {
		r.Outcome = Skipped
		return
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var seen string
	err := failure.Guarded(func() (err error) {
		seen, err = c.look(ctx)
		return err
	})()
	if err == nil {
		r.Outcome, r.Detail = OK, seen
		return
	}
	if r.Detail = err.Error(); ctx.Err() != nil {
		r.Detail = "no answer in " + checkTimeout.String() + ": " + r.Detail
	}
	if r.Because = rootCause(c.follows); r.Because != "" {
		r.Outcome = Skipped
		return
	}
	described := failure.Describe(err)
	r.Outcome, r.Evidence, r.Fix = Finding, described.Evidence, cmp.Or(described.Fix, fix)
}

// rootCause names the finding behind the first check that is not ok, if any.
func rootCause(checks []*Check) string {
	for _, c := range checks {
		if c.result.Outcome != OK {
			return cmp.Or(c.result.Because, c.result.Check)
		}
	}
	return ""
}

// Found starts a finding with its cause.
func Found(format string, args ...any) *failure.Error {
	return failure.New(failure.Failed, format, args...)
}
