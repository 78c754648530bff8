package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// TakeFile checks what a new file changes, tells that, and makes the file the cluster's.
func TakeFile(ctx context.Context, c *maintenance.Task, wanted *preflight.Result) error {
	record, file := c.Store.Cluster(), wanted.File
	problems := rollout.SkewProblems(record.Nodes(), file)
	for _, field := range clusterfile.Changes(record.Spec, file.Cluster) {
		if rule := spec.RuleFor(field); rule.Policy == spec.Never {
			problems = append(problems, file.Problem(field, "this cannot change in a cluster that exists, as "+rule.Reason, "Put the value back; `kcl config` prints it."))
		}
	}
	if len(problems) > 0 {
		return failure.New(failure.Refused, "%w", problems)
	}
	if err := encryption.RefuseOwnConfig(record, file.Cluster); err != nil {
		return err
	}
	if err := cmp.Or(refuseUnreadableSecrets(ctx, c, record.Spec, file.Cluster), refuseSmallerQuota(ctx, c, record.Spec, file.Cluster)); err != nil {
		return err
	}
	if err := refuseLockOut(ctx, c, file); err != nil {
		return err
	}
	if err := c.Adopt(ctx, wanted); err != nil {
		return err
	}
	TellDifferences(c, record)
	showLocalFileDiffs(ctx, c, record)
	if err := preflight.TellLostProtections(ctx, c.Operation, wanted.Site, *record.Spec); err != nil {
		return err
	}
	if choices := c.Store.Cluster().Choices; choices.Endpoint != record.Choices.Endpoint {
		preflight.DescribeEndpoint(c.Operation, choices)
	}
	return c.Store.Update(func(now *state.Cluster) {
		now.Defaults = file.Defaults
		if former := record.ControlPlaneFiles(); now.FormerFiles == nil && spec.Digest(former) != spec.Digest(now.ControlPlaneFiles()) {
			now.FormerFiles = &former
		}
	})
}

// refuseUnreadableSecrets keeps a file from dropping the user's EncryptionConfiguration while Secrets depend on it.
func refuseUnreadableSecrets(ctx context.Context, c *maintenance.Task, saved, file *spec.Cluster) error {
	if !kubeadm.HasOwnEncryption(saved) || kubeadm.HasOwnEncryption(file) {
		return nil
	}
	client, err := c.Cluster.Clients.Etcd.Client()
	if err != nil {
		return err
	}
	encrypted, err := parallel.Within(ctx, engine.DefaultTimeout, func(ctx context.Context) ([]string, error) { return kube.StaleSecrets(ctx, client, saved, "") })
	if err != nil {
		return failure.New(failure.Failed, "find out whether Secrets need your %s: %w", kubeadm.EncryptionFlag, err).WithFix("See `kcl doctor`, then run the same command again.")
	}
	if len(encrypted) == 0 {
		return nil
	}
	return failure.New(failure.Refused, "Secrets such as %s are encrypted with the keys of your %s, and could not be read without it; nothing was changed", encrypted[0], kubeadm.EncryptionFlag).
		WithFix("First make `identity` the first provider in that file and apply it, and run `kubectl get secrets -A -o json | kubectl replace -f -`. Then remove the flag.")
}

// UpgradedFile returns the cluster's file with the new image and flavor.
func UpgradedFile(c *maintenance.Task, to Upgrades) (*clusterfile.Resolved, error) {
	if to.Pool != "" {
		if err := rollout.KnownPool(c.Store.Cluster().Spec, to.Pool); err != nil {
			return nil, err
		}
	}
	return c.Revise(func(file *spec.Cluster) { clusterfile.SetImageAndFlavor(file, to.Pool, to.Image, to.Flavor) })
}

// ForgetNames has the names looked up again, since a cloud may give a newer image the name of an older one.
// A name that another pool has too keeps its meaning, or that pool would be replaced as well.
func ForgetNames(c *maintenance.Task, to Upgrades) error {
	for _, pool := range c.Store.Cluster().Spec.Pools() {
		if to.Pool == "" || pool.Name == to.Pool || pool.Count == 0 {
			continue
		}
		for name, wanted := range map[string]*string{pool.Image: &to.Image, pool.Flavor: &to.Flavor} {
			if name == *wanted {
				c.Plan.Warn(fmt.Sprintf("%s means what it does for pool %s. For a newer one of that name, give its ID.", name, pool.Name))
				*wanted = ""
			}
		}
	}
	return c.Store.Update(func(record *state.Cluster) {
		choices := &record.Choices
		choices.Images, choices.Flavors = maps.Clone(choices.Images), maps.Clone(choices.Flavors)
		delete(choices.Images, to.Image)
		delete(choices.Flavors, to.Flavor)
	})
}

// Upgrades says what is to be newer. An empty field stays as it is.
type Upgrades struct {
	Version, Image, Flavor string
	// Pool limits Image and Flavor to one pool.
	Pool string
}

// PickNodes finds nodes by either of their names. It passes over one that has been removed, so that a command can be run again.
func PickNodes(c *maintenance.Task, names []string) (picked []string, err error) {
	for _, name := range names {
		if short := strings.TrimPrefix(name, c.Plan.Cluster+"-"); c.Store.Cluster().Nodes().Had(short) {
			c.Plan.Warn(short + " has been removed already.")
			continue
		}
		m, err := inventory.Find(c.Cluster.Clients.Nodes, name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(picked, m.Name) {
			picked = append(picked, m.Name)
		}
	}
	return picked, nil
}
