package clusterfile

import (
	"cmp"
	"fmt"
	"slices"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// DefaultsWith returns the built-in defaults for a version of Kubernetes, with a site's defaults applied to them.
func DefaultsWith(site []Document, version string) (*spec.Cluster, error) {
	c := spec.DefaultsFor(version)
	if err := decodeInto(c, positions{}, site...).badInput(); err != nil {
		return nil, err
	}
	return c, nil
}

func releasesOf(c *spec.Components) []*spec.Release {
	return []*spec.Release{&c.Containerd, &c.Runc, &c.CNI, &c.Etcd, &c.Flannel, &c.Crictl}
}

func tagsOf(c *spec.Components) (tags []*spec.Tag) {
	for _, tag := range c.Tags() {
		tags = append(tags, tag)
	}
	return tags
}

// UpgradedDefaults returns a cluster's frozen defaults for another version of Kubernetes. Each component moves to the release in
// today's defaults if that is newer.
func UpgradedDefaults(c *spec.Cluster, version string, today *spec.Cluster) *spec.Cluster {
	upgraded, offered := new(*c), today.Components
	upgraded.Version = version
	for i, release := range releasesOf(&upgraded.Components) {
		// A component that the cluster does not have is not added.
		if newer := releasesOf(&offered)[i]; release.Version != "" && isOlder(release.Version, newer.Version) {
			*release = *newer
		}
	}
	for i, tag := range tagsOf(&upgraded.Components) {
		// An empty tag follows the version of Kubernetes.
		if newer := tagsOf(&offered)[i]; tag.Version != "" && (newer.Version == "" || isOlder(tag.Version, newer.Version)) {
			*tag = *newer
		}
	}
	if upgraded.Components.Containerd != c.Components.Containerd {
		// A site's containerd settings are written for the site's containerd release.
		upgraded.Containerd = today.Containerd
	}
	return upgraded
}

// FollowDefaults gives each component that the file leaves at its old default the newer default.
func FollowDefaults(c, old, newer *spec.Cluster) {
	was, now := old.Components, newer.Components
	if c.Components.Containerd == was.Containerd && spec.Digest(c.Containerd) == spec.Digest(old.Containerd) {
		c.Containerd = newer.Containerd
	}
	follow(releasesOf(&c.Components), releasesOf(&was), releasesOf(&now))
	follow(tagsOf(&c.Components), tagsOf(&was), tagsOf(&now))
}

func follow[T comparable](own, was, now []*T) {
	for i := range own {
		if *own[i] == *was[i] {
			*own[i] = *now[i]
		}
	}
}

// SetImageAndFlavor changes the image or the flavor of one pool, or of all pools if none is named.
func SetImageAndFlavor(c *spec.Cluster, pool, image, flavor string) {
	machines := map[string]*spec.Machine{"": &c.Machine, spec.ControlPlanePool: &c.ControlPlane.Machine}
	for i := range c.Workers {
		machines[c.Workers[i].Name] = &c.Workers[i].Machine
	}
	for name, m := range machines {
		switch {
		case name == pool:
			m.Image, m.Flavor = cmp.Or(image, m.Image), cmp.Or(flavor, m.Flavor)
		case pool == "" && image != "" && m.Image != "":
			m.Image = image
		}
		if pool == "" && flavor != "" && m.Flavor != "" {
			m.Flavor = flavor
		}
	}
}

// Skew lists the version skew rules that keep a node with the given software from going straight to the file's versions.
func (r *Resolved) Skew(has spec.Software) (problems Problems) {
	step := func(field, name, from, to string) {
		was, wanted := releases.ParseVersion(from), releases.ParseVersion(to)
		switch {
		case wanted.LessThan(utilversion.MajorMinor(was.Major(), was.Minor())):
			problems = append(problems, r.Problem(field, fmt.Sprintf("the cluster has %s %s, and %s cannot read the data that this version has stored", name, from, to),
				fmt.Sprintf("Use %d.%d or later.", was.Major(), was.Minor())))
		case wanted.AtLeast(utilversion.MajorMinor(was.Major(), was.Minor()+2)):
			fix := fmt.Sprintf("Upgrade the whole cluster to %d.%d first.", was.Major(), was.Minor()+1)
			if field == "version" {
				fix += " `kcl upgrade --version " + to + "` goes through the minor releases one at a time."
			}
			problems = append(problems, r.Problem(field, fmt.Sprintf("the cluster has %s %s, and can be upgraded only one minor release at a time", name, from), fix))
		}
	}
	if r.RunsEtcd() {
		step("components.etcd.version", "etcd", has.Components.Etcd.Version, r.Components.Etcd.Version)
	}
	if r.Swarm() || has.Version == r.Version {
		return problems
	}
	step("version", "Kubernetes", has.Version, r.Version)
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		if pin := r.Components.Sources()[name]; pin != (spec.Source{}) && pin == has.Components.Sources()[name] {
			problems = append(problems, r.Problem("components."+name, "this pins the file of Kubernetes "+has.Version,
				"Change it together with the version in the cluster file, and run `kcl apply`."))
		}
	}
	return problems
}

// Downgrades lists the components of which the software has a newer release than the file.
func Downgrades(s spec.Software, file *spec.Cluster) (older []Difference) {
	has, wants := s.Components, file.Components
	releases := []Difference{
		{Field: "components.etcd.version", Old: has.Etcd.Version, New: wants.Etcd.Version},
		{Field: "components.flannel.version", Old: has.Flannel.Version, New: wants.Flannel.Version},
	}
	if file.Swarm() {
		releases = append(releases, Difference{Field: "components.docker.version", Old: has.Docker.Version, New: wants.Docker.Version})
	} else {
		releases = append(releases,
			Difference{Field: "version", Old: s.Version, New: file.Version},
			Difference{Field: "components.containerd.version", Old: has.Containerd.Version, New: wants.Containerd.Version},
			Difference{Field: "components.runc.version", Old: has.Runc.Version, New: wants.Runc.Version},
			Difference{Field: "components.cni.version", Old: has.CNI.Version, New: wants.CNI.Version},
		)
	}
	return slices.DeleteFunc(releases, func(d Difference) bool { return d.New == "" || !isOlder(d.New, d.Old) })
}
