package plan

import (
	"slices"

	"example.com/kcl/internal/failure"
)

// A change is destructive if it loses data or removes a protection. It is in the plan by name, and it needs the user's
// consent: an answer on the terminal, --allow-destroy, or a command that asks for that very change. A destructive change
// that is not in the plan stops the run.

// Unrequested lists the destructive changes that are certain to be made, and that the command itself does not ask for.
func (p Plan) Unrequested() []Change {
	return slices.DeleteFunc(p.DestructiveChanges(), func(c Change) bool { return c.Requested || c.LastResort })
}

// DestructiveChanges lists the destructive changes, and the destructive steps that none of them accounts for.
func (p Plan) DestructiveChanges() []Change {
	changes := slices.DeleteFunc(slices.Clone(p.Changes), func(c Change) bool { return !c.Destructive })
	for _, step := range p.Steps {
		if step.Destructive && !p.AddsNode(step.Subject) && !slices.ContainsFunc(changes, func(c Change) bool { return c.Subject == step.Subject }) {
			changes = append(changes, Change{Sign: Removes, Subject: step.Subject, Text: step.Message, Destructive: true, Requested: p.OnlyDestroys()})
		}
	}
	return changes
}

// OnlyDestroys reports whether the whole purpose of the command is a destructive change.
func (p Plan) OnlyDestroys() bool { return p.Operation == Delete || p.Operation == Unprotect }

// AddsNode reports whether the plan adds that node. What an earlier attempt left of such a node holds no user data.
func (p Plan) AddsNode(subject string) bool {
	return slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Sign == Adds && c.Subject == subject })
}

// RefuseUnrequested returns the error for a run that has neither a confirmation nor --allow-destroy. It is nil if the plan needs neither.
func (p Plan) RefuseUnrequested() error {
	var lines []string
	for _, c := range p.Unrequested() {
		lines = append(lines, c.Sign+" "+c.Subject+": "+c.Text)
	}
	if lines == nil {
		return nil
	}
	fix := "If you intend that, also pass --allow-destroy."
	if p.Operation == Create || p.Operation == Apply {
		fix += " If the file is out of date, `kcl config` prints the current one."
	}
	return failure.New(failure.Refused, "this would lose data or remove a protection in cluster %s; nothing was changed", p.Cluster).WithCode(failure.CodeDestructive).WithEvidence(lines).WithFix("%s", fix)
}

// MarkDestructive marks the line about a subject as destructive, or adds one.
func (p *Plan) MarkDestructive(subject, text string) {
	if i := slices.IndexFunc(p.Changes, func(c Change) bool { return c.Subject == subject }); i >= 0 {
		p.Changes[i].Text += ": " + text
		p.Changes[i].Destructive = true
		return
	}
	p.Changes = append(p.Changes, Change{Sign: Alters, Subject: subject, Text: text, Destructive: true})
}
