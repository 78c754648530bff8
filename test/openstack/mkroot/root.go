//go:build linux && openstack

package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"

	"example.com/kcl/internal/sandbox/content/cache"
)

const (
	keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

	installed = "python3-keystone,python3-glance,python3-placement,python3-neutron,python3-nova," +
		"python3-cinder,python3-octavia,python3-pymysql,python3-memcache," +
		"mariadb-server,rabbitmq-server,memcached,uwsgi-core,uwsgi-plugin-python3," +
		"genisoimage,qemu-utils,openssl,curl,procps"

	// Installing these would ask questions and pull in a hypervisor. Only
	// their launchers and paste files are wanted, so they are unpacked in /opt.
	unpacked = "glance-common glance-api neutron-common " +
		"nova-common nova-api nova-conductor nova-scheduler nova-compute " +
		"cinder-common cinder-api cinder-scheduler cinder-volume"

	unpackHook = `APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get -o APT::Sandbox::User=root download ` + unpacked +
		` && for deb in ./*.deb; do dpkg-deb --extract "$deb" "$1/opt" || exit; done`
)

// root is a Debian 12 root file system that holds the services' binaries.
func root() *cache.Part {
	options := []string{
		"--verbose", "--mode=root", "--format=directory", "--variant=apt",
		"--include=" + installed,
		"--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--customize-hook=" + unpackHook,
	}
	return &cache.Part{
		Name:   "root",
		Title:  "a Debian root with the OpenStack services",
		Recipe: append([]string{"1", runtime.GOARCH, sources()}, options...),
		Tools: []cache.Tool{
			{Name: "mmdebstrap", Package: "mmdebstrap"},
			{Name: "mount", Package: "mount"},
			{Name: keyring, Package: "debian-archive-keyring"},
		},
		NeedsRoot: true,
		Build: func(ctx context.Context, job *cache.Job) error {
			// This becomes "/", whatever the umask.
			if err := os.Chmod(job.Out, 0o755); err != nil {
				return err
			}
			args := append([]string{"mmdebstrap"}, options...)
			return job.Run(ctx, cache.Command{Args: append(args, "bookworm", job.Out, sources()), PrivateMounts: true})
		},
	}
}

// sources is a sources.list for Debian's own archive, whatever the host's apt uses.
func sources() string {
	line := func(archive, suite string) string {
		return fmt.Sprintf("deb [signed-by=%s] http://deb.debian.org/%s %s main", keyring, archive, suite)
	}
	return strings.Join([]string{
		line("debian", "bookworm"),
		line("debian", "bookworm-updates"),
		line("debian-security", "bookworm-security"),
	}, "\n")
}
