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
		version  = options.DefaultKubernetes()
		key      = debian.Key()
		image    = debian.Image(key)
		packages = debian.Packages()
		docker   = debian.DockerAndIgnition()
		kube     = kubernetes.Binaries(version)
		binaries = gobuild.Binaries()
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
		sites:      []*cache.Part{etcdAndFlannelSite(binaries), runcAndCNISite(packages), containerd, dockerSite(packages, docker)},
		layouts:    []*cache.Part{pauseAndCoreDNSImages(binaries), busyboxImage(packages)},
	}
	if options.BakedImage {
		p.baked = bakedImage(image, packages, kube, binaries)
	}
	p.addKubernetes(version, kube, binaries)
	for _, other := range options.Kubernetes {
		if other != version {
			p.addKubernetes(other, kubernetes.Binaries(other), binaries)
		}
	}
	if options.Full {
		p.sites = append(p.sites, crictlSite(gobuild.Crictl(version, kube)))
		p.layouts = append(p.layouts, kubeRouterImage(gobuild.KubeRouter(version, kube), kubeRouterPackages()), metricsServerImage(gobuild.MetricsServer()))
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

func (p *plan) addKubernetes(version string, kube, binaries *cache.Part) {
	p.sites = append(p.sites, kubernetesSite(version, kube))
	p.layouts = append(p.layouts, kubernetesImages(version, kube, p.packages))
	if version != kubernetes.Prebuilt {
		p.layouts = append(p.layouts, pauseImageFor(version, kube, binaries))
	}
}

func (p *plan) parts() []*cache.Part {
	parts := slices.Concat([]*cache.Part{p.image, p.standIn, p.packages, p.docker, p.kube, p.repository}, p.sites, p.layouts)
	if p.baked != nil {
		parts = append(parts, p.baked)
	}
	return parts
}
