package lifecycle

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/state"
)

// RotateCloudCA plans giving the nodes and the add-ons the cacert that clouds.yaml has now.
func RotateCloudCA(ctx context.Context, env Env, target Target, opts RotateOptions) (*Operation, error) {
	return beginChange(ctx, env, "rotate cloud-ca", target, func(c *change) error {
		if err := c.adoptCloudCA(ctx, opts); err != nil {
			return err
		}
		r, err := c.findNodes(ctx)
		if err != nil {
			return err
		}
		r.inTurn(r.up, "cloud-ca", "The cloud's authority", func(m machine) engine.Check {
			if c.store.Cluster().Spec.Swarm() {
				return r.restartingDocker(m, r.trustsTheCloud(m))
			}
			return engine.Sequence(engine.Once(r.trustsTheCloud(m)), c.cluster.ssh[m.Name].Units.Running(m.orchestrator().runtimeUnit()))
		})
		c.followCloud()
		r.needEveryNode("they may still have the old authority")
		r.next(engine.Step{ID: "rotated", Title: "Rotation", Check: c.roundIsClosed(cloudCARound)})
		return nil
	})
}

// adoptCloudCA puts the entry's authority in the state. The login has shown that it is the cloud's.
func (c *change) adoptCloudCA(ctx context.Context, opts RotateOptions) error {
	site, err := c.cluster.cloud(ctx)
	if err != nil {
		return err
	}
	record := c.store.Cluster()
	ca, err := site.session.Entry.CA()
	switch {
	case err != nil:
		return err
	case ca == "" && record.CloudCA != "" && !opts.Remove:
		// This machine may trust the authority in some other way, which the nodes would not.
		return failure.New(failure.Refused, "the entry %s has no cacert, and the cluster has one", site.binding.Entry).
			WithFix("Set cacert in clouds.yaml. If the cloud has moved to a public authority, pass --remove.")
	case ca != "" && opts.Remove:
		return failure.New(failure.BadInput, "the entry %s has a cacert", site.binding.Entry).WithFix("Take it out of clouds.yaml, or leave out --remove.")
	}
	if ca != record.CloudCA {
		restarts := map[bool]string{false: "containerd restarts, and pods keep running", true: "Docker and its containers restart"}[record.Spec.Swarm()]
		c.tell(Change{Sign: Alters, Subject: "nodes", Text: fmt.Sprintf("trust %s in place of %s; one at a time, %s", describeCA(ca), describeCA(record.CloudCA), restarts)})
	}
	forPods := record.Choices.Addons.CA
	if record.Choices.Addons.Any() {
		c.checked = &checked{site: site}
		if c.checked.identity, err = site.credentials.Resume(ctx, frozenIdentity(record), record); err != nil {
			return err
		}
		if forPods, err = site.credentials.PodCA(c.checked.identity); err != nil {
			return err
		}
	}
	if forPods != record.Choices.Addons.CA {
		c.tell(Change{Sign: Alters, Subject: "add-ons", Text: "restart, and trust " + describeCA(forPods)})
	}
	return c.store.Update(func(c *state.Cluster) {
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
func (r *nodeRotation) trustsTheCloud(m machine) engine.Check {
	ssh, trust, unit := r.cluster.ssh[m.Name], m.system().CloudTrust(), m.orchestrator().runtimeUnit()
	what, update := "update the trust store, and restart "+unit, func(ctx context.Context) error {
		script := strings.Join([]string{
			node.Quote("rm", "-f", "--", trust.Obsolete), node.Quote(trust.Update...), node.Quote("systemctl", "try-restart", "--no-block", unit),
		}, "\n")
		return ssh.Files.PutAndRun(ctx, trust.Files, "sh", "-ec", script)
	}
	// The files alone prove nothing while a rotation is under way: another operation may have sent them, and restarted nothing.
	if round := r.store.Cluster().Rotation.CloudCA.ID; round != "" {
		return ssh.Once("cloud-ca", round, what, update)
	}
	return func(ctx context.Context) (engine.Verdict, error) {
		if synced, err := ssh.Files.Sync(ctx, bootstrap.Config{Files: trust.Files}); err != nil || synced.IsDone() {
			return engine.Done(""), err
		}
		return engine.Change(what, update), nil
	}
}
