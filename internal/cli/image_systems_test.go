package cli

import (
	"crypto/md5"
	"crypto/sha512"
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/testkit/disktest"
)

func TestAnImageOfEachOSIsImportedAndUsable(t *testing.T) {
	w := newImageWorld(t)
	files := map[string]string{
		distro.Ubuntu: "ubuntu-24.04-server-cloudimg-amd64", distro.Debian: "debian-13-genericcloud-amd64", distro.Rocky: "Rocky-9-GenericCloud-Base.latest.x86_64",
		distro.AlmaLinux: "AlmaLinux-9-GenericCloud-latest.x86_64", distro.CentOSStream: "CentOS-Stream-GenericCloud-10-latest.x86_64",
		distro.Flatcar: "flatcar_production_openstack_image", distro.FedoraCoreOS: "fedora-coreos-39.20240309.3.0-openstack.x86_64",
	}
	for _, osName := range distro.Names() {
		if r := w.importing(w.file(files[osName]+".qcow2", w.data), "-o", "json").is(t, 0, `"os_distro":"`+osName+`"`); strings.Contains(r.stderr, "No node can") {
			t.Error(r)
		}
		run(w.env, "image", "check", files[osName], "-o", "json").is(t, 0, `"usable":true`, `"os":"`+osName+`"`)
	}
	run(w.env, "image", "check", w.file("Fedora-Cloud-42.qcow2", w.data)).is(t, 3, strings.Join(distro.Names(), ", "))
}

func TestFlatcarsMBRIsRewrittenOrKeptOnRequest(t *testing.T) {
	w := newImageWorld(t)
	const name = "flatcar_production_openstack_image"
	const path = "arm64-usr/4230.2.1/" + name + ".img.gz"
	packed := disktest.Gzip(disktest.LikeFlatcar())
	source := w.publish(path, packed)
	digests := w.publish(path+".DIGESTS", fmt.Appendf(nil, "# MD5 HASH\n%x  %s.img.gz\n# SHA512 HASH\n%x  %[2]s.img.gz\n", md5.Sum(packed), name, sha512.Sum512(packed)))

	w.importing(source, "--checksum", digests).is(t, 3, "hybrid MBR", "--mbr rewrite")
	w.importing(source, "--checksum", digests, "--mbr", "fix").is(t, 2, "Choose rewrite or keep")
	w.holds(0)
	w.importing(source, "--checksum", digests, "--mbr", "rewrite").is(t, 0, "(verified)", "flatcar 4230.2.1", "aarch64", "entries are rewritten")
	w.holdsOnly(disktest.With(disktest.GPT(), disktest.FirstEntry+5, "\xff\xff\xff"))
	w.importing(source, "--checksum", digests, "--mbr", "rewrite").is(t, 0, "already has this file")
	run(w.env, "image", "check", name).is(t, 0, "Nothing was found")

	w.importing(source, "--checksum", digests, "--mbr", "keep").is(t, 3, "another image named")
	w.importing(source, "--checksum", digests, "--mbr", "keep", "--name", "as published").is(t, 0, "will refuse it")
	run(w.env, "image", "check", "as published").is(t, 0, "hybrid MBR", "will refuse it")

	// Neither choice lets a disk through that could not boot anywhere.
	for _, choice := range []string{"rewrite", "keep"} {
		w.importing(w.file("damaged", disktest.With(disktest.LikeFlatcar(), 1024+60, "x")), "--mbr", choice).is(t, 3, "GPT is damaged")
	}
	w.holds(2)
}
