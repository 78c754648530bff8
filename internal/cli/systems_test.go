package cli

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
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
	w.offer("bsd", "freebsd", "x86_64")
	w.offer("flatcar-arm", "", "aarch64")
	w.offer("ubuntu", "", "x86_64")

	pool := func(keys string) string { return minimal + "workers: [{name: a, " + keys + "}]\n" }
	w.create(pool("image: golden")).is(t, 3, "workers[0].image", "does not say which operating system it holds", "Add `os:` with one of ubuntu, debian")
	w.create(pool("image: bsd")).is(t, 3, `does not support the operating system "freebsd"`)
	w.create(pool("image: flatcar-arm")+"network: {existing: static}").is(t, 3, "flatcar learns its address only through DHCP")
	w.create(pool("image: flatcar-arm")+"components: {runc: {url: 'https://example.org/runc'}}").is(t, 3, "components.runc: this pins one file")
	w.create(pool("image: ubuntu")+"mirrors: {packages: 'http://m/debian'}").is(t, 3, "mirrors.packages: this is the package repository of one operating system")
	w.create(pool("image: ubuntu")+"mirrors: {packages: 'http://m/{os}'}", "--dry-run").is(t, 0)
	w.create(pool("image: flatcar-arm")+"os: debian", "--dry-run").is(t, 0, `pool a is set up as debian, and its image "flatcar-arm" looks like flatcar`)
	w.isUntouched()
}

func TestArchitectureComesFromAnyPropertyTheNameOrTheFile(t *testing.T) {
	w := newImageWorld(t)
	for name, properties := range map[string]map[string]string{
		"ubuntu-ampere": {"hw_architecture": "aarch64"}, "ubuntu-emulated": {"hw_architecture": "x86_64", "hw_emulation_architecture": "aarch64"},
		"ubuntu-metal": {"cpu_arch": "aarch64"}, "ubuntu-24.04-arm64": nil, "ubuntu-unlabelled": nil, "ubuntu-power": {"hw_architecture": "ppc64le"},
	} {
		w.upload(images.CreateOpts{Name: name, DiskFormat: "qcow2", Properties: properties}, w.data)
	}
	w.create(minimal+"workers: [{image: ubuntu-power}]").is(t, 3, "is for ppc64le")
	w.kcl("image", "check", "ubuntu-power").is(t, 3, "is for ppc64le")
	w.create(minimal+"arch: sparc").is(t, 2, "arch")
	w.create(minimal+`controlPlane: {image: ubuntu-unlabelled, arch: arm64}
workers: [{name: a, count: 1, image: ubuntu-ampere}, {name: b, count: 1, image: ubuntu-emulated}, {name: c, count: 1, image: ubuntu-metal},
  {name: d, count: 1, image: ubuntu-24.04-arm64}]`).is(t, 0)
	sent := w.sentUserData()
	for _, userData := range sent {
		if !strings.Contains(userData, "flanneld-arm64") || len(sent) != 5 {
			t.Errorf("one of %d servers gets no arm64 binaries", len(sent))
		}
	}
}

func TestAReleaseThatIsTooOldIsRefused(t *testing.T) {
	w := newImageWorld(t)
	for _, name := range []string{"ubuntu-20.04", "CentOS-7", "ubuntu-26.04", "debian-14"} {
		w.offer(name, "", "x86_64")
	}
	pool := func(image string) string { return minimal + "workers: [{image: " + image + "}]" }
	w.create(pool("ubuntu-20.04")).is(t, 3, "holds Ubuntu 20.04, which is too old", "Ubuntu 22.04 to 26.04")
	w.create(pool("CentOS-7")).is(t, 3, "too old")
	w.create(pool("CentOS-7, os: rocky")).is(t, 3, "too old")
	w.create(pool("debian-14"), "--dry-run").is(t, 0, "newer than this kcl")
	if r := w.create(pool("ubuntu-26.04"), "--dry-run").is(t, 0); strings.Contains(r.String(), "newer than") {
		t.Errorf("a supported release got a warning: %s", r)
	}
	w.isUntouched()
}

func TestAnOldReleaseIsFoundByItsVersionAloneAndByImageCheck(t *testing.T) {
	w := newImageWorld(t)
	w.upload(images.CreateOpts{Name: "golden", DiskFormat: "qcow2", Properties: map[string]string{"os_version": "20.04"}}, w.data)
	w.create(minimal+"workers: [{image: golden, os: ubuntu}]").is(t, 3, "holds Ubuntu 20.04, which is too old")
	w.upload(images.CreateOpts{Name: "ubuntu-20.04", DiskFormat: "qcow2"}, w.data)
	w.kcl("image", "check", "ubuntu-20.04").is(t, 3, "holds Ubuntu 20.04, which is too old")
}

func TestOtherProjectsImages(t *testing.T) {
	w := newImageWorld(t)
	glance, community := w.session(api.OtherCloud).Image, images.ImageVisibilityCommunity
	for _, name := range []string{"debian-13-theirs", "debian-12"} {
		theirs := sure(images.Create(t.Context(), glance, images.CreateOpts{Name: name, DiskFormat: "qcow2", ContainerFormat: "bare", Visibility: &community}).Extract())
		w.check(imagedata.Upload(t.Context(), glance, theirs.ID, bytes.NewReader(w.data)).Err)
	}
	// gophercloud cannot decode an image with such properties.
	w.editReplies("/images", `"name":`, `"metadata":"text","properties":"text","name":`)
	w.create(minimal+"workers: [{image: debian-13-theirs}]", "--dry-run").is(t, 0, `"debian-13-theirs" is a community image`)
	if r := w.create(minimal, "--dry-run").is(t, 0); strings.Contains(r.String(), "community") {
		t.Errorf("a community image took the place of a public one: %s", r)
	}
}
