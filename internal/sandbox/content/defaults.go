package content

import (
	"strings"

	"example.com/kcl/internal/sandbox/content/gobuild"
)

// SiteDefaults returns the partial cluster file that points nodes at this
// mirror and at the versions that it holds, and turns off what it lacks.
func (m *Mirror) SiteDefaults() map[string]any {
	components := map[string]any{
		"containerd": map[string]any{"version": m.versions.containerd},
		"runc":       map[string]any{"version": m.versions.runc},
		"cni":        map[string]any{"version": m.versions.cni},
		"docker":     map[string]any{"version": m.versions.docker},
		"crictl":     map[string]any{"version": m.versions.crictl},
		"coredns":    map[string]any{"version": gobuild.CoreDNSVersion},
		"verify":     map[string]any{"image": busyboxRepository + ":" + m.versions.busybox},
	}
	addons := map[string]any{"cloudController": false, "cinderCSI": false}
	for _, addon := range []struct{ key, component, version string }{
		{"networkPolicy", "kubeRouter", m.versions.kubeRouter},
		{"metricsServer", "metricsServer", m.versions.metricsServer},
	} {
		if addon.version == "" {
			addons[addon.key] = false
		} else {
			components[addon.component] = map[string]any{"version": addon.version}
		}
	}
	return map[string]any{
		"version": m.versions.kubernetes,
		"mirrors": map[string]any{
			"files":    m.url + filesPath,
			"registry": m.url,
			"packages": m.url + packagesPath,
			"ca":       m.caPEM,
		},
		"components": components,
		"addons":     addons,
		"containerd": map[string]any{
			"plugins": map[string]any{
				// A node in a container may be unable to lower an OOM score, and
				// may have no hugetlb cgroup.
				criPlugin(m.versions.containerd): map[string]any{
					"restrict_oom_score_adj":     true,
					"disable_hugetlb_controller": true,
				},
			},
		},
	}
}

// criPlugin names the section of config.toml that holds the CRI runtime's settings.
func criPlugin(containerdVersion string) string {
	if strings.HasPrefix(containerdVersion, "1.") {
		return "io.containerd.grpc.v1.cri"
	}
	return "io.containerd.cri.v1.runtime"
}
