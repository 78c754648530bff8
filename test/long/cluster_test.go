//go:build linux && long

package long

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/machine/fabric"
)

func TestAVirtualMachineBecomesACluster(t *testing.T) {
	l := newLab(t)
	l.startCloud(t)
	l.write(t, "vm.yaml", clusterFile)
	l.runCluster(t)
}

func TestDebian13BecomesACluster(t *testing.T) {
	l := newLab(t)
	check(t, l.debian13Err)
	l.image = l.debian13
	network := l.startCloud(t)
	address := compute.External{}.ServiceAddress()
	listener, err := network.Listen(netip.AddrPortFrom(address, 80))
	check(t, err)
	archive := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.FileServer(http.Dir(l.image.archive)), ReadHeaderTimeout: patience}}
	archive.Start()
	t.Cleanup(archive.Close)
	l.write(t, "vm.yaml", strings.Replace(clusterFile, "debian-12", l.image.name, 1)+fmt.Sprintf("mirrors: {packages: 'http://%s/debian'}\n", address))
	l.runCluster(t)
}

// runCluster creates the cluster of vm.yaml, reboots its node and deletes it.
func (l *lab) runCluster(t *testing.T) {
	t.Helper()
	l.holdOnFailure(t)
	n := node{l, func(script string) []string {
		return []string{"./kcl", "ssh", "node-0", "--", "sudo sh -ec " + quote(script)}
	}}

	l.create(t, "sh", "-c", "./kcl "+createArguments+" vm.yaml")
	n.isReady(t)
	contains(t, n.run(t, "cat /etc/os-release"), "VERSION_CODENAME="+l.image.codename)
	contains(t, n.run(t, `dpkg --search "/boot/vmlinuz-$(uname -r)"; systemd-detect-virt`), "linux-image-", "qemu")
	contains(t, n.run(t, "cloud-init query subplatform; blkid /dev/vdc"), "config-disk (/dev/vdc)", `LABEL="config-2"`, `TYPE="iso9660"`)
	contains(t, l.run(t, "./kcl", "logs", "node-0", "--console", "-n", "-1"), "Linux version", "DataSourceConfigDrive")
	contains(t, n.run(t, "cat /etc/resolv.conf /proc/swaps"), "nameserver 127.0.0.53", "/dev/vdb")
	contains(t, n.run(t, listModules), clusterModules()...)
	n.confinesAPod(t, "before")

	// Modules and kernel settings are lost at a reboot.
	boot := n.run(t, "cat "+bootID+"; systemd-run --quiet --on-active=2 systemctl reboot")
	n.awaits(t, "rebooted", `test "$(cat `+bootID+`)" != `+boot+" && echo rebooted")
	n.isReady(t)
	n.confinesAPod(t, "after")
	contains(t, n.run(t, listModules), clusterModules()...)

	l.run(t, "./kcl", "delete", "vm", "--yes")
	if left, err := os.ReadDir(l.path("servers")); err != nil || len(left) > 0 {
		t.Errorf("after the delete there are the guests %v, %v", left, err)
	}
}

// startCloud serves the sandbox's APIs and mirror, with guests for servers.
func (l *lab) startCloud(t *testing.T) *fabric.Fabric {
	t.Helper()
	network, err := fabric.Open(t.Context(), t.Name(), compute.External{})
	check(t, err)
	h := &hypervisor{Fabric: network, image: l.image, dir: l.path("servers"), servers: map[string]server{}}
	t.Cleanup(func() { check(t, h.Close()) })

	mirror, err := l.content.Mirror(compute.External{}.ServiceAddress())
	check(t, err)
	t.Cleanup(func() { check(t, mirror.Close()) })
	listener, err := network.Listen(netip.AddrPortFrom(compute.External{}.ServiceAddress(), 443))
	check(t, err)
	go func() { _ = mirror.Serve(listener) }() // If it ends early, the node's downloads fail and say so.

	cloud := api.New(api.Options{Driver: h, Images: map[string]string{debian13().name: "debian"}})
	t.Cleanup(func() { check(t, cloud.Close()) })
	apis := httptest.NewServer(cloud)
	t.Cleanup(apis.Close)

	// The mirror's settings for containerd are for nodes that are containers.
	defaults := mirror.SiteDefaults()
	delete(defaults, "containerd")
	clouds, err := cloud.CloudsYAML(apis.URL, defaults)
	check(t, err)
	l.write(t, "clouds.yaml", string(clouds))
	return network
}
