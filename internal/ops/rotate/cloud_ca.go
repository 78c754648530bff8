package rotate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// CloudCA plans giving the nodes and the add-ons the cacert that clouds.yaml has now.
func CloudCA(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	return begin(ctx, env, "rotate cloud-ca", target, func(t *maintenance.Task) error {
		identity, err := adoptCloudCA(ctx, t, opts)
		if err != nil {
			return err
		}
		r, err := connectNodes(ctx, t)
		if err == nil {
			err = prepareForRestarts(ctx, t)
		}
		if err != nil {
			return err
		}
		r.oneByOne(r.up, "cloud-ca", "The cloud's CA", func(n inventory.Node) engine.Check {
			return engine.Sequence(engine.Once(r.restartingRuntime(n, r.trustsCloudCA(n))), r.clients.SSH(n.Name).Units.Running(nodeconfig.RuntimeOf(n).Unit))
		})
		updateAddons(t, identity)
		r.requireEveryNode("they may still have the old CA")
		r.Steps.EndRotation("rotated", state.CloudCARound)
		return nil
	})
}

// adoptCloudCA puts the entry's CA certificate in the state. The login has shown that it is the cloud's.
func adoptCloudCA(ctx context.Context, t *maintenance.Task, opts Options) (identity credential.Identity, err error) {
	record, project := t.Store.Cluster(), t.Project
	ca, err := project.Cloud.Entry.CA()
	switch {
	case err != nil:
		return identity, err
	case ca == "" && record.CloudCA != "" && !opts.Remove:
		// This machine may trust the CA in some other way, which the nodes would not.
		return identity, failure.New(failure.Refused, "the entry %s has no cacert, and the cluster has one", project.Binding.Entry).
			WithFix("Set cacert in clouds.yaml. If the cloud has moved to a public CA, pass --remove.")
	case ca != "" && opts.Remove:
		return identity, failure.New(failure.BadInput, "the entry %s has a cacert", project.Binding.Entry).WithFix("Remove cacert from clouds.yaml, or leave out --remove.")
	}
	if ca != record.CloudCA {
		restarts := nodeconfig.RuntimeFor(record.Spec).RestartEffect
		t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "nodes", Text: fmt.Sprintf("trust %s in place of %s; one at a time, %s", describeCA(ca), describeCA(record.CloudCA), restarts)})
	}
	forPods := record.Choices.Addons.CA
	if record.Choices.Addons.Any() {
		if identity, err = project.Credentials.Resume(ctx, record.FrozenIdentity(), record); err != nil {
			return identity, err
		}
		if forPods, err = project.Credentials.PodCA(identity); err != nil {
			return identity, err
		}
	}
	if forPods != record.Choices.Addons.CA {
		t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "add-ons", Text: "restart, and trust " + describeCA(forPods)})
	}
	return identity, t.Store.Update(func(record *state.Cluster) {
		if ca != record.CloudCA {
			record.Rotation.CloudCA.ID = newRoundID()
		}
		record.CloudCA, record.Choices.Addons.CA = ca, forPods
	})
}

func describeCA(pem string) string {
	if pem == "" {
		return "no private CA"
	}
	return fmt.Sprintf("%d certificate(s) with SHA-256 %.6x…", strings.Count(pem, "BEGIN CERTIFICATE"), sha256.Sum256([]byte(pem)))
}

// trustsCloudCA restarts the runtime, which reads the trust store only when it starts.
func (r *nodeRotation) trustsCloudCA(n inventory.Node) engine.Check {
	ssh, trust, unit := r.clients.SSH(n.Name), nodeconfig.HostSetup(n).CloudTrust(), nodeconfig.RuntimeOf(n).Unit
	what, update := "update the trust store, and restart "+unit, func(ctx context.Context) error {
		script := strings.Join([]string{
			node.Quote("rm", "-f", "--", trust.Obsolete), node.Quote(trust.Update...), node.Quote("systemctl", "try-restart", "--no-block", unit),
		}, "\n")
		return ssh.Files.PutAndRun(ctx, trust.Files, "sh", "-ec", script)
	}
	// The files alone prove nothing while a rotation is in progress: another operation may have sent them, and restarted nothing.
	if round := r.Store.Cluster().Rotation.CloudCA.ID; round != "" {
		return ssh.Once("cloud-ca", round, what, update)
	}
	return func(ctx context.Context) (engine.Verdict, error) {
		if synced, err := ssh.Files.Sync(ctx, bootstrap.Config{Files: trust.Files}); err != nil || synced.IsDone() {
			return engine.Done(""), err
		}
		return engine.Change(what, update), nil
	}
}
