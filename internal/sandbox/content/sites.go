package content

import (
	"context"
	"errors"
	"path/filepath"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/release"
)

// sitesRevision is raised when this file or package release changes what is written.
const sitesRevision = "1"

// site is a part that publishes, as release files, what is in source's directory.
func site(name, title string, source *cache.Part, publish func(site release.Site, dir string) error) *cache.Part {
	return &cache.Part{
		Name:   "files-" + name,
		Title:  "the downloads of " + title,
		Recipe: []string{sitesRevision},
		Needs:  []*cache.Part{source},
		Build: func(_ context.Context, job *cache.Job) error {
			return publish(release.Site(job.Out), job.Dir(source))
		},
	}
}

func kubernetesSite(version string, kube *cache.Part) *cache.Part {
	return site("kubernetes", "Kubernetes "+version, kube, func(s release.Site, dir string) error { return s.Kubernetes(version, dir) })
}

func etcdAndFlannelSite(binaries *cache.Part) *cache.Part {
	return site("etcd-flannel", "etcd and flanneld", binaries, func(s release.Site, dir string) error {
		return errors.Join(s.Etcd(gobuild.EtcdVersion, dir), s.Flannel(gobuild.FlannelVersion, dir), s.Age(gobuild.AgeVersion, dir))
	})
}

func runcAndCNISite(packages *cache.Part) *cache.Part {
	return site("runc-cni", "runc and the CNI plugins", packages, func(s release.Site, dir string) error {
		all, err := debian.ReadPackages(dir)
		if err != nil {
			return err
		}
		runc, cni := all[debian.Runc], all[debian.CNIPlugins]
		return errors.Join(
			s.Runc(runc.UpstreamVersion(), filepath.Join(runc.Root, "usr/sbin")),
			s.CNIPlugins(cni.UpstreamVersion(), filepath.Join(cni.Root, "usr/lib/cni")))
	})
}

func debianContainerdSite(packages *cache.Part) *cache.Part {
	return site("containerd", "containerd", packages, func(s release.Site, dir string) error {
		all, err := debian.ReadPackages(dir)
		if err != nil {
			return err
		}
		containerd := all[debian.Containerd]
		return s.Containerd(containerd.UpstreamVersion(), filepath.Join(containerd.Root, "usr/bin"))
	})
}

func upstreamContainerdSite(containerd *cache.Part) *cache.Part {
	return site("containerd", "containerd", containerd, func(s release.Site, dir string) error {
		return s.Containerd(gobuild.ContainerdVersion, dir)
	})
}

func dockerSite(packages, docker *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "files-docker",
		Title:  "the download of Docker",
		Recipe: []string{sitesRevision},
		Needs:  []*cache.Part{packages, docker},
		Build: func(_ context.Context, job *cache.Job) error {
			all, err := debian.ReadPackages(job.Dir(packages), job.Dir(docker))
			if err != nil {
				return err
			}
			return release.Site(job.Out).Docker(all[debian.Docker].UpstreamVersion(), debian.DockerBinaries(all))
		},
	}
}
