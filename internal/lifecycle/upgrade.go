package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Upgrades says what is to be newer. An empty field stays as it is.
type Upgrades struct {
	Version, Image, Flavor string
	// Pool limits Image and Flavor to one pool.
	Pool string
}

// Upgrade plans another version of Kubernetes, in place and through each minor release on the way, and new servers for another image or flavor.
func Upgrade(ctx context.Context, env Env, target Target, to Upgrades, pace Pace) (*Operation, error) {
	return beginChange(ctx, env, "upgrade", target, func(c *change) error {
		c.pace = pace
		c.requests = func(_ move, member state.Member) bool {
			return to.Image+to.Flavor != "" && cmp.Or(to.Pool, member.Pool) == member.Pool
		}
		files, err := c.upgradeFiles(ctx, to)
		if err != nil {
			return err
		}
		if err := c.forget(to); err != nil {
			return err
		}
		c.later = files[1:]
		if err := c.take(ctx, &checked{file: files[0], changing: true}); err != nil {
			return err
		}
		if _, err := c.examine(ctx, false); err != nil {
			return err
		}
		if err := c.refuseAiling(); err != nil {
			return err
		}
		if err := c.checkKubernetesChange(ctx); err != nil {
			return err
		}
		if err := c.reconcile(ctx); err != nil {
			return err
		}
		return c.continueUpgrade(ctx)
	})
}

// upgraded returns the cluster's file with the new image and flavor.
func (c *change) upgraded(to Upgrades) (*clusterfile.Resolved, error) {
	if to.Pool != "" {
		if err := knownPool(c.store.Cluster().Spec, to.Pool); err != nil {
			return nil, err
		}
	}
	return c.revise(func(file *spec.Cluster) { clusterfile.SetImageAndFlavor(file, to.Pool, to.Image, to.Flavor) })
}

// upgradeFiles returns the cluster's file at each version on the way. New servers are made at the first.
func (c *change) upgradeFiles(ctx context.Context, to Upgrades) ([]*clusterfile.Resolved, error) {
	record := c.store.Cluster()
	if to.Version != "" && record.Spec.Swarm() {
		return nil, failure.New(failure.BadInput, "--version is for Kubernetes, and cluster %s runs Docker Swarm", record.Name).
			WithFix("Set components.docker.version in its file, and run `kcl apply`.")
	}
	rebuilt, err := c.upgraded(to)
	if err != nil {
		return nil, err
	}
	site, err := c.cluster.cloud(ctx)
	if err != nil {
		return nil, err
	}
	target := clusterfile.UpgradeTarget(to.Version, record.Spec.Version)
	if cause, fix := clusterfile.UnknownVersion(target); cause != "" {
		c.warn(cause + ". " + fix)
	}
	return filesAlong(rebuilt, upgradePath(record, target), site.session.Entry.SiteDefaults, folderOfRecord(record))
}

// folderOfRecord is where the relative paths of a cluster's saved file start.
func folderOfRecord(record state.Cluster) string { return cmp.Or(record.Folder, ".") }

// forget has the names looked up again, since a cloud may give a newer image the name of an older one.
// A name that another pool has too keeps its meaning, or that pool would be replaced as well.
func (c *change) forget(to Upgrades) error {
	for _, pool := range c.store.Cluster().Spec.Pools() {
		if to.Pool == "" || pool.Name == to.Pool || pool.Count == 0 {
			continue
		}
		for name, wanted := range map[string]*string{pool.Image: &to.Image, pool.Flavor: &to.Flavor} {
			if name == *wanted {
				c.warn(fmt.Sprintf("%s means what it does for pool %s. For a newer one of that name, give its ID.", name, pool.Name))
				*wanted = ""
			}
		}
	}
	return c.store.Update(func(record *state.Cluster) {
		choices := &record.Choices
		choices.Images, choices.Flavors = maps.Clone(choices.Images), maps.Clone(choices.Flavors)
		delete(choices.Images, to.Image)
		delete(choices.Flavors, to.Flavor)
	})
}

// defaultsFor thaws the cluster's defaults as far as they go with a version of Kubernetes.
func (c *change) defaultsFor(ctx context.Context, version string) (*spec.Cluster, error) {
	site, err := c.cluster.cloud(ctx)
	if err != nil {
		return nil, err
	}
	today, err := clusterfile.DefaultsWith(site.session.Entry.SiteDefaults, version)
	if err != nil {
		return nil, err
	}
	return clusterfile.UpgradedDefaults(c.store.Cluster().Defaults, version, today), nil
}

// skewProblems holds a file to what can follow the software that the nodes have.
func skewProblems(roster *state.Roster, file *clusterfile.Resolved) (problems clusterfile.Problems) {
	published := roster.Software[roster.Published]
	problems = file.Skew(published)
	for _, m := range roster.Members {
		has := roster.Software[m.Software]
		if m.Stage != "" {
			// An update of Kubernetes that has not come to its end can be taken back. etcd's cannot.
			has.Version, has.Components.Kubeadm, has.Components.Kubelet, has.Components.Kubectl = published.Version, spec.Source{}, spec.Source{}, spec.Source{}
		}
		for _, p := range file.Skew(has) {
			problems = appendNew(problems, p)
		}
	}
	return problems
}

func knownPool(file *spec.Cluster, name string) error {
	var names []string
	for _, pool := range file.Pools() {
		names = append(names, pool.Name)
	}
	if slices.Contains(names, name) {
		return nil
	}
	return failure.New(failure.BadInput, "cluster %s has no pool %q", file.Name, name).WithFix("%s `kcl apply` adds one.", spec.Suggest(name, names))
}
