package kubeadm

import (
	"path"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

// apiServerConfigDir holds the configuration files that kcl writes for the API server.
const apiServerConfigDir = ConfigDir + "kcl-apiserver"

// Flags are a component's arguments, each as its name and value.
type Flags [][2]string

// userFlags are the API server's arguments from the cluster file.
func userFlags(cluster *spec.Cluster) Flags { return APIServer().Flags(cluster) }

// Lookup returns the value that counts, which is the last.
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
	// flags are defaults: one that the cluster file sets too is left out.
	flags Flags
	files []bootstrap.File
	// logDir is a directory that the API server must be able to write to.
	logDir string
	// replaces names the user's flags that the files stand in for.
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
