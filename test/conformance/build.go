package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/sandbox/content"
	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/kubernetes"
)

// build fills the sandbox's cache, and links the results into dir.
func build(ctx context.Context, dir string) error {
	store, err := content.OpenStore(os.Getenv("KCL_SANDBOX_CACHE"))
	if err != nil {
		return err
	}
	version := releases.Default().Patch
	kube := kubernetes.Binaries(version)
	suite := suitePart(version, kube)
	if err := store.Build(ctx, os.Stderr, suite); err != nil {
		return err
	}
	listed, err := exec.CommandContext(ctx, filepath.Join(store.Dir(suite), "e2e.test"), "--list-images").Output()
	if err != nil {
		return fmt.Errorf("ask the suite for its images: %w", err)
	}
	images, err := imagesPart(suite, slices.Sorted(strings.FieldsSeq(string(listed))))
	if err != nil {
		return err
	}
	if err := store.Build(ctx, os.Stderr, images); err != nil {
		return err
	}
	for name, part := range map[string]*cache.Part{"e2e.test": suite, "ginkgo": suite, "kubectl": kube, archiveName: images} {
		link := filepath.Join(dir, name)
		if err := errors.Join(os.RemoveAll(link), os.Symlink(filepath.Join(store.Dir(part), name), link)); err != nil {
			return err
		}
	}
	return nil
}

// suitePart holds e2e.test, ginkgo, the binaries of the test images, and under images/ their other files.
// It waits for kube, so that it finds most of its packages in Go's build cache.
func suitePart(version string, kube *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "conformance-suite",
		Title:  "the end-to-end suite of Kubernetes " + version,
		Recipe: []string{"1", runtime.GOARCH},
		Needs:  []*cache.Part{kube},
		Tools:  gobuild.Tools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			job.Announce("Compiling the suite, which takes several minutes the first time")
			module, err := gobuild.OpenKubernetes(ctx, job, version)
			if err != nil {
				return err
			}
			sources := filepath.Join(module.Source, "test/images")
			agnhostVersion, err := os.ReadFile(filepath.Join(sources, "agnhost/VERSION"))
			if err != nil {
				return err
			}
			const tests = gobuild.KubernetesModule + "/test/"
			if err := module.BuildTest(ctx, tests+"e2e"); err != nil {
				return err
			}
			binaries := []string{"github.com/onsi/ginkgo/v2/ginkgo", "go.etcd.io/etcd/server/v3", tests + "images/agnhost", tests + "images/nonewprivs"}
			if err := module.Build(ctx, binaries, "main.Version="+strings.TrimSpace(string(agnhostVersion))); err != nil {
				return err
			}
			for _, name := range []string{"agnhost/porter", "kitten/html", "nautilus/html"} {
				if err := os.CopyFS(filepath.Join(job.Out, "images", name), os.DirFS(filepath.Join(sources, name))); err != nil {
					return err
				}
			}
			return os.Rename(filepath.Join(job.Out, "server"), filepath.Join(job.Out, "etcd"))
		},
	}
}

// sampleAPIServerPart has the release that the image's tag names, such as 1.29.2.
// A newer one would need permissions that the test does not grant.
func sampleAPIServerPart(tag string) *cache.Part {
	return &cache.Part{
		Name:   "conformance-sample-apiserver",
		Title:  "sample-apiserver " + tag,
		Recipe: []string{"1", runtime.GOARCH, tag},
		Tools:  gobuild.Tools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			job.Announce("Compiling sample-apiserver, which takes several minutes the first time")
			return gobuild.BuildModule(ctx, job, "k8s.io/sample-apiserver", "0"+strings.TrimPrefix(tag, "1"))
		},
	}
}
