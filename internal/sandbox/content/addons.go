package content

import (
	"context"
	"path/filepath"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/oci"
	"example.com/kcl/internal/sandbox/content/release"
)

func crictlSite(crictl *cache.Part) *cache.Part {
	return site("crictl", "crictl", crictl, func(s release.Site, dir string) error { return s.Crictl(gobuild.CrictlVersion, dir) })
}

// kubeRouterPackages are Debian's names for the tools in upstream's image that the policy controller runs.
func kubeRouterPackages() *cache.Part {
	return debian.WithDependencies("kube-router", "iptables", "ipset", "iproute2", "conntrack", "dash", "coreutils")
}

func kubeRouterImage(binary, packages *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "images-kube-router",
		Title:  "the container image of kube-router",
		Recipe: []string{imagesRevision},
		Needs:  []*cache.Part{binary, packages},
		Build: func(_ context.Context, job *cache.Job) error {
			system, err := DebianLayer(job.Dir(packages))
			if err != nil {
				return err
			}
			linkIptables(system)
			return oci.Write(job.Out, oci.Image{
				Name:       "docker.io/cloudnativelabs/kube-router:v" + gobuild.KubeRouterVersion,
				Layers:     []oci.Layer{system, {"usr/local/bin/kube-router": oci.Binary(filepath.Join(job.Dir(binary), "kube-router"))}},
				Entrypoint: []string{"/usr/local/bin/kube-router"},
			})
		},
	}
}

func metricsServerImage(binary *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "images-metrics-server",
		Title:  "the container image of metrics-server",
		Recipe: []string{imagesRevision},
		Needs:  []*cache.Part{binary},
		Build: func(_ context.Context, job *cache.Job) error {
			return oci.Write(job.Out, oci.Image{
				Name:       "registry.k8s.io/metrics-server/metrics-server:v" + gobuild.MetricsServerVersion,
				Layers:     []oci.Layer{baseFiles(), {"metrics-server": oci.Binary(filepath.Join(job.Dir(binary), "metrics-server"))}},
				User:       "65534",
				Entrypoint: []string{"/metrics-server"},
			})
		},
	}
}
