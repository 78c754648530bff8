package lifecycle

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// A change is destructive if it loses data or removes a protection. It is in the plan by name, and it needs the user's
// consent: an answer on the terminal, --allow-destroy, or a command that asks for that very change. A destructive change
// that is not in the plan stops the run.

// Unrequested lists the destructive changes that are certain to be made, and that the command itself does not ask for.
func (p Plan) Unrequested() []Change {
	return slices.DeleteFunc(p.destructive(), func(c Change) bool { return c.Requested || c.LastResort })
}

// destructive lists the destructive changes, and the destructive steps that none of them accounts for.
func (p Plan) destructive() []Change {
	changes := slices.DeleteFunc(slices.Clone(p.Changes), func(c Change) bool { return !c.Destructive })
	for _, step := range p.Steps {
		if step.Destructive && !p.builds(step.Subject) && !slices.ContainsFunc(changes, func(c Change) bool { return c.Subject == step.Subject }) {
			changes = append(changes, Change{Sign: Removes, Subject: step.Subject, Text: step.Message, Destructive: true, Requested: p.onlyDestroys()})
		}
	}
	return changes
}

// onlyDestroys is true of the commands whose whole purpose is a destructive change.
func (p Plan) onlyDestroys() bool { return p.Operation == opDelete || p.Operation == opUnprotect }

// builds is true of a node that the plan adds. What an earlier attempt left of it holds nobody's data.
func (p Plan) builds(subject string) bool {
	return slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Sign == Adds && c.Subject == subject })
}

// RefuseUnrequested is the error of a run that nobody was asked about, and that has no --allow-destroy. It is nil if the plan needs neither.
func (p Plan) RefuseUnrequested() error {
	var lines []string
	for _, c := range p.Unrequested() {
		lines = append(lines, c.Sign+" "+c.Subject+": "+c.Text)
	}
	if lines == nil {
		return nil
	}
	fix := "If you mean that, pass --allow-destroy too."
	if p.Operation == opCreate || p.Operation == "apply" {
		fix += " If the file is out of date, `kcl config` prints the current one."
	}
	return failure.New(failure.Refused, "this would lose data or remove a protection in cluster %s; nothing was changed", p.Cluster).WithEvidence(lines).WithFix("%s", fix)
}

// mayDestroy is asked just before each destructive change of a run.
func (o *Operation) mayDestroy(subject, summary string) error {
	if o.Plan.onlyDestroys() || o.Plan.builds(subject) {
		return nil
	}
	planned := o.Plan.destructive()
	switch i := slices.IndexFunc(planned, func(c Change) bool { return c.Subject == subject }); {
	case i < 0:
		return failure.New(failure.Refused, "the next change is destructive and was not in the plan, so the run has stopped before it: %s", summary).
			WithFix("Run the same command again, whose plan will show that change.")
	case !planned[i].Requested && !o.AllowDestroy:
		return failure.New(failure.Refused, "the next change is destructive, so the run has stopped before it: %s", summary).
			WithFix("If you mean that, run the same command with --allow-destroy.")
	}
	return nil
}

// tellLostProtections adds to the plan each protection that the saved file has, and the new one lacks.
// It marks the line of the plan's diff where there is one.
func (o *Operation) tellLostProtections(ctx context.Context, site *site, saved spec.Cluster) (err error) {
	record := o.store.Cluster()
	if saved.DeletionProtection && !record.Spec.DeletionProtection {
		// It may have been lifted already, or never have been set.
		var protected []string
		protected, err = site.Protected(ctx, record.Name)
		saved.DeletionProtection = slices.Contains(protected, record.ID)
	}
	for _, lost := range lostProtections(&saved, record.Spec) {
		o.tellDestructive(lost.Subject, lost.Text)
	}
	return err
}

