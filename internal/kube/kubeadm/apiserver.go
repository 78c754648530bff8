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

// apiServer is that part of kubeadm's config.
func apiServer(cluster *spec.Cluster, endpoints []netip.Addr) object {
	var names, arguments []any
	for _, address := range endpoints {
		names = append(names, address.String())
	}
	for _, name := range cluster.API.ExtraSANs {
		names = append(names, name)
	}
	config := object{"certSANs": names}
	for _, name := range slices.Sorted(maps.Keys(cluster.API.ExtraArgs)) {
		arguments = append(arguments, argument(name, literal(cluster.API.ExtraArgs[name])))
		config["extraArgs"] = arguments
	}
	if volumes := argumentVolumes(cluster); volumes != nil {
		config["extraVolumes"] = volumes
	}
	return config
}

// literal keeps a value as it is in a container's command, where the kubelet reads $$ as $ and $(NAME) as a variable.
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

// argumentVolumes mount what the arguments name, unless something else does.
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
			// The log is rotated, which makes files beside it.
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
