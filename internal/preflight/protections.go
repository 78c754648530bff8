package preflight

import (
	"context"
	"net/netip"
	"slices"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
)

// TellLostProtections adds to the plan each protection that the saved file has, and the new one lacks.
// It marks the line of the plan's diff where there is one.
func TellLostProtections(ctx context.Context, o *operation.Operation, site *session.Project, saved spec.Cluster) (err error) {
	record := o.Store.Cluster()
	if saved.DeletionProtection && !record.Spec.DeletionProtection {
		// It may have been lifted already, or never have been set.
		var protected []string
		protected, err = site.Protected(ctx, record.Name)
		saved.DeletionProtection = slices.Contains(protected, record.ID)
	}
	for _, lost := range lostProtections(&saved, record.Spec) {
		o.Plan.MarkDestructive(lost.Subject, lost.Text)
	}
	return err
}

func lostProtections(saved, wanted *spec.Cluster) (lost []plan.Change) {
	if saved.DeletionProtection && !wanted.DeletionProtection {
		lost = append(lost, plan.Change{Subject: provision.ProtectionSubject, Text: "the deletion protection is lifted"})
	}
	if !admitsEveryone(saved.Access.AllowedCIDRs) && admitsEveryone(wanted.Access.AllowedCIDRs) {
		lost = append(lost, plan.Change{Subject: "access.allowedCIDRs", Text: "SSH and the API are opened to every address"})
	}
	if len(saved.Access.SSHKeys) > 0 && len(wanted.Access.SSHKeys) == 0 {
		lost = append(lost, plan.Change{Subject: "access.sshKeys", Text: "the last key with which `kcl recover` can log in is removed"})
	}
	return append(lost, lostSecurity(saved, wanted)...)
}

func lostSecurity(savedFile, wantedFile *spec.Cluster) (lost []plan.Change) {
	saved, wanted := savedFile.Security, wantedFile.Security
	strictness := []string{spec.PodSecurityWarn, spec.PodSecurityBaseline, spec.PodSecurityRestricted}
	for _, protection := range []struct {
		key, text string
		lost      bool
	}{
		{"encryptSecrets", "Secrets are stored unencrypted", encryption.IsWanted(savedFile) && !wanted.EncryptSecrets},
		{"audit", "requests to the API are no longer logged", saved.Audit && !wanted.Audit},
		// Warnings alone protect nothing.
		{"podSecurity", "pods that are rejected now are admitted", slices.Index(strictness, saved.PodSecurity) > max(slices.Index(strictness, wanted.PodSecurity), 0)},
		{"restrictAnonymous", "anonymous callers reach more than the health endpoints", saved.RestrictAnonymous && !wanted.RestrictAnonymous},
		{"verifyKubelets", "the API server no longer verifies kubelets", saved.VerifyKubelets && !wanted.VerifyKubelets},
		{"harden", "the hardening of the nodes is removed", saved.Harden && !wanted.Harden},
	} {
		if protection.lost {
			lost = append(lost, plan.Change{Subject: "security." + protection.key, Text: protection.text})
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
