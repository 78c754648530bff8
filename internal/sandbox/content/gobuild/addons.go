package gobuild

import (
	"context"
	"path"
	"runtime"

	"example.com/kcl/internal/sandbox/content/cache"
)

// The versions that a full sandbox serves, without a leading v.
const (
	CrictlVersion        = "1.37.0"
	KubeRouterVersion    = "2.1.0"
	MetricsServerVersion = "0.8.1"
)

// Crictl is a directory with crictl. kube is the part that holds the binaries of kubeVersion.
func Crictl(kubeVersion string, kube *cache.Part) *cache.Part {
	return besideKubernetes("sigs.k8s.io/cri-tools", CrictlVersion, "cmd/crictl", kubeVersion, kube)
}

// KubeRouter is a directory with kube-router. Its arguments are those of [Crictl].
func KubeRouter(kubeVersion string, kube *cache.Part) *cache.Part {
	return besideKubernetes("github.com/cloudnativelabs/kube-router/v2", KubeRouterVersion, "cmd/kube-router", kubeVersion, kube)
}

// besideKubernetes compiles a binary with Kubernetes' dependencies in place of
// its own. It waits for kube, so that it finds those in Go's build cache.
func besideKubernetes(module, version, mainPackage, kubeVersion string, kube *cache.Part) *cache.Part {
	name := path.Base(mainPackage)
	return &cache.Part{
		Name:   name,
		Title:  name + " " + version,
		Recipe: []string{"1", runtime.GOARCH, version},
		Needs:  []*cache.Part{kube},
		Tools:  Tools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			k, err := OpenKubernetes(ctx, job, kubeVersion)
			if err != nil {
				return err
			}
			if err := k.include(ctx, module, version); err != nil {
				return err
			}
			return k.Build(ctx, []string{module + "/" + mainPackage}, module+"/pkg/version.Version=v"+version)
		},
	}
}

// MetricsServer is a directory with metrics-server. It keeps its own dependencies,
// because its generated OpenAPI definitions go with one release of the API server's library.
func MetricsServer() *cache.Part {
	return &cache.Part{
		Name:   "metrics-server",
		Title:  "metrics-server " + MetricsServerVersion,
		Recipe: []string{"1", runtime.GOARCH, MetricsServerVersion},
		Tools:  Tools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			job.Announce("Compiling metrics-server, which takes several minutes the first time")
			install := goCommand("install", "-trimpath", noDWARF, "-ldflags=-s -w -X k8s.io/client-go/pkg/version.gitVersion=v"+MetricsServerVersion,
				"sigs.k8s.io/metrics-server/cmd/metrics-server@v"+MetricsServerVersion)
			install.Env = append(install.Env, "GOBIN="+job.Out)
			return job.Run(ctx, install)
		},
	}
}
