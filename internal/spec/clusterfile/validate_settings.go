package clusterfile

import (
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

// containerd 1.x has one CRI plugin. containerd 2 moved most of its settings to two others.
const (
	criPlugin        = "io.containerd.grpc.v1.cri"
	criImagesPlugin  = "io.containerd.cri.v1.images"
	criRuntimePlugin = "io.containerd.cri.v1.runtime"
)

// checkHarmfulSettings refuses settings that have the right type, but stop a component or are silently ignored by it.
func checkHarmfulSettings(r *report, c *spec.Cluster) {
	for key, addon := range map[string]string{"dns": "CoreDNS", "proxy": "kube-proxy"} {
		if lookup(c.Kubeadm, key, "disabled") == true {
			r.addIfWritten("kubeadm."+key+".disabled", "Remove it.", "kcl waits for %s and tests the cluster with it, so it cannot be disabled", addon)
		}
	}
	modes := []string{"iptables", "ipvs", "nftables"}
	if mode, _ := c.KubeProxy["mode"].(string); mode != "" && !slices.Contains(modes, mode) {
		r.addIfWritten("kubeProxy.mode", spec.Suggest(mode, modes), "kube-proxy has no mode %q on Linux", mode)
	}
	containerdChecker{r, "containerd", c.Containerd, c.Components.Containerd.Version}.check()
	for i, pool := range c.Pools() {
		containerdChecker{r, spec.PoolPrefix(i) + "containerd", c.ForPool(pool.Name).Containerd, c.Components.Containerd.Version}.check()
	}
}

// containerdChecker checks the settings for one version of containerd.
type containerdChecker struct {
	*report
	// field is where the settings were written.
	field    string
	settings spec.Settings
	version  string
}

func (c containerdChecker) check() {
	disabled, _ := c.settings["disabled_plugins"].([]any)
	for _, plugin := range []string{"cri", criPlugin, criImagesPlugin, criRuntimePlugin} {
		if slices.Contains(disabled, any(plugin)) {
			c.addIfWritten(c.field+".disabled_plugins", "Remove "+plugin+" from the list.", "the kubelet cannot run pods without containerd's CRI plugin")
		}
	}
	if releases.ParseVersion(c.version).Major() == 1 {
		c.containerd1Settings()
	} else {
		c.containerd2Settings()
	}
}

func (c containerdChecker) containerd1Settings() {
	c.ignoredByContainerd(criImagesPlugin, criPlugin)
	c.ignoredByContainerd(criRuntimePlugin, criPlugin)
	if lookup(c.settings, "plugins", criPlugin, "systemd_cgroup") == true {
		c.addIfWritten(c.pluginField(criPlugin, "systemd_cgroup"), "Remove it; kcl already sets SystemdCgroup for runc.", "containerd does not start its CRI plugin with this obsolete setting")
	}
	c.registrySettings(criPlugin)
	c.defaultRuntime(criPlugin)
}

func (c containerdChecker) containerd2Settings() {
	settings, _ := lookup(c.settings, "plugins", criPlugin).(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch {
		case matches(`disable_tcp_service|stream_.*|enable_tls_streaming|x509_key_pair_streaming`, key):
			// These are the only settings that the plugin has kept.
		case key == "sandbox_image":
			c.ignoredByContainerd(criPlugin+"."+key, criImagesPlugin+", as pinned_images.sandbox")
		case matches(`registry|snapshotter|image_.*|max_concurrent_downloads|stats_collect_period`, key):
			c.ignoredByContainerd(criPlugin+"."+key, criImagesPlugin)
		default:
			c.ignoredByContainerd(criPlugin+"."+key, criRuntimePlugin)
		}
	}
	c.registrySettings(criImagesPlugin)
	c.defaultRuntime(criRuntimePlugin)
}

// ignoredByContainerd refuses settings for another major version. A site's defaults may hold them, since they serve clusters of both.
func (c containerdChecker) ignoredByContainerd(section, rightPlugin string) {
	if field := c.pluginField(section); c.positions.inUserFile(field) {
		c.add(field, "Move it to the plugin "+rightPlugin+".", "containerd %s ignores this section", c.version)
	}
}

func (c containerdChecker) registrySettings(plugin string) {
	const hostsFile = "write /etc/containerd/certs.d/REGISTRY/hosts.toml with `files`"
	registry, _ := lookup(c.settings, "plugins", plugin, "registry").(map[string]any)
	if registry["config_path"] == "" {
		return
	}
	if mirrors, _ := registry["mirrors"].(map[string]any); len(mirrors) > 0 {
		c.addIfWritten(c.pluginField(plugin, "registry", "mirrors"), "Use the key `registries` or mirrors.registry, or "+hostsFile+".",
			"kcl sets config_path, and containerd does not start its CRI plugin with both")
	}
	configs, _ := registry["configs"].(map[string]any)
	for _, host := range slices.Sorted(maps.Keys(configs)) {
		if lookup(configs, host, "tls") != nil {
			c.addIfWritten(c.pluginField(plugin, "registry", "configs", host, "tls"), "Put the registry's CA certificate in the key `registries`, or "+hostsFile+".",
				"kcl sets config_path, and containerd then takes TLS settings only from hosts.toml")
		}
	}
}

func (c containerdChecker) defaultRuntime(plugin string) {
	settings, _ := lookup(c.settings, "plugins", plugin, "containerd").(map[string]any)
	name, set := settings["default_runtime_name"].(string)
	// An imported file may define the runtime.
	if set && name != "runc" && lookup(settings, "runtimes", name) == nil && c.settings["imports"] == nil {
		c.addIfWritten(c.pluginField(plugin, "containerd", "default_runtime_name"), "Define it under `runtimes`, next to this key.", "there is no runtime named %q", name)
	}
}

func (c containerdChecker) pluginField(keys ...string) string {
	return c.field + ".plugins." + strings.Join(keys, ".")
}

// lookup follows keys through nested mappings. It returns nil if one is missing.
func lookup(settings map[string]any, keys ...string) any {
	var value any = settings
	for _, key := range keys {
		mapping, _ := value.(map[string]any)
		value = mapping[key]
	}
	return value
}
