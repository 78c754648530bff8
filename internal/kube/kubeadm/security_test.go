package kubeadm

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func twoKeys(active string) state.Encryption {
	return state.Encryption{Active: active, Keys: []state.EncryptionKey{{Name: "old", Secret: "1"}, {Name: "new", Secret: "2"}}}
}

// withArguments returns the defaults with API server flags, given as NAME=VALUE, in api.extraArgs or else under kubeadm.
func withArguments(underKubeadm bool, arguments ...string) *spec.Cluster {
	cluster := spec.Defaults()
	cluster.API.ExtraArgs = map[string]string{}
	var list []any
	for _, given := range arguments {
		if name, value, _ := strings.Cut(given, "="); underKubeadm {
			list = append(list, argument(name, value))
		} else {
			cluster.API.ExtraArgs[name] = value
		}
	}
	if underKubeadm {
		cluster.Kubeadm = spec.Settings{"apiServer": object{"extraArgs": list}}
	}
	return cluster
}

// commandOf returns a component's flags in kubeadm's config, each as NAME=VALUE.
func commandOf(cluster *spec.Cluster, key string) (command []string) {
	config := secure(extend(clusterConfiguration(cluster, Host{}), cluster.Kubeadm), cluster, twoKeys("new"))
	for _, given := range setting[[]any](config, key, "extraArgs") {
		command = append(command, setting[string](given.(object), "name")+"="+setting[string](given.(object), "value"))
	}
	return command
}

func contentOf(t *testing.T, a additions) (content object) {
	t.Helper()
	if len(a.files) != 1 || a.files[0].InUserData() {
		t.Fatalf("want one file that stays out of user-data: %+v", a.files)
	}
	if err := yaml.UnmarshalStrict([]byte(a.files[0].Content), &content); err != nil {
		t.Fatal(err)
	}
	return content
}

func mustEqualYAML(t *testing.T, got any, want string) {
	t.Helper()
	var wanted any
	if err := yaml.Unmarshal([]byte(want), &wanted); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Error(diff)
	}
}

func TestAClusterWithNoSecuritySettingKeepsItsConfig(t *testing.T) {
	cluster := withArguments(false, "oidc-issuer-url=https://id.test", "oidc-client-id=k")
	cluster.Security = spec.Security{}
	if diff := cmp.Diff(clusterConfiguration(cluster, Host{}), secure(clusterConfiguration(cluster, Host{}), cluster, state.Encryption{})); diff != "" {
		t.Error(diff)
	}
	if files := securityAdditions(cluster, state.Encryption{}).files; len(files) > 0 {
		t.Errorf("it gets %v", files)
	}
}

func TestAUsersFlagWinsAndIsNeverDoubled(t *testing.T) {
	for own, absent := range map[string]string{
		"encryption-provider-config=/etc/own/keys":     encryptionConfigFile,
		"audit-policy-file=/etc/own/policy":            "audit-log",
		"audit-log-path=-":                             auditLogFile,
		"audit-log-maxsize=5":                          "maxsize=100",
		"admission-control-config-file=/etc/own/admit": admissionConfigFile,
		"authentication-config=/etc/own/authn":         authenticationConfigFile,
		"anonymous-auth=true":                          authenticationFlag,
		"oidc-signing-algs=ES256":                      authenticationFlag,
		"feature-gates=AllBeta=false":                  authenticationFlag,
		"profiling=true":                               "profiling=false",
	} {
		for _, underKubeadm := range []bool{false, true} {
			cluster := withArguments(underKubeadm, own)
			before := spec.Digest(cluster)
			if command := commandOf(cluster, "apiServer"); !slices.Contains(command, own) || strings.Contains(strings.Join(command, " "), absent) {
				t.Errorf("%s gives %q", own, command)
			}
			if spec.Digest(cluster) != before {
				t.Errorf("%s: the cluster file was written to", own)
			}
		}
		if command := commandOf(spec.Defaults(), "apiServer"); !strings.Contains(strings.Join(command, " "), absent) {
			t.Errorf("the defaults lack %s: %q", absent, command)
		}
	}
}

func TestProfilingIsOffInEveryComponent(t *testing.T) {
	cluster := spec.Defaults()
	cluster.Kubeadm = spec.Settings{"scheduler": object{"extraArgs": []any{argument("v", "2")}}}
	for _, c := range Components() {
		if command := commandOf(cluster, c.key); !slices.Contains(command, "profiling=false") {
			t.Errorf("%s has %q", c.Name, command)
		}
	}
	mustEqualYAML(t, cluster.Kubeadm["scheduler"], `{extraArgs: [{name: v, value: "2"}]}`)
}

func TestEveryKeyCanBeReadWhicheverIsActive(t *testing.T) {
	const old, newer = `{name: old, secret: "1"}`, `{name: new, secret: "2"}`
	for active, providers := range map[string]string{
		"":    `{identity: {}}, {secretbox: {keys: [` + old + `, ` + newer + `]}}`,
		"old": `{secretbox: {keys: [` + old + `, ` + newer + `]}}, {identity: {}}`,
		"new": `{secretbox: {keys: [` + newer + `, ` + old + `]}}, {identity: {}}`,
	} {
		// A rollback of the setting must not take the keys away.
		cluster := spec.Defaults()
		cluster.Security = spec.Security{}
		mustEqualYAML(t, contentOf(t, encryptionAtRest(cluster, twoKeys(active)))["resources"], `[{resources: [secrets], providers: [`+providers+`]}]`)
	}
}

