package kubeadm

import (
	"cmp"
	"maps"
	"slices"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// securityAdditions sums up what the cluster's security settings add to the API server.
func securityAdditions(cluster *spec.Cluster, encryption state.Encryption) (all additions) {
	for _, part := range []additions{encryptionAtRest(cluster, encryption), auditLog(cluster), podSecurity(cluster), anonymousAccess(cluster)} {
		all.flags, all.files, all.replaces = append(all.flags, part.flags...), append(all.files, part.files...), append(all.replaces, part.replaces...)
		all.logDir = cmp.Or(all.logDir, part.logDir)
	}
	return all
}

// secure applies the security settings to a ClusterConfiguration that has the user's settings in it already.
func secure(config object, cluster *spec.Cluster, encryption state.Encryption) object {
	api := securityAdditions(cluster, encryption)
	var volumes []any
	if len(api.files) > 0 {
		volumes = append(volumes, hostVolume("kcl-apiserver-config", apiServerConfigDir, true))
	}
	if api.logDir != "" {
		volumes = append(volumes, hostVolume("kcl-audit-log", api.logDir, false))
	}
	if cluster.VerifiesKubelets() {
		api.flags = append(api.flags, [2]string{"kubelet-certificate-authority", PKIDir + "ca.crt"})
	}
	var everyComponent Flags
	if cluster.Security.Harden {
		everyComponent = Flags{{"profiling", "false"}}
		// Otherwise a pod's token stays valid for a year, though it is meant to expire after an hour.
		api.flags = append(api.flags, [2]string{"service-account-extend-token-expiration", "false"})
	}
	for _, c := range Components() {
		if c == APIServer() {
			c.addDefaults(config, slices.Concat(api.flags, everyComponent), api.replaces, volumes)
		} else {
			c.addDefaults(config, everyComponent, nil, nil)
		}
	}
	return config
}

// addDefaults gives the component's part of a ClusterConfiguration the flags that it lacks, and more volumes.
func (c Component) addDefaults(config object, defaults Flags, drop []string, volumes []any) {
	if len(defaults) == 0 {
		return
	}
	// The section may be the cluster file's own map.
	section := maps.Collect(maps.All(setting[object](config, c.key)))
	nameOf := func(given any) string {
		argument, _ := given.(object)
		return setting[string](argument, "name")
	}
	arguments := slices.DeleteFunc(slices.Clone(setting[[]any](section, "extraArgs")), func(given any) bool { return slices.Contains(drop, nameOf(given)) })
	for _, flag := range defaults {
		if !slices.ContainsFunc(arguments, func(given any) bool { return nameOf(given) == flag[0] }) {
			arguments = append(arguments, argument(flag[0], flag[1]))
		}
	}
	if section["extraArgs"] = arguments; len(volumes) > 0 {
		section["extraVolumes"] = slices.Concat(setting[[]any](section, "extraVolumes"), volumes)
	}
	config[c.key] = section
}

// securityFiles lists the paths of the files that the security settings may give the API server.
func securityFiles(cluster *spec.Cluster) (paths []string) {
	for _, f := range securityAdditions(cluster, state.Encryption{}).files {
		paths = append(paths, f.Path)
	}
	// The state decides whether this one exists, since it outlasts security.encryptSecrets.
	if !HasOwnEncryption(cluster) {
		paths = append(paths, encryptionConfigFile)
	}
	return paths
}

// SecurityWarnings names each protection that the cluster file asks for, and that one of its own API server flags overrides.
func SecurityWarnings(cluster *spec.Cluster) (warnings []string) {
	if cluster.Security.RestrictAnonymous {
		if _, obstacle := authenticationConfig(cluster); obstacle != "" {
			warnings = append(warnings, "security.restrictAnonymous has no effect, because "+obstacle+
				". Restrict anonymous access in an authentication-config of your own, and set security.restrictAnonymous to false.")
		}
	}
	if enforcesPodSecurity(cluster) && userFlags(cluster).has(admissionFlag) {
		warnings = append(warnings, "security.podSecurity has no effect, because the API server has your own "+admissionFlag+
			". Configure the PodSecurity plugin in that file, and set security.podSecurity to none.")
	}
	return warnings
}

// SecurityFiles lists every file that a security setting can give the API server.
func SecurityFiles() []string {
	return []string{encryptionConfigFile, auditPolicyFile, admissionConfigFile, authenticationConfigFile}
}
