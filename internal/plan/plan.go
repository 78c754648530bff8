// Package plan describes what an operation would do, and decides which of its changes are destructive.
package plan

import (
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
)

// Fact is one thing that kcl found or chose.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Plan is what an operation would do.
type Plan struct {
	Operation string           `json:"operation"`
	Cluster   string           `json:"cluster"`
	Facts     []Fact           `json:"facts"`
	Warnings  []string         `json:"warnings,omitempty"`
	Steps     []engine.Planned `json:"steps"`
	// Changes lists what an operation on a running cluster sets out to do.
	Changes []Change `json:"changes,omitempty"`
	// Verifies is set if the run tests the cluster even when there is nothing to change.
	Verifies bool `json:"verifies,omitempty"`
	// Down names the nodes that the operation skips, because they are down.
	Down []string `json:"down,omitempty"`
	// Removes lists the resources that a delete removes.
	Removes []resource.Resource `json:"removes,omitempty"`
	// Keeps lists the resources that refer to the cluster and that a delete leaves. A run updates it.
	Keeps []teardown.Kept `json:"keeps,omitempty"`
}

// Settled reports whether every step is done already.
func (p Plan) Settled() bool {
	return len(p.Changes) == 0 && !slices.ContainsFunc(p.Steps, func(s engine.Planned) bool { return s.Outlook != engine.IsDone })
}

// Idle reports whether a run has nothing at all to do.
func (p Plan) Idle() bool { return p.Settled() && !p.Verifies }

// The signs of a Change.
const (
	Adds    = "+"
	Removes = "-"
	Alters  = "~"
)

// Change is one line of a plan's diff.
type Change struct {
	Sign    string `json:"sign"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Details are further lines, such as the diff of a file, or the data that a node holds.
	Details []string `json:"details,omitempty"`
	// Destructive changes lose data or remove a protection.
	Destructive bool `json:"destructive,omitempty"`
	// Requested is set on a destructive change that the command itself asks for, as `kcl replace` asks for a node's removal.
	Requested bool `json:"requested,omitempty"`
	// LastResort is set on a change that is made only if the less harmful ones do not help.
	LastResort bool `json:"lastResort,omitempty"`
}

// Alters reports whether the plan is for a running cluster, and so reads as a diff.
func (p Plan) Alters() bool {
	return !slices.Contains([]string{Create, Delete, Unprotect}, p.Operation)
}

// AddFact adds something that kcl found or chose.
func (p *Plan) AddFact(name, value string) { p.Facts = append(p.Facts, Fact{Name: name, Value: value}) }

// Warn adds warnings.
func (p *Plan) Warn(warnings ...string) { p.Warnings = append(p.Warnings, warnings...) }

// AddChanges adds lines to the diff.
func (p *Plan) AddChanges(changes ...Change) { p.Changes = append(p.Changes, changes...) }

// The operations whose names matter beyond their own package.
const (
	Create    = "create"
	Apply     = "apply"
	Delete    = "delete"
	Unprotect = "unprotect"
	Repair    = "repair"
	Reboot    = "reboot"
	Stop      = "stop"
	Start     = "start"
	Restore   = "restore"
)

// Words joins items with spaces.
func Words[T any](items []T) string { return strings.Trim(fmt.Sprint(items), "[]") }

// FirstFew returns a line for each of the first items, and one that counts the rest.
func FirstFew(prefix string, items []string) (lines []string) {
	const most = 10
	for _, item := range items[:min(len(items), most)] {
		lines = append(lines, prefix+item)
	}
	if len(items) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(items)-most))
	}
	return lines
}
