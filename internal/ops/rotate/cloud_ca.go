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
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// CloudCA plans giving the nodes and the add-ons the cacert that clouds.yaml has now.
func CloudCA(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	// A restore may need this rotation in order to finish.
	target.AllowDuringRestore = true
	return maintenance.Begin(ctx, env, "rotate cloud-ca", target, func(c *maintenance.Task) error {
		if err := adoptCloudCA(ctx, c, opts); err != nil {
			return err
		}
		r, err := findNodes(ctx, c)
		if err != nil {
			return err
		}
		r.inTurn(r.up, "cloud-ca", "The cloud's authority", func(m inventory.Node) engine.Check {
			if c.Store.Cluster().Spec.Swarm() {
				return r.restartingDocker(m, r.trustsTheCloud(m))
			}
			return engine.Sequence(engine.Once(r.trustsTheCloud(m)), c.Cluster.Clients.SSH(m.Name).Units.Running(nodeconfig.RuntimeOf(m).Unit()))
		})
		followCloud(c)
		r.needEveryNode("they may still have the old authority")
		r.next(engine.Step{ID: "rotated", Title: "Rotation", Check: maintenance.RoundIsClosed(c, state.CloudCARound)})
		return nil
	})
}

// adoptCloudCA puts the entry's authority in the state. The login has shown that it is the cloud's.
func adoptCloudCA(ctx context.Context, c *maintenance.Task, opts Options) error {
	site, err := c.Cluster.LogIn(ctx)
	if err != nil {
		return err
	}
	record := c.Store.Cluster()
	ca, err := site.Cloud.Entry.CA()
	switch {
	case err != nil:
		return err
	case ca == "" && record.CloudCA != "" && !opts.Remove:
		// This machine may trust the authority in some other way, which the nodes would not.
		return failure.New(failure.Refused, "the entry %s has no cacert, and the cluster has one", site.Binding.Entry).
			WithFix("Set cacert in clouds.yaml. If the cloud has moved to a public authority, pass --remove.")
	case ca != "" && opts.Remove:
		return failure.New(failure.BadInput, "the entry %s has a cacert", site.Binding.Entry).WithFix("Take it out of clouds.yaml, or leave out --remove.")
	}
	if ca != record.CloudCA {
		restarts := map[bool]string{false: "containerd restarts, and pods keep running", true: "Docker and its containers restart"}[record.Spec.Swarm()]
		c.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "nodes", Text: fmt.Sprintf("trust %s in place of %s; one at a time, %s", describeCA(ca), describeCA(record.CloudCA), restarts)})
	}
	forPods := record.Choices.Addons.CA
	if record.Choices.Addons.Any() {
		c.Preflight = &preflight.Result{Site: site}
		if c.Preflight.Identity, err = site.Credentials.Resume(ctx, record.FrozenIdentity(), record); err != nil {
			return err
		}
		if forPods, err = site.Credentials.PodCA(c.Preflight.Identity); err != nil {
			return err
		}
	}
	if forPods != record.Choices.Addons.CA {
		c.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "add-ons", Text: "restart, and trust " + describeCA(forPods)})
	}
	return c.Store.Update(func(c *state.Cluster) {
		if ca != c.CloudCA {
			c.Rotation.CloudCA.ID = newRoundID()
		}
		c.CloudCA, c.Choices.Addons.CA = ca, forPods
	})
}

func describeCA(pem string) string {
	if pem == "" {
		return "no private authority"
	}
	return fmt.Sprintf("%d certificate(s) with SHA-256 %.6x…", strings.Count(pem, "BEGIN CERTIFICATE"), sha256.Sum256([]byte(pem)))
}

// trustsTheCloud restarts the runtime, which reads the trust store only when it starts.
func (r *nodeRotation) trustsTheCloud(m inventory.Node) engine.Check {
	ssh, trust, unit := r.Cluster.Clients.SSH(m.Name), nodeconfig.HostSetup(m).CloudTrust(), nodeconfig.RuntimeOf(m).Unit()
	what, update := "update the trust store, and restart "+unit, func(ctx context.Context) error {
		script := strings.Join([]string{
			node.Quote("rm", "-f", "--", trust.Obsolete), node.Quote(trust.Update...), node.Quote("systemctl", "try-restart", "--no-block", unit),
		}, "\n")
		return ssh.Files.PutAndRun(ctx, trust.Files, "sh", "-ec", script)
	}
	// The files alone prove nothing while a rotation is under way: another operation may have sent them, and restarted nothing.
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
