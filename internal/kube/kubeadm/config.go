package kubeadm

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	kubeadmAPI  = "kubeadm.k8s.io/v1beta4"
	kubeletAPI  = "kubelet.config.k8s.io/v1beta1"
	etcdCAFile  = PKIDir + "etcd/ca.crt"
	etcdKeyFile = PKIDir + "apiserver-etcd-client.key"
	patchDir    = ConfigDir + "kcl-patches"
	// volumePluginDir replaces the default directory, which is under /usr.
	volumePluginDir = "/opt/libexec/kubernetes/kubelet-plugins/volume/exec/"
	// explicitProxyMode is the first release whose kube-proxy is told its mode. An older cluster's kubeadm config must not change.
	explicitProxyMode = 35
)

type object = map[string]any

func argument(name, value string) object { return object{"name": name, "value": value} }

func kubeadmInit(cluster *spec.Cluster, host Host, endpoints []netip.Addr, encryption state.Encryption) (string, error) {
	own := object{
		"apiVersion": kubeadmAPI, "kind": "InitConfiguration",
		"localAPIEndpoint": object{"advertiseAddress": host.Address.String(), "bindPort": APIPort},
		"nodeRegistration": nodeRegistration(cluster, host),
		// kubeadm always creates a token. Nothing uses it, so it expires at once.
		"bootstrapTokens": []any{object{"ttl": "1s"}},
	}
	if len(patches(cluster)) > 0 {
		own["patches"] = object{"directory": patchDir}
	}
	config := secure(extend(clusterConfiguration(cluster, host, endpoints...), cluster.Kubeadm), cluster, encryption)
	if cluster.Monitoring {
		for _, c := range Components()[1:] {
			c.addDefaults(config, Flags{{"bind-address", "0.0.0.0"}}, nil, nil)
		}
	}
	if host.CrossCertificates != "" {
		// While a CA is replaced, ca.crt holds two certificates, and the controller manager signs only with a file that holds one.
		Components()[1].addDefaults(config, Flags{{"cluster-signing-cert-file", signingCAFile}}, nil, nil)
	}
	if cluster.Reliability.GracefulShutdown {
		// By default, a stopping API server waits for its clients to end their watches, until the kubelet kills it after 30 seconds.
		APIServer().addDefaults(config, Flags{{"shutdown-watch-termination-grace-period", "5s"}}, nil, nil)
	}
	return documents(own, config, kubeletConfiguration(cluster), kubeProxyConfiguration(cluster))
}

func clusterConfiguration(cluster *spec.Cluster, host Host, endpoints ...netip.Addr) object {
	// flannel leases the pod subnets, so any CIDRs that Kubernetes allocated would be wrong.
	controllers := []any{argument("allocate-node-cidrs", "false")}
	if !cluster.Reliability.UpstreamControllerRate {
		controllers = append(controllers, quickControllers(cluster)...)
	}
	if host.ReadOnlyUsr && releases.For(cluster.Version).FlexVolumes {
		controllers = append(controllers, argument("flex-volume-plugin-dir", volumePluginDir))
	}
	config := object{
		"apiVersion": kubeadmAPI, "kind": "ClusterConfiguration",
		"clusterName":          cluster.Name,
		"kubernetesVersion":    "v" + cluster.Version,
		"controlPlaneEndpoint": APIEndpoint(),
		"encryptionAlgorithm":  "ECDSA-P256",
		"networking":           object{"podSubnet": cluster.Flannel.Network.String(), "serviceSubnet": cluster.Network.Services.String()},
		"etcd": object{"external": object{
			"endpoints": []any{etcd.LocalEndpoint}, "caFile": etcdCAFile, "certFile": EtcdClientFile, "keyFile": etcdKeyFile,
		}},
		"apiServer":         apiServer(cluster, endpoints),
		"controllerManager": object{"extraArgs": controllers},
	}
	if version := cluster.Components.CoreDNS.Version; version != "" {
		config["dns"] = object{"imageTag": "v" + version}
	}
	return config
}

// quickControllers raises the controller manager's limit of 20 requests a second, with which it takes five seconds to start while no node can join.
// It sets neither argument if the user has set one, since kubeadm would pass two values in an order of its own.
func quickControllers(cluster *spec.Cluster) []any {
	for _, own := range setting[[]any](cluster.Kubeadm, "controllerManager", "extraArgs") {
		if given, _ := own.(object); given["name"] == "kube-api-qps" || given["name"] == "kube-api-burst" {
			return nil
		}
	}
	return []any{argument("kube-api-qps", "100"), argument("kube-api-burst", "200")}
}

// extend is Settings.Over, except that it concatenates lists. A user's argument or name must not replace those that the cluster needs.
func extend(base, extra object) object {
	merged := spec.Settings(extra).Over(base)
	for key, value := range extra {
		switch lower := base[key].(type) {
		case []any:
			if upper, ok := value.([]any); ok {
				merged[key] = slices.Concat(lower, upper)
			}
		case object:
			if upper, ok := value.(object); ok {
				merged[key] = extend(lower, upper)
			}
		}
	}
	return merged
}

func documents(objects ...object) (string, error) {
	texts := make([]string, len(objects))
	for i, o := range objects {
		text, err := yaml.Marshal(o)
		if err != nil {
			return "", fmt.Errorf("write kubeadm's %s: %w", o["kind"], err)
		}
		texts[i] = string(text)
	}
	return strings.Join(texts, "---\n"), nil
}

// kubeProxyConfiguration names the mode, so that a change of upstream's default does not switch a cluster at an upgrade.
func kubeProxyConfiguration(cluster *spec.Cluster) object {
	own := object{"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}
	if releases.MinorOf(cluster.Version) >= explicitProxyMode {
		own["mode"] = "iptables"
	}
	return KubeProxySettings(cluster).Over(own)
}

// KubeProxySettings returns what the cluster file changes in kube-proxy's configuration.
func KubeProxySettings(cluster *spec.Cluster) spec.Settings {
	if !cluster.Monitoring {
		return cluster.KubeProxy
	}
	return cluster.KubeProxy.Over(object{"metricsBindAddress": fmt.Sprint("0.0.0.0:", ProxyMetricsPort)})
}

// patches has CoreDNS probed every second. Its first probe comes too soon, and by default the next would come ten seconds later.
func patches(cluster *spec.Cluster) []bootstrap.File {
	if cluster.Reliability.UpstreamDNSProbe {
		return nil
	}
	// The threshold tolerates failures for as long as kubeadm's three probes do.
	const probe = "spec: {template: {spec: {containers: [{name: coredns, readinessProbe: {periodSeconds: 1, failureThreshold: 30}}]}}}\n"
	return []bootstrap.File{bootstrap.Secret(patchDir+"/corednsdeployment+strategic.yaml", probe)}
}

// setting returns the value at a path of keys, or zero if there is none of that type.
func setting[T any](config object, keys ...string) T {
	var value any = config
	for _, key := range keys {
		within, _ := value.(object)
		value = within[key]
	}
	typed, _ := value.(T)
	return typed
}
