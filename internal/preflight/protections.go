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

// DescribeLostProtections marks as destructive the loss of each protection that the saved file has and the new one lacks.
func DescribeLostProtections(ctx context.Context, op *operation.Operation, project *session.Project, saved spec.Cluster) (err error) {
	record := op.Store.Cluster()
	if saved.DeletionProtection && !record.Spec.DeletionProtection {
		// It may have been lifted already, or never have been set.
		var protected []string
		protected, err = project.Protected(ctx, record.Name)
		saved.DeletionProtection = slices.Contains(protected, record.ID)
	}
	for _, lost := range lostProtections(&saved, record.Spec) {
		op.Plan.MarkDestructive(lost.Subject, lost.Text)
	}
	return err
}

func lostProtections(saved, wanted *spec.Cluster) (lost []plan.Change) {
	was, now := saved.Security, wanted.Security
	strictness := []string{spec.PodSecurityWarn, spec.PodSecurityBaseline, spec.PodSecurityRestricted}
	for _, protection := range []struct {
		subject, loss string
		lost          bool
	}{
		{provision.ProtectionSubject, "the deletion protection is turned off", saved.DeletionProtection && !wanted.DeletionProtection},
		{"access.allowedCIDRs", "SSH and the API are opened to every address", !admitsEveryone(saved.Access.AllowedCIDRs) && admitsEveryone(wanted.Access.AllowedCIDRs)},
		{"access.sshKeys", "the last key with which `kcl recover` can log in is removed", len(saved.Access.SSHKeys) > 0 && len(wanted.Access.SSHKeys) == 0},
		{"security.encryptSecrets", "Secrets are stored unencrypted", encryption.IsWanted(saved) && !now.EncryptSecrets},
		{"security.audit", "requests to the API are no longer logged", was.Audit && !now.Audit},
		// Warnings alone protect nothing.
		{"security.podSecurity", "pods that are currently rejected will be admitted", slices.Index(strictness, was.PodSecurity) > max(slices.Index(strictness, now.PodSecurity), 0)},
		{"security.restrictAnonymous", "anonymous requests can reach more than the health endpoints", was.RestrictAnonymous && !now.RestrictAnonymous},
		{"security.verifyKubelets", "the API server no longer verifies kubelets", was.VerifyKubelets && !now.VerifyKubelets},
		{"security.harden", "the hardening of the nodes is removed", was.Harden && !now.Harden},
	} {
		if protection.lost {
			lost = append(lost, plan.Change{Subject: protection.subject, Text: protection.loss})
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
