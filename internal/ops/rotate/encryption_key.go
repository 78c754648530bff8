package rotate

import (
	"cmp"
	"context"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// EncryptionKey plans encrypting every Secret with a new key. The former keys are kept for older snapshots.
func EncryptionKey(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "rotate encryption-key", target, rollout.Options{}, func(t *maintenance.Task) error {
		record := t.Store.Cluster()
		if err := cmp.Or(refuseWithoutEncryption(record), rollout.RefuseUnfinished(record)); err != nil {
			return err
		}
		if isRetry(t, state.EncryptionRound, opts) {
			return nil
		}
		if _, err := t.AdoptStoredFile(ctx, preflight.Request{}); err != nil {
			return err
		}
		if err := t.Health.RefuseIfAnyDown(t.Cluster.Clients.ControlPlane()); err != nil {
			return err
		}
		// The key and the round are saved together when the run begins, so a run that resumes makes no further key.
		if record.Rotation.EncryptionKey.ID == "" {
			if err := t.Store.Update((*state.Cluster).AddEncryptionKey); err != nil {
				return err
			}
		}
		if _, err := openRound(t, state.EncryptionRound); err != nil {
			return err
		}
		t.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: "encryption key", Text: "a new key for Secrets; the former keys are kept, for restoring older snapshots"}, encryption.Describe(t.Store.Cluster()))
		t.Steps.EndAbandonedDrains()
		t.Steps.Encrypt()
		return nil
	})
}

func refuseWithoutEncryption(record state.Cluster) error {
	switch {
	case record.Spec.Swarm():
		return failure.New(failure.Refused, "cluster %s is a swarm, and only Kubernetes' Secrets have an encryption key", record.Name).
			WithFix("Docker encrypts a swarm's secrets itself. `kcl rotate --help` lists what else can be rotated.")
	case kubeadm.HasOwnEncryption(record.Spec):
		return failure.New(failure.Refused, "cluster %s has your own %s, and kcl does not manage its keys", record.Name, kubeadm.EncryptionFlag).
			WithFix("Change the keys in that file, and run `kcl apply`.")
	case !record.Spec.Security.EncryptSecrets:
		return failure.New(failure.Refused, "cluster %s does not encrypt its Secrets", record.Name).
			WithFix("Set security.encryptSecrets to true in its file, and run `kcl apply`.")
	}
	return nil
}
