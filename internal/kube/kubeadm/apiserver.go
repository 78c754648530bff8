package kubeadm

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

// apiServer returns the apiServer section of kubeadm's ClusterConfiguration.
func apiServer(cluster *spec.Cluster, endpoints []netip.Addr) object {
	var names, arguments []any
	for _, address := range endpoints {
		names = append(names, address.String())
	}
	for _, name := range cluster.API.ExtraSANs {
		names = append(names, name)
	}
	config := object{"certSANs": names}
	for _, flag := range apiArguments(cluster.API) {
		arguments = append(arguments, argument(flag[0], literal(flag[1])))
		config["extraArgs"] = arguments
	}
	if volumes := argumentVolumes(cluster); volumes != nil {
		config["extraVolumes"] = volumes
	}
	return config
}

// oidcCAFile is in a directory that kubeadm always mounts.
const oidcCAFile = PKIDir + "oidc-ca.crt"

// apiArguments returns the flags of api.extraArgs and of api.oidc.
func apiArguments(api spec.API) (flags Flags) {
	all, oidc := maps.Collect(maps.All(api.ExtraArgs)), api.OIDC
	values := map[string]string{
		"issuer-url": oidc.IssuerURL, "client-id": oidc.ClientID, "username-claim": oidc.UsernameClaim, "username-prefix": oidc.UsernamePrefix,
		"groups-claim": oidc.GroupsClaim, "groups-prefix": oidc.PrefixOfGroups(),
	}
	if oidc.CA != "" {
		values["ca-file"] = oidcCAFile
	}
	for name, value := range values {
		if value != "" {
			all["oidc-"+name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		flags = append(flags, [2]string{name, all[name]})
	}
	return flags
}

// oidcCA gives the API server the CA certificate of api.oidc.
func oidcCA(cluster *spec.Cluster) additions {
	if cluster.API.OIDC.CA == "" {
		return additions{}
	}
	return additions{files: []bootstrap.File{bootstrap.Secret(oidcCAFile, cluster.API.OIDC.CA+"\n")}}
}

// literal escapes a value for a container's command, where the kubelet reads $$ as $ and $(NAME) as a variable.
func literal(value string) string {
	var escaped strings.Builder
	for i, r := range value {
		if rest := value[i:]; strings.HasPrefix(rest, "$$") || strings.HasPrefix(rest, "$(") {
			escaped.WriteByte('$')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

// argumentVolumes mounts the files that api.extraArgs names, unless another volume has them already.
func argumentVolumes(cluster *spec.Cluster) (volumes []any) {
	mounted := []string{path.Clean(PKIDir)}
	for _, own := range setting[[]any](cluster.Kubeadm, "apiServer", "extraVolumes") {
		volume, _ := own.(object)
		if at := setting[string](volume, "mountPath"); at != "" {
			mounted = append(mounted, path.Clean(at))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.API.ExtraArgs)) {
		file := cluster.API.ExtraArgs[name]
		if !spec.IsPathArgument(name, file) || slices.Contains(mounted, file) || bootstrap.Under(file, mounted...) {
			continue
		}
		kind, written := "File", name == "audit-log-path"
		if written {
			// The log is rotated, which creates files next to it.
			kind, file = "DirectoryOrCreate", path.Dir(file)
		}
		mounted = append(mounted, file)
		volumes = append(volumes, object{
			"name": fmt.Sprintf("kcl-argument-%d", len(volumes)), "hostPath": file, "mountPath": file, "pathType": kind, "readOnly": !written,
		})
	}
	return volumes
}

// ArgumentFiles lists the files that the API server cannot start without.
func ArgumentFiles(cluster *spec.Cluster) (files []string) {
	for _, volume := range argumentVolumes(cluster) {
		if v, _ := volume.(object); v["pathType"] == "File" {
			files = append(files, setting[string](v, "hostPath"))
		}
	}
	return files
}

// apiServerConfigDir holds the configuration files that kcl writes for the API server.
const apiServerConfigDir = ConfigDir + "kcl-apiserver"

// Flags are a component's arguments, each as its name and value.
type Flags [][2]string

// userFlags are the API server's arguments from the cluster file.
func userFlags(cluster *spec.Cluster) Flags { return APIServer().Flags(cluster) }

// Lookup returns a flag's last value, which is the one that takes effect.
func (f Flags) Lookup(name string) (value string, found bool) {
	for _, flag := range slices.Backward(f) {
		if flag[0] == name {
			return flag[1], true
		}
	}
	return "", false
}

func (f Flags) has(name string) bool {
	_, found := f.Lookup(name)
	return found
}

// additions are what one security feature adds to the API server.
type additions struct {
	// flags are defaults. A flag that the cluster file sets too is left out.
	flags Flags
	files []bootstrap.File
	// logDir is a directory that the API server must be able to write to.
	logDir string
	// replaces names the user's flags that the files make unnecessary.
	replaces []string
}

// configFile is a feature that consists of one file and the flag that names it.
func configFile(flag, file, content string) additions {
	return additions{flags: Flags{{flag, file}}, files: []bootstrap.File{bootstrap.Secret(file, content)}}
}

func hostVolume(name, dir string, readOnly bool) object {
	return object{"name": name, "hostPath": dir, "mountPath": dir, "pathType": "DirectoryOrCreate", "readOnly": readOnly}
}

// hostPathOf returns where a path in the API server's container is on the node.
func hostPathOf(cluster *spec.Cluster, file string) string {
	found, longest := file, 0
	for _, given := range setting[[]any](cluster.Kubeadm, "apiServer", "extraVolumes") {
		volume, _ := given.(object)
		mount := path.Clean(setting[string](volume, "mountPath"))
		if (file == mount || bootstrap.Under(file, mount)) && len(mount) > longest {
			found, longest = path.Join(setting[string](volume, "hostPath"), file[len(mount):]), len(mount)
		}
	}
	return found
}
