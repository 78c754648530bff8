package content

import (
	"slices"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
	"example.com/kcl/internal/sandbox/content/flatcar"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/kubernetes"
)

// plan holds the parts that make up a Content.
type plan struct {
	image, standIn, packages, docker, kube, repository *cache.Part
	sites, layouts                                     []*cache.Part
	// baked is nil unless it is asked for.
	baked *cache.Part
}

func newPlan(options Options) (*plan, error) {
	var (
		key      = debian.Key()
		image    = debian.Image(key)
		packages = debian.Packages()
		docker   = debian.DockerAndIgnition()
		kube     = kubernetes.Programs(kubernetes.Version)
		programs = gobuild.Programs()
	)
	containerd := debianContainerdSite(packages)
	if options.UpstreamContainerd {
		containerd = upstreamContainerdSite(gobuild.Containerd())
	}
	p := &plan{
		image:      image,
		standIn:    flatcar.StandIn(image, packages, docker),
		packages:   packages,
		docker:     docker,
		kube:       kube,
		repository: debian.Repository(packages, debian.Extras(image), key),
		sites:      []*cache.Part{kubernetesSite(kubernetes.Version, kube), etcdAndFlannelSite(programs), runcAndCNISite(packages), containerd, dockerSite(packages, docker)},
		layouts:    []*cache.Part{kubernetesImages(kubernetes.Version, kube, packages), pauseAndCoreDNSImages(programs), busyboxImage(packages)},
	}
	if options.BakedImage {
		p.baked = bakedImage(image, packages, kube, programs)
	}
	if options.OlderKubernetes {
		older := kubernetes.Programs(kubernetes.OlderVersion)
		p.sites = append(p.sites, kubernetesSite(kubernetes.OlderVersion, older))
		p.layouts = append(p.layouts, kubernetesImages(kubernetes.OlderVersion, older, packages), olderPauseImage(programs))
	}
	for _, archive := range options.Load {
		loaded, err := loadedImages(archive)
		if err != nil {
			return nil, err
		}
		p.layouts = append(p.layouts, loaded)
	}
	return p, nil
}

func (p *plan) parts() []*cache.Part {
	parts := slices.Concat([]*cache.Part{p.image, p.standIn, p.packages, p.docker, p.kube, p.repository}, p.sites, p.layouts)
	if p.baked != nil {
		parts = append(parts, p.baked)
	}
	return parts
}