func TestOIDCFlagsAreTranslatedBesideTheRestriction(t *testing.T) {
	const issuer = `issuer: {url: "https://id.test", audiences: [k]}`
	for arguments, want := range map[string]string{
		"":                          issuer + `, claimMappings: {username: {claim: sub, prefix: "https://id.test#"}}`,
		"oidc-username-claim=email": issuer + `, claimMappings: {username: {claim: email, prefix: ""}}`,
		"oidc-username-prefix=- oidc-groups-claim=g oidc-groups-prefix=p:": issuer + `, claimMappings: {username: {claim: sub, prefix: ""}, groups: {claim: g, prefix: "p:"}}`,
		"oidc-username-prefix=u oidc-required-claim=b=x,z=2 oidc-required-claim=a=w": issuer + `, claimMappings: {username: {claim: sub, prefix: u}},
  claimValidationRules: [{claim: a, requiredValue: w}, {claim: b, requiredValue: "x,z=2"}]`,
		"oidc-username-prefix=u oidc-ca-file=/etc/ca.pem": `issuer: {url: "https://id.test", audiences: [k], certificateAuthority: BEGIN CERTIFICATE}, claimMappings: {username: {claim: sub, prefix: u}}`,
	} {
		cluster := withArguments(true, strings.Fields("oidc-issuer-url=https://id.test oidc-client-id=k "+arguments)...)
		cluster.Files = []spec.File{{Path: "/etc/ca.pem", Content: "BEGIN CERTIFICATE"}}
		config := contentOf(t, anonymousAccess(cluster))
		mustEqualYAML(t, config["jwt"], "[{"+want+"}]")
		mustEqualYAML(t, config["anonymous"], `{enabled: true, conditions: [{path: /healthz}, {path: /livez}, {path: /readyz}]}`)
		if command := strings.Join(commandOf(cluster, "apiServer"), " "); strings.Contains(command, "oidc-") || len(SecurityWarnings(cluster)) > 0 {
			t.Errorf("%q gives %s and %q", arguments, command, SecurityWarnings(cluster))
		}
	}
}

func TestAProtectionThatAFlagOverridesIsWarnedOf(t *testing.T) {
	cluster := withArguments(false, "oidc-issuer-url=https://id.test", "oidc-client-id=k", "oidc-ca-file=/etc/unknown.pem", admissionFlag+"=/etc/own/admit")
	cluster.Security.PodSecurity = spec.PodSecurityRestricted
	if warnings := SecurityWarnings(cluster); len(warnings) != 2 || !strings.Contains(warnings[0], "oidc-ca-file") || !strings.Contains(warnings[1], "podSecurity") {
		t.Errorf("%q", warnings)
	}
	if command := commandOf(cluster, "apiServer"); !slices.Contains(command, "oidc-client-id=k") {
		t.Errorf("the OIDC flags are gone: %q", command)
	}
}

func TestTheAuthenticationConfigSuitsThePreviousReleaseToo(t *testing.T) {
	for version, want := range map[string]string{"1.33.4": "v1beta1", "1.34.3": "v1beta1", "1.35.12": "v1", "1.37.3": "v1"} {
		cluster := spec.Defaults()
		cluster.Version = version
		mustEqualYAML(t, contentOf(t, anonymousAccess(cluster))["apiVersion"], "apiserver.config.k8s.io/"+want)
	}
}

func TestPodSecurityLevels(t *testing.T) {
	cluster := spec.Defaults()
	for level, want := range map[string]string{
		spec.PodSecurityWarn:       "{enforce: privileged, warn: baseline, audit: baseline}",
		spec.PodSecurityBaseline:   "{enforce: baseline, warn: baseline, audit: baseline}",
		spec.PodSecurityRestricted: "{enforce: restricted, warn: restricted, audit: restricted}",
	} {
		cluster.Security.PodSecurity = level
		plugin := setting[[]any](contentOf(t, podSecurity(cluster)), "plugins")[0].(object)
		mustEqualYAML(t, setting[object](plugin, "configuration", "defaults"), want)
		mustEqualYAML(t, setting[object](plugin, "configuration", "exemptions"), "{namespaces: [kube-system]}")
	}
	if cluster.Security.PodSecurity = spec.PodSecurityNone; podSecurity(cluster).files != nil {
		t.Error("none has a file")
	}
}

func TestOnlyRBACIsAuditedWithItsContent(t *testing.T) {
	rules := setting[[]any](contentOf(t, auditLog(spec.Defaults())), "rules")
	mustEqualYAML(t, rules[0], `{level: Metadata, resources: [{group: "", resources: [secrets]}]}`)
	for _, rule := range rules {
		if level := rule.(object)["level"]; level != "None" && level != "Metadata" {
			mustEqualYAML(t, rule.(object)["resources"], "[{group: rbac.authorization.k8s.io}]")
		}
	}
}

func TestTheAuditLogIsFoundOnTheNode(t *testing.T) {
	off, mounted := spec.Defaults(), withArguments(true, "audit-log-path=/logs/a.log")
	off.Security.Audit = false
	mounted.Kubeadm["apiServer"].(object)["extraVolumes"] = []any{object{"hostPath": "/srv/audit", "mountPath": "/logs/"}}
	for want, cluster := range map[string]*spec.Cluster{
		auditLogFile:         spec.Defaults(),
		"/var/log/own.log":   withArguments(false, "audit-policy-file=/etc/p", "audit-log-path=/var/log/own.log"),
		"/srv/audit/a.log":   mounted,
		"keeps no audit log": off,
		"name no log file":   withArguments(false, "audit-log-path=-"),
		"reads only json":    withArguments(false, "audit-log-format=legacy"),
	} {
		if file, err := AuditLogPath(cluster); file != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %q and %v, want %s", file, err, want)
		}
	}
}
