package cli

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/distrotest"
)

func (w *imageWorld) offer(name, osDistro, architecture string) {
	properties := map[string]string{"architecture": architecture}
	if osDistro != "" {
		properties["os_distro"] = osDistro
	}
	w.upload(images.CreateOpts{Name: name, DiskFormat: "qcow2", Properties: properties}, w.data)
	w.takeWrites()
}

func TestEachPoolGetsTheUserDataOfItsImage(t *testing.T) {
	w := newImageWorld(t)
	w.offer("noble-server-cloudimg", "", "aarch64")
	w.offer("base", "rocky", "x86_64")
	w.offer("Flatcar stable", "", "aarch64")
	w.offer("golden", "", "x86_64")
	w.create(minimal+`workers:
- {name: a, count: 1, image: noble-server-cloudimg}
- {name: b, count: 1, image: base}
- {name: c, count: 1, image: Flatcar stable}
- {name: d, count: 1, image: golden, os: fedora-coreos}
`).is(t, 0, "SELinux is made permissive on rocky", "SELinux is made permissive on fedora-coreos")

	want := map[string][]string{
		"demo-node-0": {"#cloud-config\n", "authorized_keys/debian", "flanneld-amd64"},
		"demo-node-1": {"#cloud-config\n", "authorized_keys/ubuntu", "flanneld-arm64"},
		"demo-node-2": {"#cloud-config\n", "authorized_keys/rocky", "containerd-static-", "setenforce"},
		"demo-node-3": {`"version": "3.3.0"`, "/etc/flatcar/update.conf", "flanneld-arm64"},
		"demo-node-4": {`"version": "3.3.0"`, "/etc/zincati/", "flanneld-amd64", "setenforce"},
	}
	for _, write := range w.takeWrites() {
		if encoded := regexp.MustCompile(`"user_data":"([^"]*)"`).FindStringSubmatch(write); encoded != nil {
			server := regexp.MustCompile(`demo-node-\d`).FindString(write)
			userData, err := base64.StdEncoding.DecodeString(encoded[1])
			w.check(err)
			for _, text := range want[server] {
				if !strings.Contains(distrotest.Unpack(t, userData), text) {
					t.Errorf("the user-data of %s lacks %q", server, text)
				}
			}
			delete(want, server)
		}
	}
	if len(want) > 0 {
		t.Errorf("no server was requested for %v", want)
	}
	w.kcl("ssh", "--config").is(t, 0, "User debian", "User ubuntu", "User rocky", "User core")
}

func TestOSThatCannotWorkIsRefusedBeforeAnythingIsMade(t *testing.T) {
	w := newImageWorld(t)
	neutron := w.session(api.MemberCloud).Network
	network, err := networks.Create(w.Context(), neutron, networks.CreateOpts{Name: "static"}).Extract()
	w.check(err)
	w.check(subnets.Create(w.Context(), neutron, subnets.CreateOpts{
		NetworkID: network.ID, CIDR: "192.168.9.0/24", IPVersion: gophercloud.IPv4, EnableDHCP: new(false),
	}).Err)
	w.offer("golden", "", "x86_64")
	w.offer("stream", "centos", "x86_64")
	w.offer("flatcar-arm", "", "aarch64")
	w.offer("ubuntu", "", "x86_64")

	pool := func(keys string) string { return minimal + "workers: [{name: a, " + keys + "}]\n" }
	w.create(pool("image: golden")).is(t, 3, "workers[0].image", "does not say which operating system it holds", "Add `os:` with one of ubuntu, debian")
	w.create(pool("image: stream")).is(t, 3, `does not support the operating system "centos"`)
	w.create(pool("image: flatcar-arm")+"network: {existing: static}").is(t, 3, "flatcar learns its address by DHCP alone")
	w.create(pool("image: flatcar-arm")+"components: {runc: {url: 'https://example.org/runc'}}").is(t, 3, "components.runc: this pins one file")
	w.create(pool("image: ubuntu")+"mirrors: {packages: 'http://m/debian'}").is(t, 3, "mirrors.packages: this is the package repository of one operating system")
	w.create(pool("image: ubuntu")+"mirrors: {packages: 'http://m/{os}'}", "--dry-run").is(t, 0)
	w.create(pool("image: flatcar-arm")+"os: debian", "--dry-run").is(t, 0, `pool a is set up as debian, and its image "flatcar-arm" looks like flatcar`)
	w.isUntouched()
}
