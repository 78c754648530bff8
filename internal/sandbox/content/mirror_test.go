//go:build linux

package content

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const arch = runtime.GOARCH

func github(repository, rest string) string {
	return "/files/github.com/" + repository + "/releases/download/" + rest
}

// members lists the files and links of a tar stream.
func members(t *testing.T, stream io.Reader) []string {
	t.Helper()
	var names []string
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return names
		}
		must(t, err)
		if header.Typeflag != tar.TypeDir {
			names = append(names, header.Name)
		}
	}
}

func TestBinariesAreInThePublishersLayout(t *testing.T) {
	m := startMirror(t, Options{Cache: filledCache(t)})
	sum := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	want := map[string]string{
		github("opencontainers/runc", "v1.1.5/runc."+arch):      "runc/usr/sbin/runc",
		github("opencontainers/runc", "v1.1.5/runc.sha256sum"):  sum("runc/usr/sbin/runc") + "  runc." + arch + "\n",
		github("flannel-io/flannel", "v0.28.11/flanneld-"+arch): "flanneld",
		"/debian/pool/main/iptables_1.8.9-2_all.deb":            "iptables.deb",
		"/debian/pool/main/systemd-timesyncd_252.39-1_all.deb":  "systemd-timesyncd.deb",
	}
	for _, binary := range []string{"kubeadm", "kubelet", "kubectl"} {
		file := "/files/dl.k8s.io/release/v1.34.3/bin/linux/" + arch + "/" + binary
		want[file], want[file+".sha256"] = binary, sum(binary)
	}
	for file, text := range want {
		if got := m.get(t, file); got != text {
			t.Errorf("%s holds %q, want %q", file, got, text)
		}
	}
}

func TestArchivesAreInThePublishersLayout(t *testing.T) {
	dir := filledCache(t)
	const containerd = "bin/containerd bin/containerd-shim-runc-v2 bin/ctr"
	etcd := "etcd-v3.6.17-linux-" + arch
	for _, test := range []struct {
		upstream               bool
		file, sumFile, members string // {} in sumFile is the archive's name
	}{
		{false, github("containerd/containerd", "v1.6.20/containerd-1.6.20-linux-"+arch+".tar.gz"), "{}.sha256sum", containerd},
		{true, github("containerd/containerd", "v2.3.8/containerd-2.3.8-linux-"+arch+".tar.gz"), "{}.sha256sum", containerd},
		{false, github("containernetworking/plugins", "v1.1.1/cni-plugins-linux-"+arch+"-v1.1.1.tgz"), "{}.sha256", "./bridge ./portmap"},
		{false, github("etcd-io/etcd", "v3.6.17/"+etcd+".tar.gz"), "SHA256SUMS", etcd + "/etcd " + etcd + "/etcdctl " + etcd + "/etcdutl"},
	} {
		m := startMirror(t, Options{Cache: dir, UpstreamContainerd: test.upstream})
		directory, base := path.Split(test.file)
		archive := m.get(t, test.file)
		want := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(archive)), base)
		if got := m.get(t, directory+strings.ReplaceAll(test.sumFile, "{}", base)); got != want {
			t.Errorf("the checksum file holds %q, want %q", got, want)
		}
		unzipped, err := gzip.NewReader(strings.NewReader(archive))
		must(t, err)
		if got := strings.Join(members(t, unzipped), " "); got != test.members {
			t.Errorf("%s holds %s, want %s", base, got, test.members)
		}
	}
}

func TestDockerIsInThePublishersLayout(t *testing.T) {
	m := startMirror(t, Options{Cache: filledCache(t)})
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	unzipped, err := gzip.NewReader(strings.NewReader(m.get(t, "/files/download.docker.com/linux/static/stable/"+machine+"/docker-20.10.24.tgz")))
	must(t, err)
	const want = "docker/containerd docker/containerd-shim-runc-v2 docker/ctr docker/docker docker/docker-init docker/docker-proxy docker/dockerd docker/runc"
	if got := strings.Join(members(t, unzipped), " "); got != want {
		t.Errorf("the archive holds %s, want %s", got, want)
	}
}

