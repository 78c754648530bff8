package cloudconf

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Key describes the values that a key accepts. The add-ons silently ignore an unknown
// key, and some invalid values too, so both are checked here.
type Key struct {
	// Repeats is set if it takes a list.
	Repeats bool
	// Reserved says why users may not set it, and Instead what they can do.
	Reserved, Instead string

	accepts func(string) bool
	// takes describes the valid values, in words that follow "Write".
	takes string
}

// Check says what is wrong with a value, without quoting it, and how to fix it.
func (k Key) Check(value string) (cause, fix string) {
	if err := expressible(value); err != nil {
		return err.Error(), "Remove that character."
	}
	if k.accepts != nil && !k.accepts(value) {
		return "the add-ons cannot use this value", "Write " + k.takes + "."
	}
	return "", ""
}

// Headings lists the sections that users may set.
func Headings() []string {
	return []string{Global, Networking, LoadBalancer, Class + ` "NAME"`, BlockStorage, Metadata}
}

// Lookup returns a section's usual heading and its keys, or nil if there is no
// such section. Letter case matters only in the name of a class.
func Lookup(written string) (heading string, keys map[string]Key) {
	if m := regexp.MustCompile(`^(?i:` + Class + `) +("[^"\\\x00-\x1f]+")$`).FindStringSubmatch(written); m != nil {
		return Class + " " + m[1], classKeys()
	}
	for heading, keys := range map[string]func() map[string]Key{
		Global: globalKeys, Networking: networkingKeys, LoadBalancer: balancerKeys, BlockStorage: storageKeys, Metadata: metadataKeys,
	} {
		if strings.EqualFold(written, heading) {
			return heading, keys()
		}
	}
	return "", nil
}

// Settable lists the keys that users may set.
func Settable(keys map[string]Key) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(name string) bool { return keys[name].Reserved != "" })
}

func globalKeys() map[string]Key {
	keys := map[string]Key{
		"auth-url":         {accepts: isKeystone, takes: "Keystone's address with its version, such as https://keystone.example.org:5000/v3"},
		"region":           matching(`(?s).+`, "the region's name"),
		"os-endpoint-type": oneOf("public", "internal", "admin"),
		"tls-insecure":     oneOf("true", "false"),
	}
	add(keys, Key{Reserved: "this is part of the cluster's credential, and a cluster file must not contain secrets", Instead: "Remove it; `identity` chooses the credential."},
		`user-id username password token tenant-id tenant-name domain-id domain-name tenant-domain-id tenant-domain-name user-domain-id user-domain-name
		trust-id trustee-id trustee-password application-credential-id application-credential-name application-credential-secret`)
	add(keys, Key{Reserved: "this would name a file that the pods do not have", Instead: "Remove it. The cacert of your clouds.yaml entry reaches them by itself."},
		"ca-file cert-file key-file use-clouds clouds-file cloud")
	return keys
}

func networkingKeys() map[string]Key {
	id := regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	names := Key{Repeats: true, accepts: func(value string) bool { return value != "" && !id.MatchString(value) }, takes: "the network's name, not its ID"}
	return map[string]Key{"internal-network-name": names, "public-network-name": names, "ipv6-support-disabled": boolean(), "address-sort-order": {}}
}

func classKeys() map[string]Key {
	keys := map[string]Key{}
	add(keys, Key{}, "floating-network-id floating-subnet-id floating-subnet floating-subnet-tags network-id subnet-id member-subnet-id")
	return keys
}

func balancerKeys() map[string]Key {
	keys := classKeys()
	add(keys, Key{}, "node-selector flavor-id availability-zone ingress-hostname-suffix default-tls-container-ref")
	add(keys, boolean(), "enabled create-monitor manage-security-groups internal-lb cascade-delete enable-ingress-hostname provider-requires-serial-api-calls")
	add(keys, duration(), "monitor-delay monitor-timeout")
	add(keys, count(), "monitor-max-retries monitor-max-retries-down max-shared-lb")
	keys["lb-provider"] = matching(`\S+`, "one of Octavia's providers, such as amphora")
	keys["lb-method"] = oneOf("ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT")
	keys["lb-version"] = oneOf("v2")
	keys["container-store"] = oneOf("barbican", "external")
	return keys
}

func storageKeys() map[string]Key {
	keys := map[string]Key{"node-volume-attach-limit": count()}
	add(keys, boolean(), "rescan-on-resize ignore-volume-az ignore-volume-microversion")
	return keys
}

func metadataKeys() map[string]Key {
	const source = ` *(configDrive|metadataService) *`
	return map[string]Key{
		"search-order":    matching(source+`(,`+source+`)?`, "configDrive, metadataService, or both with a comma between"),
		"request-timeout": duration(),
	}
}

func add(keys map[string]Key, key Key, names string) {
	for name := range strings.FieldsSeq(names) {
		keys[name] = key
	}
}

func matching(pattern, takes string) Key {
	return Key{accepts: regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString, takes: takes}
}

func oneOf(values ...string) Key {
	return matching(strings.Join(values, "|"), "one of: "+strings.Join(values, ", "))
}

func boolean() Key { return matching(`(?i)true|yes|on|1|false|no|off|0`, "true or false") }

func count() Key {
	return Key{takes: "a whole number, such as 3", accepts: func(value string) bool {
		_, err := strconv.ParseUint(value, 10, 31)
		return err == nil
	}}
}

func duration() Key {
	return Key{takes: "a time with its unit, such as 5s", accepts: func(value string) bool {
		d, err := time.ParseDuration(value)
		return err == nil && d >= 0
	}}
}

func isKeystone(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != "" && u.User == nil &&
		u.RawQuery == "" && u.Fragment == "" && strings.HasSuffix(strings.TrimSuffix(u.Path, "/"), "/v3")
}
