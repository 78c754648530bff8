package cli

import (
	"bytes"
	"compress/bzip2"
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	imageop "example.com/kcl/internal/ops/image"
	"example.com/kcl/internal/testkit/disktest"
)

func TestImportLabelsAnImageAndDoesSoOnce(t *testing.T) {
	w := newImageWorld(t)
	sums := w.publish("SHA512SUMS", fmt.Appendf(nil, "%x  other.raw\n%x  %s\n", sha512.Sum512(nil), sha512.Sum512(w.data), imageFile))
	address, flags := w.publish(imageFile, w.data), []string{"--checksum", sums, "--property", "hw_disk_bus=a,b=c"}

	w.importing(address, append(flags, "--dry-run")...).is(t, 0, "(verified)", "debian 13", "aarch64", "+ image "+imageName, "came over plain HTTP")
	w.isUntouched()
	w.importing(address, flags...).is(t, 0, "download 100%", "upload   100%", "is active")
	image := w.holdsOnly(w.data)
	got := fmt.Sprintln(image.Name, image.DiskFormat, image.MinDiskGigabytes, image.Properties["os_distro"], image.Properties["os_version"],
		image.Properties["architecture"], image.Properties["hw_disk_bus"])
	if got != imageName+" qcow2 1 debian 13 aarch64 a,b=c\n" {
		t.Errorf("got %s", got)
	}
	if create := w.takeWrites()[0]; !strings.Contains(create, `"kcl_import":"`+image.ID) {
		t.Errorf("the create request has no mark: %s", create)
	}

	var again imageop.ImportReport
	w.check(json.Unmarshal([]byte(w.importing(address, append(flags, "-o", "json")...).is(t, 0).stdout), &again))
	if again.Upload || again.ID != image.ID || !again.Verified {
		t.Errorf("got %+v", again)
	}
	w.importing(w.good, "--os-version", "14").is(t, 0, "already has this file", `os_version is "13", not "14"`, "No checksum was given", imageSum(w.data))
	w.importing(w.file(imageFile, disktest.QCOW2(disktest.MBR()))).is(t, 3, "another image named", image.ID)
	w.importing(w.good, "--name", "debian-12").is(t, 3, `another image named "debian-12"`)
	w.isUntouched()
}

func TestCreateDetectsAnImportedImagesOS(t *testing.T) {
	w := newImageWorld(t)
	w.importing(w.file("a.img", w.data)).is(t, 0, "Pass --os", "Pass --arch")
	w.importing(w.file("b.img", w.data), "--os", "Debian", "--arch", "amd64").is(t, 0)
	w.create("name: demo\nimage: a\nflavor: m1.medium\n", "--dry-run").is(t, 3, "does not say which operating system")
	w.create("name: demo\nimage: b\nflavor: m1.medium\n", "--dry-run").is(t, 0)
}

func TestImportUnpacksByContent(t *testing.T) {
	t.Parallel()
	bz2, _ := os.ReadFile("../diskimage/testdata/gpt.raw.bz2")
	xz, _ := os.ReadFile("../diskimage/testdata/gpt.raw.xz")
	raw, _ := io.ReadAll(bzip2.NewReader(bytes.NewReader(bz2)))
	for packing, packed := range map[string][]byte{"gzip": disktest.Gzip(raw), "bzip2": bz2, "xz": xz} {
		t.Run(packing, func(t *testing.T) {
			w := newImageWorld(t)
			address := w.publish("disk.qcow2", packed)
			w.importing(address, "--checksum", imageSum(raw)).is(t, 3, "before unpacking")
			w.importing(address, "--checksum", imageSum(packed)).is(t, 0, "("+packing+")", "unpack   100%")
			if image := w.holdsOnly(raw); image.DiskFormat != "raw" {
				t.Errorf("got %s", image.DiskFormat)
			}
		})
	}
}

