package addons

import (
	"cmp"
	"strings"

	"example.com/kcl/internal/spec"
)

// Images lists what the add-on's pods pull.
func (a Addon) Images(cluster *spec.Cluster) (images []string) {
	for _, name := range map[Addon][]string{
		CloudController: {"openstack-cloud-controller-manager"},
		CinderCSI:       {"cinder-csi-plugin", "csi-provisioner", "csi-attacher", "csi-resizer", "csi-node-driver-registrar", "livenessprobe"},
		Ingress:         {"octavia-ingress-controller"},
	}[a] {
		images = append(images, image(name, cluster))
	}
	return images
}

func image(name string, cluster *spec.Cluster) string {
	provider, sidecars := pins(cluster.Version)
	if version, isSidecar := sidecars[name]; isSidecar {
		return "registry.k8s.io/sig-storage/" + name + ":v" + version
	}
	return "registry.k8s.io/provider-os/" + name + ":v" + cmp.Or(cluster.Components.CloudProvider.Version, provider)
}

// pins returns the release of cloud-provider-openstack for a Kubernetes version,
// and the sidecars that it was published with. It must not be newer than the API
// server, and its patch numbers are its own.
func pins(kubernetes string) (provider string, sidecars map[string]string) {
	if strings.HasPrefix(kubernetes, "1.33.") {
		return "1.33.1", map[string]string{
			"csi-provisioner": "5.1.0", "csi-attacher": "4.7.0", "csi-resizer": "1.12.0", "csi-node-driver-registrar": "2.12.0", "livenessprobe": "2.14.0",
		}
	}
	return "1.34.1", map[string]string{
		"csi-provisioner": "5.3.0", "csi-attacher": "4.10.0", "csi-resizer": "1.14.0", "csi-node-driver-registrar": "2.15.0", "livenessprobe": "2.17.0",
	}
}
