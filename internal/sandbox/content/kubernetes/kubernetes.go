// Package kubernetes downloads Kubernetes' binaries, or compiles a release that it cannot download.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/gobuild"
)

// Prebuilt is the release that a plain sandbox serves. Both conda-forge and
// the release site have it, so it is never compiled.
const Prebuilt = "1.34.3"

// NodeBinaries are the binaries that nodes download as files.
func NodeBinaries() []string {
	return []string{"kubeadm", "kubelet", "kubectl"}
}

// ControlPlaneBinaries are those that kubeadm runs as static pods.
func ControlPlaneBinaries() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}
}

func allBinaries() []string {
	return append(append(NodeBinaries(), ControlPlaneBinaries()...), "kube-proxy")
}

// Binaries is a directory with the node and control-plane binaries and
// kube-proxy. Their origin is not in the recipe: any will do, and a PATH
// without micromamba, such as sudo's, should find the cache filled.
func Binaries(version string) *cache.Part {
	return &cache.Part{
		Name:   "kubernetes",
		Title:  "Kubernetes " + version,
		Recipe: []string{"1", runtime.GOARCH, version},
		Build: func(ctx context.Context, job *cache.Job) error {
			err := download(ctx, version, job)
			if err == nil || version == Prebuilt || ctx.Err() != nil {
				return err
			}
			fmt.Fprintln(job.Log, err)
			job.Announce("Kubernetes %s cannot be downloaded (%v). Compiling it instead, "+
				"which takes about 20 minutes of processor time the first time", version, err)
			return compile(ctx, version, job)
		},
	}
}

func download(ctx context.Context, version string, job *cache.Job) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return fromReleaseSite(ctx, releaseSite, version, job)
	}
	if err := fromCondaForge(ctx, version, job); err != nil {
		return fmt.Errorf("conda-forge did not provide it: %w", err)
	}
	return nil
}

func compile(ctx context.Context, version string, job *cache.Job) error {
	// Go does not overwrite a file that a failed download left.
	if err := errors.Join(os.RemoveAll(job.Out), os.Mkdir(job.Out, 0o755)); err != nil {
		return err
	}
	module, err := gobuild.OpenKubernetes(ctx, job, version)
	if err != nil {
		return err
	}
	var packages []string
	for _, name := range allBinaries() {
		packages = append(packages, gobuild.KubernetesModule+"/cmd/"+name)
	}
	return module.Build(ctx, packages)
}

func fromCondaForge(ctx context.Context, version string, job *cache.Job) error {
	prefix := filepath.Join(job.Scratch, "env")
	err := job.Run(ctx, cache.Command{
		Args: []string{
			"micromamba", "create", "--yes", "--root-prefix", filepath.Join(job.Scratch, "root"), "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge",
			"--no-deps", // the binaries need only libc
			"kubernetes-client=" + version, "kubernetes-node=" + version, "kubernetes-server=" + version,
		},
		// Keep hundreds of megabytes out of the user's own package cache.
		Env: []string{"CONDA_PKGS_DIRS=" + filepath.Join(job.Scratch, "packages")},
	})
	if err != nil {
		return err
	}
	for _, name := range allBinaries() {
		if err := os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(job.Out, name)); err != nil {
			return err
		}
	}
	return nil
}