func TestImagesCanBePulled(t *testing.T) {
	archive := filepath.Join(t.TempDir(), "app.tar")
	app, err := random.Image(100, 1)
	must(t, err)
	must(t, tarball.WriteToFile(archive, name.MustParseReference("app:v1"), app))
	m := startMirror(t, Options{Cache: filledCache(t), Load: []string{archive, archive}})

	m.get(t, "/v2/library/app/manifests/v1?ns=docker.io")
	m.checkImages(t, map[string]string{
		"kube-apiserver:v1.34.3":          "usr/local/bin/kube-apiserver lib/libc.so.6",
		"kube-controller-manager:v1.34.3": "usr/local/bin/kube-controller-manager",
		"kube-scheduler:v1.34.3":          "usr/local/bin/kube-scheduler",
		"kube-proxy:v1.34.3":              "usr/local/bin/kube-proxy usr/sbin/iptables-restore usr/sbin/xtables-nft-multi",
		"pause:3.10.1":                    "pause",
		"coredns/coredns:v1.14.7":         "coredns",
		"library/busybox:1.35.0":          "bin/busybox bin/sh bin/wget",
	})
}

// checkImages pulls each image, and looks in it for the files that are listed.
func (m testMirror) checkImages(t *testing.T, images map[string]string) {
	t.Helper()
	for image, want := range images {
		reference, err := name.ParseReference(m.host + "/" + image)
		must(t, err)
		pulled, err := remote.Image(reference, remote.WithTransport(m.client.Transport), remote.WithContext(t.Context()))
		must(t, err)
		files := members(t, mutate.Extract(pulled))
		for file := range strings.FieldsSeq(want) {
			if !slices.Contains(files, file) {
				t.Errorf("%s lacks %s: it holds %s", image, file, files)
			}
		}
	}
}

func TestAnythingElseIsRefusedAndLogged(t *testing.T) {
	dir := filledCache(t)
	m := startMirror(t, Options{Cache: dir})
	requests := []string{
		"200 GET /debian/dists/bookworm/InRelease",
		"404 GET /",
		"404 GET /files/dl.k8s.io/",
		"404 GET " + github("flannel-io/flannel", "v0.28.11/flanneld-"+arch+".sha256"),
		"404 GET /v2/pause/manifests/3.9?ns=registry.k8s.io",
		"405 PUT /v2/pause/manifests/3.10.1",
	}
	for _, line := range requests {
		words := strings.Fields(line)
		if status, _ := m.request(t, words[1], words[2]); fmt.Sprint(status) != words[0] {
			t.Errorf("got %d, want %s", status, line)
		}
	}
	log, err := os.ReadFile(filepath.Join(dir, "requests.log"))
	must(t, err)
	for _, line := range requests {
		if !bytes.Contains(log, []byte(line+"\n")) {
			t.Errorf("%q is not in the log:\n%s", line, log)
		}
	}
}

func TestSiteDefaults(t *testing.T) {
	type object = map[string]any
	dir := filledCache(t)
	for version, plugin := range map[string]string{"1.6.20": "io.containerd.grpc.v1.cri", "2.3.8": "io.containerd.cri.v1.runtime"} {
		m := startMirror(t, Options{Cache: dir, UpstreamContainerd: version == "2.3.8"})
		want := object{
			"version": "1.34.3",
			"addons":  object{"cloudController": false, "cinderCSI": false, "networkPolicy": false, "metricsServer": false},
			"mirrors": object{"files": "https://127.0.0.1/files", "registry": "https://127.0.0.1", "packages": "https://127.0.0.1/debian", "ca": m.caPEM},
			"components": object{
				"containerd": object{"version": version},
				"runc":       object{"version": "1.1.5"},
				"cni":        object{"version": "1.1.1"},
				"docker":     object{"version": "20.10.24"},
				"crictl":     object{"version": ""},
				"coredns":    object{"version": "1.14.7"},
				"verify":     object{"image": "docker.io/library/busybox:1.35.0"},
			},
			"containerd": object{"plugins": object{plugin: object{"restrict_oom_score_adj": true, "disable_hugetlb_controller": true}}},
		}
		if diff := cmp.Diff(want, m.SiteDefaults()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestSecondBuildDoesNothing(t *testing.T) {
	dir := filledCache(t)
	_, err := Build(t.Context(), Options{Cache: dir})
	must(t, err)

	t.Setenv("PATH", "")
	var progress bytes.Buffer
	c, err := Build(t.Context(), Options{Cache: dir, Progress: &progress})
	must(t, err)
	if progress.Len() > 0 {
		t.Errorf("it built again:\n%s", &progress)
	}
	for _, file := range []string{
		c.Images()["debian-12"] + "/etc/os-release", c.Images()["flatcar-stand-in"] + "/etc/os-release", c.Tools()["kubeadm"], c.Tools()["ignition-validate"],
	} {
		_, err = os.Stat(file)
		must(t, err)
	}
}

func TestMissingArchiveIsNamed(t *testing.T) {
	_, err := Build(t.Context(), Options{Cache: filledCache(t), Load: []string{"no-such.tar"}})
	if err == nil || !strings.Contains(err.Error(), "no-such.tar") {
		t.Errorf("got %v", err)
	}
}
