package lifecycle

import (
	"cmp"
	"context"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/state"
)

func encryptionRound(r *state.Rotation) *state.Round { return &r.EncryptionKey }

// RotateEncryptionKey plans encrypting every Secret with a new key. The former keys are kept for older snapshots.
func RotateEncryptionKey(ctx context.Context, env Env, target Target, opts RotateOptions) (*Operation, error) {
	return beginChange(ctx, env, "rotate encryption-key", target, func(c *change) error {
		record := c.store.Cluster()
		if err := cmp.Or(refuseWithoutEncryption(record), refuseHeldUnits(record.Restore), refuseUnfinished(record)); err != nil {
			return err
		}
		if c.isRetry(encryptionRound, opts) {
			c.tellRetry(encryptionRound)
			return nil
		}
		if _, err := c.logInAndExamine(ctx); err != nil {
			return err
		}
		for _, m := range c.cluster.controlPlane() {
			if a := c.ailing[m.Name]; a.avoided {
				return a.refusal(m.Name)
			}
		}
		// The key and the round are saved together when the run begins, so a run that resumes makes no further key.
		if record.Rotation.EncryptionKey.ID == "" {
			if err := c.store.Update((*state.Cluster).AddEncryptionKey); err != nil {
				return err
			}
		}
		if _, err := c.openRound(encryptionRound); err != nil {
			return err
		}
		c.tell(Change{Sign: Adds, Subject: "encryption key", Text: "a new key for Secrets; the former keys are kept, for restoring older snapshots"}, describeEncryption(c.store.Cluster()))
		c.addEncryptionSteps()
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
