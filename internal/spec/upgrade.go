package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/failure"
)

// DefaultsWith returns the built-in values for a version of Kubernetes, with a site's laid over them.
func DefaultsWith(site []Document, version string) (*Cluster, error) {
	c := defaultsFor(version)
	for _, doc := range site {
		d := &decoder{file: doc.File, positions: map[string]Position{}}
		if d.decode(doc.Root, reflect.ValueOf(c).Elem(), "", ""); len(d.problems) > 0 {
			return nil, failure.New(failure.BadInput, "%w", d.problems.sorted())
		}
	}
	return c, nil
}

func (c *Components) releases() []*Release {
	return []*Release{&c.Containerd, &c.Runc, &c.CNI, &c.Etcd, &c.Flannel, &c.Crictl}
}

func (c *Components) tags() []*Tag {
	return []*Tag{&c.CoreDNS, &c.Pause, &c.CloudProvider, &c.KubeRouter, &c.MetricsServer}
}

// Advanced returns frozen defaults for another version of Kubernetes, with each of today's components that is newer.
func (c *Cluster) Advanced(version string, today *Cluster) *Cluster {
	advanced, offered := c.clone(), today.Components
	advanced.Version = version
	for i, release := range advanced.Components.releases() {
		// A component that the cluster does not have is not added.
		if newer := offered.releases()[i]; release.Version != "" && compareVersions(newer.Version, release.Version) > 0 {
			*release = *newer
		}
	}
	for i, tag := range advanced.Components.tags() {
		// An empty one follows Kubernetes' version.
		if newer := offered.tags()[i]; tag.Version != "" && (newer.Version == "" || compareVersions(newer.Version, tag.Version) > 0) {
			*tag = *newer
		}
	}
	if advanced.Components.Containerd != c.Components.Containerd {
		// A site's settings are written for its release.
		advanced.Containerd = today.Containerd
	}
	return advanced
}

// Follow moves what the file leaves to its defaults on to newer ones.
func (c *Cluster) Follow(old, newer *Cluster) {
	was, now := old.Components, newer.Components
	if c.Components.Containerd == was.Containerd && Digest(c.Containerd) == Digest(old.Containerd) {
		c.Containerd = newer.Containerd
	}
	follow(c.Components.releases(), was.releases(), now.releases())
	follow(c.Components.tags(), was.tags(), now.tags())
}

func follow[T comparable](own, was, now []*T) {
	for i := range own {
		if *own[i] == *was[i] {
			*own[i] = *now[i]
		}
	}
}

// Rebuild gives one pool, or all if none is named, another image or flavor.
func (c *Cluster) Rebuild(pool, image, flavor string) {
	machines := map[string]*Machine{"": &c.Machine, ControlPlanePool: &c.ControlPlane.Machine}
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

// Skew lists why a node that has some software cannot go straight to the file's.
func (r *Resolved) Skew(has Software) (problems Problems) {
	step := func(field, name, from, to string) {
		was, wanted := numbers(from), numbers(to)
		switch {
		case was[0] > wanted[0] || was[0] == wanted[0] && was[1] > wanted[1]:
			problems = append(problems, r.Problem(field, fmt.Sprintf("the cluster has %s %s, and %s cannot read what that has stored", name, from, to),
				fmt.Sprintf("Keep to %d.%d or later.", was[0], was[1])))
		case was[0] < wanted[0] || was[1]+1 < wanted[1]:
			fix := fmt.Sprintf("Upgrade all of it to %d.%d first.", was[0], was[1]+1)
			if field == "version" {
				fix += " `kcl upgrade --version " + to + "` goes through each minor release in turn."
			}
			problems = append(problems, r.Problem(field, fmt.Sprintf("the cluster has %s %s, and takes one minor release at a time", name, from), fix))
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
		if pin := r.Components.Sources()[name]; pin != (Source{}) && pin == has.Components.Sources()[name] {
			problems = append(problems, r.Problem("components."+name, "this pins the file of Kubernetes "+has.Version,
				"Change it together with the version in the cluster file, and run `kcl apply`."))
		}
	}
	return problems
}

// numbers reads the first three of a version. What is missing, or no number, counts as 0.
func numbers(version string) []int {
	parts := make([]int, 3)
	for i, text := range strings.FieldsFunc(version, func(r rune) bool { return r < '0' || r > '9' }) {
		if i < len(parts) {
			parts[i], _ = strconv.Atoi(text)
		}
	}
	return parts
}

func compareVersions(a, b string) int { return slices.Compare(numbers(a), numbers(b)) }
