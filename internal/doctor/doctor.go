// Package doctor runs read-only checks in dependency order, so that one fault gives one finding. It also holds the checks of a node's
// disks, MTU and clock.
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

// Advice is a possible improvement. It is not a fault, and does not count as a finding.
type Advice struct {
	Subject string   `json:"subject"`
	Detail  string   `json:"detail"`
	Items   []string `json:"items,omitempty"`
	Fix     string   `json:"fix"`
}

// Probe observes something without changing it, and describes what it saw. Its error is a finding.
type Probe func(ctx context.Context) (string, error)

// Check is one question about a cluster.
type Check struct {
	probe                 Probe
	needs, follows, after []*Check
	done                  chan struct{}
	result                Result
}

// Needs skips c unless the others are ok.
func (c *Check) Needs(others ...*Check) *Check {
	c.needs = append(c.needs, others...)
	return c
}

// Follows lets c run whatever the others found. If c fails while one of them is not ok, its failure counts as a symptom of that one.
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
	// Fix is the advice for a finding that has none of its own.
	Fix    string
	checks []*Check
}

// Add appends a check and returns it.
func (s *Suite) Add(name string, probe Probe) *Check {
	c := &Check{probe: probe, done: make(chan struct{}), result: Result{Check: name}}
	s.checks = append(s.checks, c)
	return c
}

// NotApplicable returns a check that has passed and is in no suite, so that others can refer to it.
func NotApplicable() *Check {
	c := &Check{done: make(chan struct{}), result: Result{Outcome: OK}}
	close(c.done)
	return c
}

// Checks lists the checks that have been added so far.
func (s *Suite) Checks() []*Check { return slices.Clone(s.checks) }

// Run runs each check once, as soon as those that it refers to have ended.
func (s *Suite) Run(ctx context.Context) (report Report) {
	slots := make(chan struct{}, checksAtOnce)
	var group sync.WaitGroup
	for _, c := range s.checks {
		group.Go(func() {
			defer close(c.done)
			for _, earlier := range slices.Concat(c.needs, c.follows, c.after) {
				<-earlier.done
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			c.run(ctx, s.Fix)
		})
	}
	group.Wait()
	for _, c := range s.checks {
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
		seen, err = c.probe(ctx)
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
