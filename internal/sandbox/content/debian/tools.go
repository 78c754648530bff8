package debian

import (
	"context"
	"runtime"

	"example.com/kcl/internal/sandbox/content/cache"
)

// The packages that Swarm and the stand-in for Flatcar need. The node image has their libraries.
const (
	Docker   = "docker.io"
	Tini     = "tini"
	Ignition = "ignition"

	toolPackages = Docker + " " + Tini + " " + Ignition
)

// DockerAndIgnition is a directory of those packages, to be read with [ReadPackages].
func DockerAndIgnition() *cache.Part {
	return &cache.Part{
		Name:   "debian-docker-ignition",
		Title:  "Debian's Docker and Ignition",
		Recipe: append([]string{"1", runtime.GOARCH, toolPackages}, sources()...),
		Tools:  aptTools(),
		Build: func(ctx context.Context, job *cache.Job) error {
			if err := download(ctx, job, nil, "apt-get download "+toolPackages); err != nil {
				return err
			}
			return unpackAll(ctx, job, func(Package) bool { return false })
		},
	}
}

// DockerBinaries returns where each binary of Docker's static release is, by its name there.
func DockerBinaries(packages map[string]Package) map[string]string {
	docker, containerd := packages[Docker].Root, packages[Containerd].Root
	return map[string]string{
		"docker":                  docker + "/usr/bin/docker",
		"dockerd":                 docker + "/usr/sbin/dockerd",
		"docker-proxy":            docker + "/usr/sbin/docker-proxy",
		"docker-init":             packages[Tini].Root + "/usr/bin/tini-static",
		"containerd":              containerd + "/usr/bin/containerd",
		"containerd-shim-runc-v2": containerd + "/usr/bin/containerd-shim-runc-v2",
		"ctr":                     containerd + "/usr/bin/ctr",
		"runc":                    packages[Runc].Root + "/usr/sbin/runc",
	}
}
