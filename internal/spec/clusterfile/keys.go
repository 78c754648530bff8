package clusterfile

import (
	_ "embed"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
)

//go:embed help.yaml
var helpText []byte

// Form is the type of value that a key takes.
type Form string

// The forms of a value.
const (
	Text    Form = "text"
	Number  Form = "number"
	Switch  Form = "true or false"
	Address Form = "IPv4 address"
	CIDR    Form = "IPv4 CIDR"
	// A Section takes only its Keys, and an OpenSection takes any key.
	Section     Form = "keys"
	OpenSection Form = "keys and values"
	// An Item is a Section that may also be written as text.
	Item Form = "text or keys"
)

// Key describes one key of the cluster file.
type Key struct {
	Name, Help string
	Form       Form
	// List is set if the key takes a list of that form, and Single if it also takes one item without a list.
	List, Single bool
	Choices      []string
	// Default is nil for a key that has none, or whose default depends on other things.
	Default any
	Keys    []Key
	// Shared is set for a key that a pool and the whole cluster can both have.
	Shared bool
}

// choices holds the values of enumerated keys, by type and key.
func choices() map[string][]string {
	return map[string][]string{
		"Cluster.apiVersion":         {spec.APIVersion},
		"Cluster.kind":               {spec.Kind},
		"Cluster.engine":             {spec.EngineKubernetes, spec.EngineSwarm},
		"Cluster.antiAffinity":       {spec.AntiAffinityAuto, spec.AntiAffinitySoft, spec.AntiAffinityNone},
		"Machine.os":                 distro.Names(),
		"Machine.arch":               {distro.AMD64, distro.ARM64},
		"Machine.serverType":         {spec.ServerVirtual, spec.ServerBareMetal},
		"FirewallRule.protocol":      {spec.ProtocolTCP, spec.ProtocolUDP, spec.ProtocolSCTP, spec.ProtocolICMP},
		"Identity.mode":              {spec.IdentityAuto, spec.IdentityTrust, spec.IdentityAppCredential, spec.IdentitySupplied, spec.IdentityNone},
		"API.endpoint":               {spec.EndpointAuto, spec.EndpointOctavia, spec.EndpointKeepalived, spec.EndpointNodes},
		"Flannel.backend":            {spec.BackendVXLAN, spec.BackendHostGW},
		"Security.podSecurity":       {spec.PodSecurityWarn, spec.PodSecurityBaseline, spec.PodSecurityRestricted, spec.PodSecurityNone},
		"StorageClass.reclaimPolicy": {spec.ReclaimDelete, spec.ReclaimRetain},
		"Addons.ingress":             {spec.IngressNone, spec.IngressOctavia},
	}
}

// Keys describes the whole file, in the order of its fields.
func Keys() ([]Key, error) {
	var help keyHelp
	if err := yaml.Unmarshal(helpText, &help); err != nil {
		return nil, fmt.Errorf("read the help of the cluster file: %w", err)
	}
	return help.keysOf(reflect.ValueOf(*spec.Defaults())), nil
}

// keyHelp holds texts by type and key.
type keyHelp map[string]map[string]string

func (h keyHelp) keysOf(section reflect.Value) (keys []Key) {
	for _, f := range spec.Fields(section.Type()) {
		owner := section.Type()
		if len(f.Index) > 1 {
			owner = owner.FieldByIndex(f.Index[:len(f.Index)-1]).Type
		}
		key := Key{
			Name: spec.KeyOf(f), Help: h[owner.Name()][spec.KeyOf(f)], Choices: choices()[owner.Name()+"."+spec.KeyOf(f)],
			Shared: slices.Contains([]reflect.Type{reflect.TypeFor[spec.Machine](), reflect.TypeFor[spec.Custom](), reflect.TypeFor[spec.Infra]()}, owner),
		}
		value := section.FieldByIndex(f.Index)
		key.Single = f.Type == reflect.TypeFor[spec.Sources]()
		if key.List = value.Kind() == reflect.Slice; key.List {
			value = firstOrZero(value)
		}
		if key.Form = formOf(value); key.Form == Section || key.Form == Item {
			key.Keys = h.keysOf(value)
		} else if !value.IsZero() {
			key.Default = value.Interface()
		}
		keys = append(keys, key)
	}
	return keys
}

func formOf(value reflect.Value) Form {
	switch value.Interface().(type) {
	case string:
		return Text
	case int, *int:
		return Number
	case bool, *bool:
		return Switch
	case netip.Addr:
		return Address
	case netip.Prefix:
		return CIDR
	case spec.Command, spec.Manifest:
		return Item
	}
	if value.Kind() == reflect.Map {
		return OpenSection
	}
	return Section
}

func firstOrZero(list reflect.Value) reflect.Value {
	if list.Len() > 0 {
		return list.Index(0)
	}
	return reflect.Zero(list.Type().Elem())
}
