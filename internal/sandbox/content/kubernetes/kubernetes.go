// Package kubernetes fetches Kubernetes' programs, which take too long to compile.
package kubernetes

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"example.com/kcl/internal/sandbox/content/cache"
)

// The releases that can be fetched, without a leading v.
const (
	// Version is always served.
	Version = "1.34.3"
	// OlderVersion is served on request, to upgrade from.
	OlderVersion = "1.33.4"
)

// NodePrograms are the programs that nodes download as files.
func NodePrograms() []string {
	return []string{"kubeadm", "kubelet", "kubectl"}
}

// ControlPlanePrograms are those that kubeadm runs as static pods.
func ControlPlanePrograms() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}
}

func allPrograms() []string {
	return append(append(NodePrograms(), ControlPlanePrograms()...), "kube-proxy")
}

// Programs is a folder with the node and control-plane programs and
// kube-proxy. Their origin is not in the recipe: either will do, and a PATH
// without micromamba, such as sudo's, should find the cache filled.
func Programs(version string) *cache.Part {
	return &cache.Part{
		Name:   "kubernetes",
		Title:  "Kubernetes " + version,
		Recipe: []string{"1", runtime.GOARCH, version},
		Build: func(ctx context.Context, job *cache.Job) error {
			if _, err := exec.LookPath("micromamba"); err == nil {
				return fromCondaForge(ctx, version, job)
			}
			return fromReleaseSite(ctx, releaseSite, version, job)
		},
	}
}

func fromCondaForge(ctx context.Context, version string, job *cache.Job) error {
	prefix := filepath.Join(job.Scratch, "env")
	err := job.Run(ctx, cache.Command{
		Args: []string{
			"micromamba", "create", "--yes", "--root-prefix", filepath.Join(job.Scratch, "root"), "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge",
			"--no-deps", // the programs need only libc
			"kubernetes-client=" + version, "kubernetes-node=" + version, "kubernetes-server=" + version,
		},
		// Keep hundreds of megabytes out of the user's own package cache.
		Env: []string{"CONDA_PKGS_DIRS=" + filepath.Join(job.Scratch, "packages")},
	})
	if err != nil {
		return err
	}
	for _, name := range allPrograms() {
		if err := os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(job.Out, name)); err != nil {
			return err
		}
	}
	return nil
}
