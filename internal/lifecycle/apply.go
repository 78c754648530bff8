package lifecycle

import (
	"cmp"
	"context"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Apply plans making a cluster what the file says.
func Apply(ctx context.Context, env Env, target Target, doc clusterfile.Document, pace Pace) (*Operation, error) {
	env, target, err := selectByFile(env, target, doc)
	if err != nil {
		return nil, err
	}
	return beginChange(ctx, env, "apply", target, func(c *change) error {
		c.pace = pace
		file, err := c.resolve(ctx, doc)
		if err != nil {
			return err
		}
		if err := c.take(ctx, &checked{file: file, folder: folderOf(doc), changing: true, rereads: true}); err != nil {
			return err
		}
		if _, err := c.examine(ctx, true); err != nil {
			return err
		}
		if err := c.checkKubernetesChange(ctx); err != nil {
			return err
		}
		return c.reconcile(ctx)
	})
}

// resolve lays a file over the cluster's frozen defaults, or over newer ones if it asks for another version.
func (c *change) resolve(ctx context.Context, doc clusterfile.Document) (*clusterfile.Resolved, error) {
	record := c.store.Cluster()
	file, err := resolveFor(record, doc)
	if err != nil || file.Version == record.Spec.Version {
		return file, err
	}
	defaults, err := c.defaultsFor(ctx, file.Version)
	if err != nil {
		return nil, err
	}
	record.Defaults = defaults
	return resolveFor(record, doc)
}

// take checks what a new file changes, tells that, and makes the file the cluster's.
func (c *change) take(ctx context.Context, wanted *checked) error {
	record, file := c.store.Cluster(), wanted.file
	problems := skewProblems(record.Nodes(), file)
	for _, field := range clusterfile.Changes(record.Spec, file.Cluster) {
		if rule := spec.RuleFor(field); rule.Policy == spec.Never {
			problems = append(problems, file.Problem(field, "this cannot change in a cluster that exists, as "+rule.Reason, "Put the value back; `kcl config` prints it."))
		}
	}
	if len(problems) > 0 {
		return failure.New(failure.Refused, "%w", problems)
	}
	if err := refuseOwnEncryption(record, file.Cluster); err != nil {
		return err
	}
	if err := cmp.Or(c.refuseUnreadableSecrets(ctx, record.Spec, file.Cluster), c.refuseSmallerQuota(ctx, record.Spec, file.Cluster)); err != nil {
		return err
	}
	if err := c.refuseLockOut(ctx, file); err != nil {
		return err
	}
	if err := c.adopt(ctx, wanted); err != nil {
		return err
	}
	c.tellDifferences(record)
	c.showLocalFileDiffs(ctx, record)
	if err := c.tellLostProtections(ctx, wanted.site, *record.Spec); err != nil {
		return err
	}
	if choices := c.store.Cluster().Choices; choices.Endpoint != record.Choices.Endpoint {
		describeEndpoint(c.Operation, choices)
	}
	return c.store.Update(func(now *state.Cluster) {
		now.Defaults = file.Defaults
		if former := record.ControlPlaneFiles(); now.FormerFiles == nil && spec.Digest(former) != spec.Digest(now.ControlPlaneFiles()) {
			now.FormerFiles = &former
		}
	})
}