func TestABadDownloadNeverReachesGlance(t *testing.T) {
	w := newImageWorld(t)
	page, hybrid, cut := []byte("<html><body>Please sign in</body></html>"), disktest.QCOW2(disktest.Hybrid()), w.data[:len(w.data)-100000]
	blank := make([]byte, disktest.Size)
	w.site.HandleFunc("/cut", func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Length", fmt.Sprint(len(w.data)))
		_, _ = rw.Write(cut)
	})
	w.site.HandleFunc("/busy", func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusServiceUnavailable) })
	good, sum := w.publish("good", w.data), imageSum(w.data)
	for _, c := range []struct {
		source, checksum string
		exit             int
		text             string
	}{
		{w.publisher.URL + "/missing", sum, 3, "answered 404 Not Found"},
		{w.publisher.URL + "/busy", sum, 1, "answered 503"},
		{w.publisher.URL + "/cut", sum, 1, fmt.Sprintf("cut short after %d of %d bytes", len(cut), len(w.data))},
		{w.publish("page", page), sum, 3, "an HTML page, and its sha256 checksum is wrong"},
		{w.publisher.URL + "/page", imageSum(page), 3, "an HTML page, not a bootable disk"},
		{good, imageSum(page), 3, "found    " + sum},
		{good, "", 3, "plain HTTP, and there is no checksum"},
		{good, w.publisher.URL + "/SUMS", 3, "SUMS: the server answered 404"},
		{w.publish("hybrid", hybrid), imageSum(hybrid), 3, "partition table that Nova refuses"},
		{w.file("cut.qcow2", cut), "", 3, "cut short"},
		{w.file("page.gz", disktest.Gzip(page)), "", 3, "an HTML page"},
		{w.file("blank.raw", blank), "", 3, "pass --disk-format raw"},
	} {
		var flags []string
		if c.checksum != "" {
			flags = []string{"--checksum", c.checksum}
		}
		w.importing(c.source, flags...).is(t, c.exit, c.text)
		w.isUntouched()
		w.holds(0)
	}
	w.importing(w.good, "--disk-format", "raw").is(t, 3, "it reads as qcow2")
	w.importing(w.file("blank.raw", blank), "--disk-format", "raw").is(t, 0, "may not boot")
	w.holdsOnly(blank)
}

func TestImportRefusesBadFlags(t *testing.T) {
	w := newImageWorld(t)
	for flag, text := range map[string]string{
		"--checksum=":                        "is empty",
		"--checksum=abc123":                  "neither a sha256",
		"--arch=sparc":                       "x86_64 or aarch64",
		"--disk-format=vmdk":                 "qcow2 or raw",
		"--property=x":                       "KEY=VALUE",
		"--property=visibility=public":       "is a reserved property",
		"--property=kcl_import=x":            "is a reserved property",
		"--property=os_distro=debian":        "Use --os.",
		"--name=a\x1b[2Jb":                   "is not valid in Glance",
		"--name=" + strings.Repeat("x", 256): "at most 255",
	} {
		w.importing(w.good, flag).is(t, 2, text)
	}
	w.importing(w.good+".missing").is(t, 2, "Give the path of a file")
	w.importing(w.TempDir()).is(t, 2, "not a regular file")
	w.kcl("image", "import", w.good).is(t, 2, "Pass --yes")
	w.kcl("image", "improt").is(t, 2, `Did you mean "import"?`)
	w.isUntouched()
}

func TestCredentialsInAURLStayThere(t *testing.T) {
	w := newImageWorld(t)
	w.site.HandleFunc("/{name}", func(rw http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case user != "hush-user" || password != "hush-word" || r.URL.Query().Get("sig") != "hush-sig":
			rw.WriteHeader(http.StatusUnauthorized)
		case r.PathValue("name") == "good":
			_, _ = rw.Write(w.data)
		case r.PathValue("name") == "sum":
			fmt.Fprintln(rw, imageSum(w.data))
		case r.PathValue("name") == "reset":
			panic(http.ErrAbortHandler)
		case r.PathValue("name") == "moved":
			rw.Header().Set("Location", "/%zz?sig=hush-sig")
			rw.WriteHeader(http.StatusFound)
		default:
			http.Error(rw, r.URL.String(), http.StatusNotFound)
		}
	})
	at := func(name string) string {
		return strings.Replace(w.publisher.URL, "//", "//hush-user:hush-word@", 1) + "/" + name + "?sig=hush-sig"
	}
	seen := w.kcl("image", "check", at("good")).is(t, 2).String() + w.importing(at("good"), "--checksum", at("gone")).is(t, 3).String()
	for name, exit := range map[string]int{"good": 0, "gone": 3, "reset": 1, "moved": 3} {
		seen += w.importing(at(name), "--checksum", at("sum"), "--debug", "-o", "json").is(t, exit).String()
	}
	if seen += fmt.Sprint(w.holdsOnly(w.data)); strings.Contains(seen, "hush") {
		t.Errorf("a credential is in: %s", seen)
	}
}