func (o *Operation) tellDestructive(subject, text string) {
	if i := slices.IndexFunc(o.Plan.Changes, func(c Change) bool { return c.Subject == subject }); i >= 0 {
		o.Plan.Changes[i].Text += ": " + text
		o.Plan.Changes[i].Destructive = true
		return
	}
	o.Plan.Changes = append(o.Plan.Changes, Change{Sign: Alters, Subject: subject, Text: text, Destructive: true})
}

func lostProtections(saved, wanted *spec.Cluster) (lost []Change) {
	if saved.DeletionProtection && !wanted.DeletionProtection {
		lost = append(lost, Change{Subject: provision.ProtectionSubject, Text: "the deletion protection is lifted"})
	}
	if !admitsEveryone(saved.Access.AllowedCIDRs) && admitsEveryone(wanted.Access.AllowedCIDRs) {
		lost = append(lost, Change{Subject: "access.allowedCIDRs", Text: "SSH and the API are opened to every address"})
	}
	if len(saved.Access.SSHKeys) > 0 && len(wanted.Access.SSHKeys) == 0 {
		lost = append(lost, Change{Subject: "access.sshKeys", Text: "the last key with which `kcl recover` can log in is removed"})
	}
	return append(lost, lostSecurity(saved, wanted)...)
}

func lostSecurity(savedFile, wantedFile *spec.Cluster) (lost []Change) {
	saved, wanted := savedFile.Security, wantedFile.Security
	strictness := []string{spec.PodSecurityWarn, spec.PodSecurityBaseline, spec.PodSecurityRestricted}
	for _, protection := range []struct {
		key, text string
		lost      bool
	}{
		{"encryptSecrets", "Secrets are stored unencrypted", wantsEncryption(savedFile) && !wanted.EncryptSecrets},
		{"audit", "requests to the API are no longer logged", saved.Audit && !wanted.Audit},
		// Warnings alone protect nothing.
		{"podSecurity", "pods that are rejected now are admitted", slices.Index(strictness, saved.PodSecurity) > max(slices.Index(strictness, wanted.PodSecurity), 0)},
		{"restrictAnonymous", "anonymous callers reach more than the health endpoints", saved.RestrictAnonymous && !wanted.RestrictAnonymous},
		{"verifyKubelets", "the API server no longer verifies kubelets", saved.VerifyKubelets && !wanted.VerifyKubelets},
		{"harden", "the hardening of the nodes is removed", saved.Harden && !wanted.Harden},
	} {
		if protection.lost {
			lost = append(lost, Change{Subject: "security." + protection.key, Text: protection.text})
		}
	}
	return lost
}

// admitsEveryone is also true of CIDRs that cover all of IPv4 only together, such as 0.0.0.0/1 and 128.0.0.0/1.
func admitsEveryone(cidrs []netip.Prefix) bool {
	if cidrs == nil {
		return true
	}
	var widestFirst []netip.Prefix
	var addresses uint64
	for _, cidr := range slices.SortedFunc(slices.Values(cidrs), func(a, b netip.Prefix) int { return a.Bits() - b.Bits() }) {
		if cidr.Addr().Is4() && !slices.ContainsFunc(widestFirst, cidr.Overlaps) {
			widestFirst, addresses = append(widestFirst, cidr), addresses+1<<(32-cidr.Bits())
		}
	}
	return addresses == 1<<32
}

// tellDowngrades marks each component of which a node in service runs a newer release than the file asks for.
// A node whose update did not finish does not count, so a failed upgrade can be taken back.
func (o *Operation) tellDowngrades(roster *state.Roster) {
	var told []string
	for _, m := range roster.Members {
		for _, d := range clusterfile.Downgrades(roster.Software[m.Software], o.store.Cluster().Spec) {
			if m.Stage == "" && !slices.Contains(told, d.Field) {
				told = append(told, d.Field)
				o.tellDestructive(d.Field, fmt.Sprintf("a downgrade, as %s runs %s", m.Name, d.Old))
			}
		}
	}
}
