package kubeadm

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"example.com/kcl/internal/health"
	"example.com/kcl/internal/spec"
)

// Component is one of the control plane's static pods.
type Component struct {
	// Name is that of the pod, its container and its binary. Title names the component in messages.
	Name, Title string
	// key is the component's section in kubeadm's ClusterConfiguration.
	key string
	// port and healthPath locate its health endpoint by default.
	port       int
	healthPath string
}

// APIServer is the first of the Components.
func APIServer() Component { return Components()[0] }

// Components lists the control-plane components.
func Components() []Component {
	return []Component{
		{health.APIServer, "the API server", "apiServer", APIPort, HealthPath},
		{health.ControllerManager, "the controller manager", "controllerManager", 10257, "/healthz"},
		{health.Scheduler, "the scheduler", "scheduler", 10259, "/readyz"},
	}
}

// Manifest is the path of the component's static pod manifest.
func (c Component) Manifest() string { return ManifestDir + c.Name + ".yaml" }

// Flags returns the flags that the cluster file adds to the component.
func (c Component) Flags(cluster *spec.Cluster) (arguments Flags) {
	if c == APIServer() {
		for _, name := range slices.Sorted(maps.Keys(cluster.API.ExtraArgs)) {
			arguments = append(arguments, [2]string{name, cluster.API.ExtraArgs[name]})
		}
	}
	for _, given := range setting[[]any](cluster.Kubeadm, c.key, "extraArgs") {
		argument, _ := given.(object)
		arguments = append(arguments, [2]string{setting[string](argument, "name"), setting[string](argument, "value")})
	}
	return arguments
}

// HealthURL is the component's health endpoint as seen from its node, at the address that the cluster file gives it.
func (c Component) HealthURL(cluster *spec.Cluster) string {
	host, port := "127.0.0.1", strconv.Itoa(c.port)
	for _, extra := range setting[[]any](cluster.Kubeadm, c.key, "extraArgs") {
		argument, _ := extra.(object)
		switch value := fmt.Sprint(argument["value"]); argument["name"] {
		case "secure-port":
			port = value
		case "bind-address":
			if !net.ParseIP(value).IsUnspecified() {
				host = value
			}
		}
	}
	return "https://" + net.JoinHostPort(host, port) + c.healthPath
}