func TestImageCheck(t *testing.T) {
	w := newImageWorld(t)
	debian := map[string]string{"os_distro": "debian", "os_version": "13"}
	for i, c := range []struct {
		opts  images.CreateOpts
		data  []byte
		exit  int
		texts []string
	}{
		{images.CreateOpts{DiskFormat: "qcow2", MinDisk: 5, MinRAM: 700, Properties: debian}, w.data, 0, []string{"active", "GPT", "debian 13", "5 GB", "700 MB", "Nothing was found"}},
		{images.CreateOpts{DiskFormat: "raw"}, disktest.MBR(), 0, []string{"MBR", "does not state its operating system"}},
		{images.CreateOpts{DiskFormat: "vmdk"}, w.data, 0, []string{"does not read the format vmdk"}},
		{images.CreateOpts{DiskFormat: "qcow2", Properties: map[string]string{"block_device_mapping": "[]"}}, []byte{}, 0, []string{"a volume's snapshot"}},
		{images.CreateOpts{DiskFormat: "qcow2"}, []byte{}, 3, []string{"only 0 bytes"}},
		{images.CreateOpts{DiskFormat: "qcow2"}, []byte("<html>404</html>"), 3, []string{"only 16 bytes", "error page"}},
		{images.CreateOpts{DiskFormat: "qcow2"}, nil, 3, []string{"queued, not active"}},
		{images.CreateOpts{DiskFormat: "iso"}, w.data, 3, []string{"not a whole disk"}},
		{images.CreateOpts{DiskFormat: "raw"}, w.data, 3, []string{"declared raw but reads as qcow2"}},
		{images.CreateOpts{DiskFormat: "qcow2"}, disktest.GPT(), 3, []string{"declared qcow2 but reads as raw"}},
		{images.CreateOpts{DiskFormat: "qcow2"}, disktest.QCOW2(disktest.Hybrid()), 3, []string{"hybrid MBR"}},
		{images.CreateOpts{DiskFormat: "raw"}, make([]byte, disktest.Size), 3, []string{"no partition table"}},
		{images.CreateOpts{DiskFormat: "qcow2", Properties: map[string]string{"architecture": "s390x"}}, w.data, 3, []string{"is for s390x"}},
		{images.CreateOpts{DiskFormat: "qcow2", Properties: map[string]string{"os_distro": "windows"}}, w.data, 3, []string{"does not support"}},
	} {
		c.opts.Name = fmt.Sprint("case-", i)
		id := w.upload(c.opts, c.data)
		w.kcl("image", "check", c.opts.Name).is(t, c.exit, c.texts...)
		w.kcl("image", "check", id, "-o", "json").is(t, c.exit, fmt.Sprintf(`"usable":%t`, c.exit == 0))
	}
	w.kcl("image", "check", "debian-12").is(t, 0, "2 GB", "content was not checked", "Nothing in Glance's record")
	w.kcl("image", "check", "debian12").is(t, 3, `Did you mean "debian-12"?`)

	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/file") {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.kcl("image", "check", "case-9").is(t, 0, "answered 403", "no virtual size")

	// A file needs no cloud.
	offline := map[string]string{"KCL_HOME": t.TempDir()}
	run(offline, "image", "check", w.good).is(t, 0, "qcow2", "debian 13", "aarch64")
	run(offline, "image", "check", w.file("x", disktest.Hybrid()), "-o", "json").is(t, 3, `"usable":false`, "hybrid MBR")
	run(offline, "image", "check", w.good+".missing").is(t, 2, "Give the path of a file")
}
