package kubeadm

import (
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"

	"example.com/kcl/internal/bootstrap"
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

// Port is where the component serves its health and its metrics by default.
func (c Component) Port() int { return c.port }

// Manifest is the path of the component's static pod manifest.
func (c Component) Manifest() string { return ManifestDir + c.Name + ".yaml" }

// Flags returns the flags that the cluster file adds to the component.
func (c Component) Flags(cluster *spec.Cluster) (arguments Flags) {
	if c == APIServer() {
		arguments = apiArguments(cluster.API)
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

// StartupFiles holds, for each control-plane component, the files that it reads only when it starts, such as an audit policy.
type StartupFiles map[Component][]string

// FindStartupFiles finds the files that the components' flags name, and the node's own files in the directories that they mount.
func FindStartupFiles(cluster *spec.Cluster, n spec.Node) StartupFiles {
	files := StartupFiles{}
	for _, c := range Components() {
		var named, mounted []string
		for _, argument := range c.Flags(cluster) {
			named = append(named, argument[1])
		}
		for _, given := range setting[[]any](cluster.Kubeadm, c.key, "extraVolumes") {
			volume, _ := given.(object)
			mounted = append(mounted, path.Clean(setting[string](volume, "hostPath")))
		}
		if c == APIServer() {
			files[c], mounted = slices.Concat(ArgumentFiles(cluster), securityStartupFiles(cluster)), append(mounted, path.Clean(PKIDir))
		}
		for _, f := range n.Files {
			read := slices.Contains(named, f.Path) || slices.Contains(mounted, f.Path) || bootstrap.Under(f.Path, mounted...)
			if read && !slices.Contains(files[c], f.Path) {
				files[c] = append(files[c], f.Path)
			}
		}
	}
	return files
}

// All lists each file once, in sorted order.
func (f StartupFiles) All() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(f))...))))
}

// Has reports whether a change to the file at that path can restart a component. This is true of kubeadm's config too.
func (f StartupFiles) Has(path string) bool {
	return path == InitConfigFile || slices.Contains(f.All(), path)
}

// Readers returns the components that read any of the files.
func (f StartupFiles) Readers(files []string) []Component {
	return slices.DeleteFunc(Components(), func(c Component) bool {
		return !slices.ContainsFunc(f[c], func(file string) bool { return slices.Contains(files, file) })
	})
}
