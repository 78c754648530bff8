package clusterfile

import (
	"cmp"
	"fmt"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// mergingContainerd is the oldest containerd that is known to merge an imported file into a plugin's settings, key by key.
const mergingContainerd = "2.3.0"

func isMinorOnly(version string) bool { return matches(`1\.[1-9]\d{0,2}`, version) }

// fullVersion turns a minor release such as 1.36 into its newest known patch release, and leaves other text as it is.
func fullVersion(version string) string {
	if minor := releases.MinorOf(version); isMinorOnly(version) && minor >= releases.Oldest().Minor() {
		return releases.NewestPatch(minor)
	}
	return version
}

// UpgradeTarget returns the version that a user's text means for a cluster that has the present one.
// A minor release means its newest known patch release, unless the cluster has a newer one already.
func UpgradeTarget(text, present string) string {
	version := readText(text, "version")
	full := fullVersion(version)
	if isMinorOnly(version) && releases.MinorOf(version) == releases.MinorOf(present) && isOlder(full, present) {
		return present
	}
	return cmp.Or(full, present)
}

// KeepPatch resolves a file that names only a minor release to the first of the versions that belongs to that release. An existing
// cluster then keeps its patch release, even if this kcl knows a newer one.
func (r *Resolved) KeepPatch(versions ...string) {
	for _, version := range versions {
		if r.minorOnly && releases.MinorOf(version) == releases.MinorOf(r.Version) {
			r.Version = version
			return
		}
	}
}

// ResolveNew is Resolve for a cluster that does not exist yet, whose built-in defaults depend on the version that it asks for.
func ResolveNew(defaults []Document, file Document) (*Resolved, error) {
	version := ""
	for _, doc := range defaults {
		version = cmp.Or(doc.Peek("version"), version)
	}
	return Resolve(spec.DefaultsFor(readText(cmp.Or(file.Peek("version"), version), "version")), defaults, file)
}

// UnknownVersion returns the cause and the advice of a warning about a version that is newer than any that kcl knows, or nothing.
func UnknownVersion(version string) (cause, fix string) {
	minor, newest := releases.MinorOf(version), releases.Default()
	if minor <= newest.Minor() {
		return "", ""
	}
	return fmt.Sprintf("Kubernetes %s is newer than %s, the newest release that this kcl knows, so kcl will ask its kubeadm for the images", releases.Name(minor), newest.Name()),
		fmt.Sprintf("Look for a newer kcl. This one knows no later patch release than %s, so write the full version if you want a later one.", releases.NewestPatch(minor))
}

func checkKubernetesVersion(r *report, c *spec.Cluster) {
	oldest, newest := releases.Oldest(), releases.Default()
	fix := fmt.Sprintf("Write %s or a later release, such as %s or %s. `kcl versions` lists them.", oldest.Name(), newest.Name(), newest.Patch)
	switch {
	case !isMinorOnly(c.Version) && !matches(`1\.[1-9]\d{0,2}\.(0|[1-9]\d{0,2})`, c.Version):
		r.add("version", fix, "%q is not a version of Kubernetes", c.Version)
	case releases.MinorOf(c.Version) < oldest.Minor():
		r.add("version", fix, "this release does not support Kubernetes %s", c.Version)
	default:
		checkContainerdVersion(r, c)
		if cause, fix := UnknownVersion(c.Version); cause != "" {
			r.warn("version", cause, fix)
		}
	}
}

// checkContainerdVersion refuses a containerd that is too old for the version of Kubernetes, or to be told its pause image by kubeadm.
func checkContainerdVersion(r *report, c *spec.Cluster) {
	has := c.Components.Containerd.Version
	// A version that is malformed, or too old for any release, is reported with the other components.
	if !matches(releasePattern, has) || isOlder(has, releases.Oldest().MinContainerd) {
		return
	}
	switch needs := releases.For(c.Version).MinContainerd; {
	case isOlder(has, needs):
		r.add("components.containerd.version", "Set it to "+spec.Defaults().Components.Containerd.Version+" in the cluster file, or choose an older Kubernetes. In an existing cluster, apply the new containerd before you upgrade.",
			"Kubernetes %s needs containerd %s or later, not %s", releases.Name(releases.MinorOf(c.Version)), needs, has)
	case c.Components.Pause.Version == "" && isOlder(has, mergingContainerd):
		r.add("components.pause.version", "Write the tag that `kubeadm config images list` prints, or use containerd "+mergingContainerd+" or later.",
			"containerd %s cannot be given the pause image that kubeadm names", has)
	}
}

func isOlder(a, b string) bool { return releases.ParseVersion(a).LessThan(releases.ParseVersion(b)) }
