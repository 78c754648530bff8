package kubeadm

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"slices"

	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// securityAdditions combines what the cluster's security settings add to the API server.
func securityAdditions(cluster *spec.Cluster, encryption state.Encryption) (all additions) {
	for _, part := range []additions{encryptionAtRest(cluster, encryption), auditLog(cluster), podSecurity(cluster), anonymousAccess(cluster), oidcCA(cluster)} {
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
		api.flags = append(api.flags, [2]string{"kubelet-certificate-authority", CAFile})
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
	// The section is copied, because it may be the cluster file's own map.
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

// securityStartupFiles lists the paths of the files that the security settings may give the API server.
func securityStartupFiles(cluster *spec.Cluster) (paths []string) {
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

const (
	// EncryptionFlag names the API server's EncryptionConfiguration.
	EncryptionFlag = "encryption-provider-config"
	// EncryptedPrefix starts every encrypted value in etcd.
	EncryptedPrefix = "k8s:enc:"
	// CiphertextPrefix starts a Secret in etcd that one of kcl's keys has encrypted. The key's name and a colon follow.
	CiphertextPrefix = EncryptedPrefix + "secretbox:v1:"

	encryptionConfigFile = apiServerConfigDir + "/encryption.yaml"
)

// HasOwnEncryption reports whether the cluster file gives the API server an EncryptionConfiguration. kcl then adds none.
func HasOwnEncryption(cluster *spec.Cluster) bool { return userFlags(cluster).has(EncryptionFlag) }

// encryptionAtRest depends on the state alone, so that no rollback of a setting can take a key away. The API server reads with
// every key and reads unencrypted Secrets too, which lets it start from any snapshot. It writes with the first key of the first provider.
func encryptionAtRest(cluster *spec.Cluster, encryption state.Encryption) additions {
	if len(encryption.Keys) == 0 || HasOwnEncryption(cluster) {
		return additions{}
	}
	var active, others []any
	for _, key := range encryption.Keys {
		if entry := (object{"name": key.Name, "secret": key.Secret}); key.Name == encryption.Active {
			active = append(active, entry)
		} else {
			others = append(others, entry)
		}
	}
	providers := []any{object{"secretbox": object{"keys": slices.Concat(active, others)}}, object{"identity": object{}}}
	if encryption.Active == "" {
		slices.Reverse(providers)
	}
	text, _ := yaml.Marshal(object{ // It holds only text, lists and maps.
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []any{object{"resources": []any{"secrets"}, "providers": providers}},
	})
	return configFile(EncryptionFlag, encryptionConfigFile, string(text))
}

//go:embed assets/audit-policy.yaml
var auditPolicy string

const (
	auditPolicyFlag = "audit-policy-file"
	auditPathFlag   = "audit-log-path"
	auditPolicyFile = apiServerConfigDir + "/audit-policy.yaml"
	auditLogFile    = "/var/log/kcl-audit/audit.log"
)

// auditLog enables the audit log. It adds nothing to a user's own policy, which may log data that must not be written to a disk.
func auditLog(cluster *spec.Cluster) additions {
	own := userFlags(cluster)
	if !cluster.Security.Audit || own.has(auditPolicyFlag) {
		return additions{}
	}
	audit := configFile(auditPolicyFlag, auditPolicyFile, auditPolicy)
	// These limits are the lowest that the CIS benchmark accepts. Compression keeps the rotated files small.
	audit.flags = append(audit.flags, Flags{
		{auditPathFlag, auditLogFile}, {"audit-log-maxage", "30"}, {"audit-log-maxbackup", "10"}, {"audit-log-maxsize", "100"}, {"audit-log-compress", "true"},
	}...)
	if !own.has(auditPathFlag) {
		audit.logDir = path.Dir(auditLogFile)
	}
	return audit
}

// AuditLogPath returns where a control-plane node keeps its audit log. Its error says why there is none that kcl can read.
func AuditLogPath(cluster *spec.Cluster) (string, error) {
	all := append(auditLog(cluster).flags, userFlags(cluster)...)
	file, _ := all.Lookup(auditPathFlag)
	format, _ := all.Lookup("audit-log-format")
	switch {
	case !all.has(auditPolicyFlag):
		return "", failure.New(failure.Refused, "cluster %s keeps no audit log", cluster.Name).
			WithFix("Set security.audit to true in its file, and run `kcl apply`.")
	case !path.IsAbs(file):
		return "", failure.New(failure.Refused, "the API server has your own audit settings, and they name no log file").
			WithFix("Set %s in api.extraArgs to the path of a file, and run `kcl apply`.", auditPathFlag)
	case format != "" && format != "json":
		return "", failure.New(failure.Refused, "the audit log has the format %s, and kcl reads only json", format).
			WithFix("Read it with `kcl ssh NODE -- sudo tail %s`.", hostPathOf(cluster, file))
	}
	return hostPathOf(cluster, file), nil
}

const (
	admissionFlag       = "admission-control-config-file"
	admissionConfigFile = apiServerConfigDir + "/admission.yaml"
	// admissionConfig is a format that takes the level to enforce, and the level to warn about and audit.
	admissionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration:
    apiVersion: pod-security.admission.config.k8s.io/v1
    kind: PodSecurityConfiguration
    defaults: {enforce: %s, warn: %[2]s, audit: %[2]s}
    exemptions: {namespaces: [kube-system]}
`
)

func enforcesPodSecurity(cluster *spec.Cluster) bool {
	return cluster.Security.PodSecurity == spec.PodSecurityBaseline || cluster.Security.PodSecurity == spec.PodSecurityRestricted
}

// podSecurity sets the Pod Security Standard of the namespaces that have no label of their own.
func podSecurity(cluster *spec.Cluster) additions {
	switch level := cluster.Security.PodSecurity; {
	case userFlags(cluster).has(admissionFlag):
	case level == spec.PodSecurityWarn:
		return configFile(admissionFlag, admissionConfigFile, fmt.Sprintf(admissionConfig, "privileged", spec.PodSecurityBaseline))
	case enforcesPodSecurity(cluster):
		return configFile(admissionFlag, admissionConfigFile, fmt.Sprintf(admissionConfig, level, level))
	}
	return additions{}
}
