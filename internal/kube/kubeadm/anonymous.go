package kubeadm

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

const (
	authenticationFlag       = "authentication-config"
	authenticationConfigFile = apiServerConfigDir + "/authentication.yaml"
)

// translatedOIDCFlags are those that an AuthenticationConfiguration can express. It has no field for oidc-signing-algs.
func translatedOIDCFlags() []string {
	return []string{
		"oidc-issuer-url", "oidc-client-id", "oidc-ca-file", "oidc-username-claim", "oidc-username-prefix",
		"oidc-groups-claim", "oidc-groups-prefix", "oidc-required-claim",
	}
}

// anonymousAccess allows anonymous requests only to the health endpoints, which the kubelet, the load balancer and keepalived probe.
func anonymousAccess(cluster *spec.Cluster) additions {
	if !cluster.Security.RestrictAnonymous {
		return additions{}
	}
	config, obstacle := authenticationConfig(cluster)
	if obstacle != "" {
		return additions{}
	}
	text, _ := yaml.Marshal(config) // It holds only text, booleans, lists and maps.
	restriction := configFile(authenticationFlag, authenticationConfigFile, string(text))
	// The API server refuses these flags together with the file.
	restriction.replaces = translatedOIDCFlags()
	return restriction
}

// authenticationConfig returns an AuthenticationConfiguration, or else says which of the user's flags rules one out.
func authenticationConfig(cluster *spec.Cluster) (config object, obstacle string) {
	own := userFlags(cluster)
	for _, name := range []string{authenticationFlag, "anonymous-auth"} {
		if own.has(name) {
			return nil, "the API server has your own " + name
		}
	}
	gates, _ := own.Lookup("feature-gates")
	for _, gate := range []string{"AnonymousAuthConfigurableEndpoints", "StructuredAuthenticationConfiguration", "AllBeta"} {
		if strings.Contains(gates, gate+"=false") {
			return nil, "the feature gate " + gate + " is off"
		}
	}
	// v1 came with 1.34. It is used one release later, since an upgrade replaces the file before it replaces the API server.
	version := "v1"
	if releases.MinorOf(cluster.Version) < 35 {
		version = "v1beta1"
	}
	config = object{
		"apiVersion": "apiserver.config.k8s.io/" + version, "kind": "AuthenticationConfiguration",
		"anonymous": object{"enabled": true, "conditions": []any{object{"path": "/healthz"}, object{"path": "/livez"}, object{"path": HealthPath}}},
	}
	oidc := slices.DeleteFunc(own, func(flag [2]string) bool { return !strings.HasPrefix(flag[0], "oidc-") })
	if len(oidc) == 0 {
		return config, ""
	}
	if obstacle := untranslatable(oidc); obstacle != "" {
		return nil, obstacle
	}
	authenticator, obstacle := jwtAuthenticator(oidc, cluster)
	config["jwt"] = []any{authenticator}
	return config, obstacle
}

func untranslatable(oidc Flags) (obstacle string) {
	for _, flag := range oidc {
		// The kubelet expands variables in a flag, and not in a file.
		if !slices.Contains(translatedOIDCFlags(), flag[0]) || literal(flag[1]) != flag[1] {
			return "kcl cannot translate your " + flag[0] + " into an AuthenticationConfiguration"
		}
	}
	for _, name := range []string{"oidc-issuer-url", "oidc-client-id"} {
		if value, _ := oidc.Lookup(name); value == "" {
			return "your OIDC flags lack " + name
		}
	}
	return ""
}

// jwtAuthenticator gives tokens the same user names and groups as the API server's --oidc flags do.
func jwtAuthenticator(oidc Flags, cluster *spec.Cluster) (authenticator object, obstacle string) {
	value := func(name string) string {
		value, _ := oidc.Lookup("oidc-" + name)
		return value
	}
	issuer := object{"url": value("issuer-url"), "audiences": []any{value("client-id")}}
	if file := value("ca-file"); file != "" {
		content := cmp.Or(cluster.API.OIDC.CA, inlineContent(cluster, hostPathOf(cluster, file)))
		if !strings.Contains(content, "BEGIN CERTIFICATE") {
			return nil, "kcl can translate your oidc-ca-file only if a `files` entry gives that file's `content`"
		}
		issuer["certificateAuthority"] = content
	}
	claim, prefix := cmp.Or(value("username-claim"), "sub"), value("username-prefix")
	switch {
	case prefix == "-":
		prefix = ""
	case prefix == "" && claim != "email":
		prefix = value("issuer-url") + "#"
	}
	mappings := object{"username": object{"claim": claim, "prefix": prefix}}
	if groups := value("groups-claim"); groups != "" {
		mappings["groups"] = object{"claim": groups, "prefix": value("groups-prefix")}
	}
	authenticator = object{"issuer": issuer, "claimMappings": mappings}
	if rules := requiredClaims(oidc); len(rules) > 0 {
		authenticator["claimValidationRules"] = rules
	}
	return authenticator, ""
}

// requiredClaims reads each oidc-required-claim as one pair. If a claim has two values, the later one counts.
func requiredClaims(oidc Flags) (rules []any) {
	required := map[string]string{}
	for _, flag := range oidc {
		if claim, value, _ := strings.Cut(flag[1], "="); flag[0] == "oidc-required-claim" {
			required[strings.TrimSpace(claim)] = strings.TrimSpace(value)
		}
	}
	for _, claim := range slices.Sorted(maps.Keys(required)) {
		rules = append(rules, object{"claim": claim, "requiredValue": required[claim]})
	}
	return rules
}

// inlineContent returns the content of a control-plane node's file, if the cluster file gives it inline.
func inlineContent(cluster *spec.Cluster, file string) (content string) {
	for _, f := range cluster.Pools()[0].Files {
		if f.Path == file {
			content = f.Content
		}
	}
	return content
}
