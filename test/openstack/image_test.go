//go:build linux && openstack

package openstack

import (
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"example.com/kcl/internal/testkit/disktest"
)

func TestImageImportUploadsADiskAndNoWebPage(t *testing.T) {
	t.Parallel()
	disk, page := disktest.QCOW2(disktest.GPT()), []byte("<!DOCTYPE html><title>Not found</title>")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(map[string][]byte{"/disk.qcow2": disk, "/page.qcow2": page}[r.URL.Path])
	}))
	defer site.Close()
	p := newProject(t, smallPages())
	d := p.desk(t, member, nil)
	fetch := func(name string, content []byte) result {
		return d.kcl(t, "image", "import", "--yes", site.URL+"/"+name+".qcow2", "--os", "debian", "--checksum", fmt.Sprintf("%x", sha256.Sum256(content)))
	}
	uploaded := func() []object {
		return get[[]object](t, p.operator.image, "images?visibility=all&owner="+p.id, "images")
	}

	// The checksum is the page's own, so that only its content can give it away.
	fetch("page", page).is(t, 3, "an HTML page")
	if left := uploaded(); len(left) != 0 {
		t.Fatalf("the page left %v", left)
	}

	for range 2 {
		fetch("disk", disk).is(t, 0)
	}
	found := uploaded()
	if len(found) != 1 {
		t.Fatalf("two imports left %v", found)
	}
	for field, want := range (object{
		"name": "disk", "status": "active", "disk_format": "qcow2", "os_distro": "debian",
		"virtual_size": float64(disktest.Size), "os_hash_value": fmt.Sprintf("%x", sha512.Sum512(disk)),
	}) {
		if got := found[0][field]; got != want {
			t.Errorf("the image's %s is %v, not %v", field, got, want)
		}
	}
	// This reads the partition table back through range requests.
	d.kcl(t, "image", "check", "disk", "-o", "json").is(t, 0, `"usable":true`, `"contentRead":true`)
}
