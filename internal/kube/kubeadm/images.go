package kubeadm

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

const upstreamRegistry = "registry.k8s.io"

// kubeadmTags returns the tags that are compiled into kubeadm. For a release that kcl
// does not know, they are those that the cluster pins, and may be empty.
func kubeadmTags(cluster *spec.Cluster) (coreDNS, pause string) {
	if release, known := releases.Lookup(cluster.Version); known {
		return "v" + release.CoreDNS, release.Pause
	}
	return "", cluster.Components.Pause.Version
}

// ParseKubeadmTags picks the versions of CoreDNS and of the pause image out of what `kubeadm config images list` prints.
func ParseKubeadmTags(list string) (coreDNS, pause string) {
	tags := map[string]string{}
	for _, image := range strings.Fields(list) {
		name, tag, _ := strings.Cut(path.Base(image), ":")
		tags[name] = strings.TrimPrefix(tag, "v")
	}
	return tags["coredns"], tags["pause"]
}

// Images lists what the nodes of a cluster pull, except for the images whose tags only a newer kubeadm knows.
func Images(cluster *spec.Cluster) []string {
	images := slices.Sorted(maps.Keys(kubeadmImages(cluster)))
	for _, image := range []string{sandboxImage(cluster), cluster.Components.Verify.Image} {
		if image != "" && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images
}

// NodeImages lists the images of Kubernetes itself that a node of that role is certain to need.
func NodeImages(cluster *spec.Cluster, controlPlane bool) (images []string) {
	for image, upstream := range kubeadmImages(cluster) {
		if controlPlane || strings.HasPrefix(upstream, upstreamRegistry+"/kube-proxy:") {
			images = append(images, image)
		}
	}
	if pause := sandboxImage(cluster); pause != "" {
		images = append(images, pause)
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// UpstreamImage returns the name that an image has before `kubeadm.imageRepository` moves it.
func UpstreamImage(cluster *spec.Cluster, image string) string {
	return cmp.Or(kubeadmImages(cluster)[image], image)
}

// kubeadmImages maps each image that kubeadm pulls to its upstream name.
func kubeadmImages(cluster *spec.Cluster) map[string]string {
	config := extend(clusterConfiguration(cluster, Host{}, netip.Addr{}), cluster.Kubeadm)
	coreDNS, pause := kubeadmTags(cluster)
	repository := cmp.Or(setting[string](config, "imageRepository"), upstreamRegistry)

	// kubeadm pulls its own pause image, whichever one containerd uses.
	names := []string{"pause:" + pause, "kube-proxy:v" + cluster.Version}
	for _, c := range Components() {
		names = append(names, c.Name+":v"+cluster.Version)
	}
	images := map[string]string{}
	for _, name := range names {
		images[repository+"/"+name] = upstreamRegistry + "/" + name
	}
	name := "/coredns:" + cmp.Or(setting[string](config, "dns", "imageTag"), coreDNS)
	// Only the upstream registry keeps CoreDNS under a path of its own.
	if repository = cmp.Or(setting[string](config, "dns", "imageRepository"), repository); repository == upstreamRegistry {
		repository += "/coredns"
	}
	images[repository+name] = upstreamRegistry + "/coredns" + name
	maps.DeleteFunc(images, func(image, _ string) bool { return strings.HasSuffix(image, ":") })
	return images
}

// sandboxImage is the pause image that containerd starts each pod with. containerd 2
// reads the older key too, but only in a file of the older version.
func sandboxImage(cluster *spec.Cluster) string {
	config := cluster.Containerd.Over(containerdSettings(cluster, nil))
	if setting[int](config, "version") == 2 {
		return setting[string](config, "plugins", "io.containerd.grpc.v1.cri", "sandbox_image")
	}
	return setting[string](config, "plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox")
}

// PinnedCoreDNSImage returns CoreDNS's image if the cluster file chooses its release, and "" otherwise.
func PinnedCoreDNSImage(cluster *spec.Cluster) string {
	pinned := cluster.Components.CoreDNS.Version != "" || setting[string](cluster.Kubeadm, "dns", "imageTag") != ""
	for image := range kubeadmImages(cluster) {
		if pinned && strings.Contains(image, "/coredns:") {
			return image
		}
	}
	return ""
}
