package kube

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

const upstreamRegistry = "registry.k8s.io"

// kubeadmTags returns the tags that are compiled into kubeadm, as CoreDNSVersion
// and PauseVersion in its package constants.
func kubeadmTags(version string) (coreDNS, pause string) {
	switch version[:max(0, strings.LastIndex(version, "."))] {
	case "1.33":
		return "v1.12.0", "3.10"
	case "1.34":
		return "v1.12.1", "3.10.1"
	}
	return "", ""
}

// Images lists what the nodes of a cluster pull.
func Images(cluster *spec.Cluster) []string {
	images := slices.Sorted(maps.Keys(kubeadmImages(cluster)))
	for _, image := range []string{sandboxImage(cluster), cluster.Components.Verify.Image} {
		if image != "" && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images
}

// PublishedAs returns the name that an image has before `kubeadm.imageRepository` moves it.
func PublishedAs(cluster *spec.Cluster, image string) string {
	return cmp.Or(kubeadmImages(cluster)[image], image)
}

// kubeadmImages maps what kubeadm pulls to the publisher's name for it.
func kubeadmImages(cluster *spec.Cluster) map[string]string {
	config := extend(clusterConfiguration(cluster, Host{}, netip.Addr{}), cluster.Kubeadm)
	coreDNS, pause := kubeadmTags(cluster.Version)
	repository := cmp.Or(setting[string](config, "imageRepository"), upstreamRegistry)

	// kubeadm pulls its own pause, whichever one containerd uses.
	names := []string{"pause:" + pause}
	for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		if program != "kube-proxy" || !setting[bool](config, "proxy", "disabled") {
			names = append(names, program+":v"+cluster.Version)
		}
	}
	images := map[string]string{}
	for _, name := range names {
		images[repository+"/"+name] = upstreamRegistry + "/" + name
	}
	if !setting[bool](config, "dns", "disabled") {
		name := "/coredns:" + cmp.Or(setting[string](config, "dns", "imageTag"), coreDNS)
		// Only upstream keeps CoreDNS in a folder of its own.
		if repository = cmp.Or(setting[string](config, "dns", "imageRepository"), repository); repository == upstreamRegistry {
			repository += "/coredns"
		}
		images[repository+name] = upstreamRegistry + "/coredns" + name
	}
	return images
}

// sandboxImage is the pause image that containerd starts each pod with. containerd 2
// reads the older key too, but only in a file of the older version.
func sandboxImage(cluster *spec.Cluster) string {
	config := cluster.Containerd.Over(containerdSettings(cluster.Components, cluster.Mirrors))
	if setting[int](config, "version") == 2 {
		return setting[string](config, "plugins", "io.containerd.grpc.v1.cri", "sandbox_image")
	}
	return setting[string](config, "plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox")
}

// setting returns the value at a path of keys, or zero if there is none of that type.
func setting[T any](config object, path ...string) T {
	var value any = config
	for _, key := range path {
		within, _ := value.(object)
		value = within[key]
	}
	typed, _ := value.(T)
	return typed
}
