package kube

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	kubeadmAPI   = "kubeadm.k8s.io/v1beta4"
	etcdCAFile   = pkiDir + "etcd/ca.crt"
	etcdCertFile = pkiDir + "apiserver-etcd-client.crt"
	etcdKeyFile  = pkiDir + "apiserver-etcd-client.key"
	patchDir     = configDir + "kcl-patches"
	// volumePluginDir is in place of the one under /usr.
	volumePluginDir = "/opt/libexec/kubernetes/kubelet-plugins/volume/exec/"
)

func apiEndpoint() string { return fmt.Sprintf("%s:%d", APIName, APIPort) }

func argument(name, value string) object { return object{"name": name, "value": value} }

func kubeadmInit(cluster *spec.Cluster, host Host, outside []netip.Addr, encryption state.Encryption) (string, error) {
	own := object{
		"apiVersion": kubeadmAPI, "kind": "InitConfiguration",
		"localAPIEndpoint": object{"advertiseAddress": host.Address.String(), "bindPort": APIPort},
		"nodeRegistration": nodeRegistration(cluster, host),
		// kubeadm insists on making a token. Nothing uses it, so it expires at once.
		"bootstrapTokens": []any{object{"ttl": "1s"}},
	}
	if len(patches(host)) > 0 {
		own["patches"] = object{"directory": patchDir}
	}
	return documents(
		own,
		secure(extend(clusterConfiguration(cluster, host, outside...), cluster.Kubeadm), cluster, encryption),
		kubeletConfiguration(cluster),
		kubeProxyConfiguration(cluster),
	)
}

func clusterConfiguration(cluster *spec.Cluster, host Host, outside ...netip.Addr) object {
	// flannel leases the subnets. Ranges that Kubernetes chose would be wrong.
	controllers := []any{argument("allocate-node-cidrs", "false")}
	if host.QuickControllers {
		controllers = append(controllers, quickControllers(cluster)...)
	}
	if host.ReadOnlyUsr && releases.For(cluster.Version).FlexVolumes {
		controllers = append(controllers, argument("flex-volume-plugin-dir", volumePluginDir))
	}
	config := object{
		"apiVersion": kubeadmAPI, "kind": "ClusterConfiguration",
		"clusterName":          cluster.Name,
		"kubernetesVersion":    "v" + cluster.Version,
		"controlPlaneEndpoint": apiEndpoint(),
		"encryptionAlgorithm":  "ECDSA-P256",
		"networking":           object{"podSubnet": cluster.Flannel.Network.String(), "serviceSubnet": cluster.Network.Services.String()},
		"etcd": object{"external": object{
			"endpoints": []any{etcd.LocalEndpoint}, "caFile": etcdCAFile, "certFile": etcdCertFile, "keyFile": etcdKeyFile,
		}},
		"apiServer":         apiServer(cluster, outside),
		"controllerManager": object{"extraArgs": controllers},
	}
	if version := cluster.Components.CoreDNS.Version; version != "" {
		config["dns"] = object{"imageTag": "v" + version}
	}
	return config
}

// quickControllers raises a limit of 20 requests a second, under which their start takes five seconds, and no node can join.
// It leaves both arguments to a user who has set one, since kubeadm would pass two values in an order of its own.
func quickControllers(cluster *spec.Cluster) []any {
	for _, own := range setting[[]any](cluster.Kubeadm, "controllerManager", "extraArgs") {
		if given, _ := own.(object); given["name"] == "kube-api-qps" || given["name"] == "kube-api-burst" {
			return nil
		}
	}
	return []any{argument("kube-api-qps", "100"), argument("kube-api-burst", "200")}
}

// extend is Settings.Over, except that a list adds to kcl's own: one more
// argument or name must not cost those that the cluster needs.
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
