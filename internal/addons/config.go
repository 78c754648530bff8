package addons

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	// ConfigSecret holds cloud.conf, in kube-system.
	ConfigSecret = "cloud-config"
	proxySecret  = "cloud-proxy"

	// Each manifest mounts the Secret at configDir.
	configDir   = "/etc/cloud/"
	confFile    = "cloud.conf"
	ingressFile = "ingress.yaml"
	caFile      = "ca.crt"
)

// Cloud holds what the add-ons need to know about the cluster's OpenStack project and network.
type Cloud struct {
	// ID is the cluster's unique name, which the add-ons put on the cloud resources that they create.
	ID string
	// Login holds Keystone's address, the region and the cluster's credential.
	Login                 cloudconf.Section
	NetworkName, SubnetID string
	Choices               state.Choices
	// Overrides holds addons.cloudConfig, and Proxy holds the pods' proxy variables.
	Overrides cloudconf.File
	Proxy     map[string]string
}

// Config is the configuration of a cluster's add-ons.
type Config struct {
	id, volumeZone string
	nodeZones      []string
	files, proxy   map[string]string
	// node is the part of cloud.conf that workers may have.
	node string
}

// Configure renders cloud.conf, and the files that are derived from it.
func Configure(c Cloud) (Config, error) {
	conf, chosen := c.Overrides.Over(c.conf()), c.Choices.Addons
	config := Config{id: c.ID, volumeZone: chosen.VolumeZone, nodeZones: chosen.VolumeNodeZones, proxy: c.Proxy, files: map[string]string{}}
	var wholeErr, nodeErr, ingressErr error
	config.files[confFile], wholeErr = conf.Encode()
	config.node, nodeErr = cloudconf.File{cloudconf.BlockStorage: conf[cloudconf.BlockStorage], cloudconf.Metadata: conf[cloudconf.Metadata]}.Encode()
	if chosen.Ingress {
		config.files[ingressFile], ingressErr = ingressConfig(c.ID, conf)
	}
	if chosen.CA != "" {
		config.files[caFile] = chosen.CA
	}
	return config, cmp.Or(wholeErr, nodeErr, ingressErr)
}

// Provider returns the Octavia provider that the add-ons use.
func Provider(choices state.Choices, overrides cloudconf.File) string {
	return cmp.Or(overrides[cloudconf.LoadBalancer].Get("lb-provider"), choices.BalancerProvider)
}

func (c Cloud) conf() cloudconf.File {
	global, networking, storage := cloudconf.Section{}, cloudconf.Section{}, cloudconf.Section{}
	maps.Copy(global, c.Login)
	if c.Choices.Addons.CA != "" {
		global.Set("ca-file", configDir+caFile)
	}
	// Nova lists a server's addresses by the network's name. An ID would match none.
	networking.Set("internal-network-name", c.NetworkName)
	storage.Set("rescan-on-resize", "true")
	if c.Choices.Addons.VolumeZone != "" {
		storage.Set("ignore-volume-az", "true")
	}
	return cloudconf.File{cloudconf.Global: global, cloudconf.Networking: networking, cloudconf.BlockStorage: storage, cloudconf.LoadBalancer: c.balancer()}
}

func (c Cloud) balancer() cloudconf.Section {
	s, overrides := cloudconf.Section{}, c.Overrides[cloudconf.LoadBalancer]
	if c.Choices.BalancerProvider == "" && !overrides.IsTrue("enabled") {
		s.Set("enabled", "false")
		return s
	}
	s.Set("subnet-id", c.SubnetID)
	// Otherwise an override of subnet-id would move the members too.
	s.Set("member-subnet-id", c.SubnetID)
	s.Set("floating-network-id", c.Choices.ExternalNetwork.ID)
	if cmp.Or(overrides.Get("floating-network-id"), c.Choices.ExternalNetwork.ID) == "" {
		s.Set("internal-lb", "true")
	}
	// Without a monitor, externalTrafficPolicy: Local sends traffic to nodes that drop it.
	s.Set("create-monitor", "true")
	s.Set("manage-security-groups", strconv.FormatBool(!c.Choices.NoSecurityGroups))
	provider := Provider(c.Choices, c.Overrides)
	if s.Set("lb-provider", provider); provider == spec.ProviderOVN {
		s.Set("lb-method", "SOURCE_IP_PORT")
		s.Set("provider-requires-serial-api-calls", "true")
	}
	return s
}

// ingressConfig says the same as cloud.conf, in the ingress controller's own format.
func ingressConfig(id string, conf cloudconf.File) (string, error) {
	login, balancer := map[string]string{}, conf[cloudconf.LoadBalancer]
	for key := range conf[cloudconf.Global] {
		login[strings.Replace(key, "tenant-", "project-", 1)] = conf[cloudconf.Global].Get(key)
	}
	octavia := map[string]any{
		"subnet-id": balancer.Get("subnet-id"), "provider": balancer.Get("lb-provider"), "flavor-id": balancer.Get("flavor-id"),
		"provider-requires-serial-api-calls": balancer.IsTrue("provider-requires-serial-api-calls"),
		// The controller finds its security groups by tags that lack the cluster's name, so two clusters would share them, and delete each other's.
		"manage-security-groups": false,
	}
	if !balancer.IsTrue("internal-lb") {
		octavia["floating-network-id"] = balancer.Get("floating-network-id")
	}
	text, err := yaml.Marshal(map[string]any{"cluster-name": id, "openstack": quoted(login), "octavia": octavia})
	return string(text), err
}

// quoted makes the encoder write each value in double quotes, which can hold any text.
func quoted(values map[string]string) map[string]*yaml.Node {
	nodes := map[string]*yaml.Node{}
	for key, value := range values {
		nodes[key] = &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}
	}
	return nodes
}

// readBy returns the configuration that an add-on's pod with the cloud credential reads when it starts.
func (c Config) readBy(a Addon) []string {
	reads := []string{c.files[confFile], c.files[caFile]}
	if a == Ingress {
		reads[0] = c.files[ingressFile]
	}
	for _, name := range slices.Sorted(maps.Keys(c.proxy)) {
		reads = append(reads, c.proxy[name])
	}
	return reads
}

// Secret holds cloud.conf, the ingress controller's copy of it, and the cloud's CA.
func (c Config) Secret() *Object { return secret(ConfigSecret, c.files) }

// ProxySecret holds the proxy's variables. It is nil if there is no proxy.
func (c Config) ProxySecret() *Object {
	if len(c.proxy) == 0 {
		return nil
	}
	return secret(proxySecret, c.proxy)
}

func secret(name string, files map[string]string) *Object {
	data := map[string]any{}
	for key, text := range files {
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return &Object{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": name, "namespace": "kube-system"}, "data": data,
	}}
}
