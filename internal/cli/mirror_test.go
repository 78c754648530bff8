package cli

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"example.com/kcl/internal/mirror"
	"example.com/kcl/internal/spec"
)

const (
	pausePath   = "pause:3.10.2"
	kubeletPath = "amd64/kubelet"
)

func TestMirrorListNamesPublishersAndPaths(t *testing.T) {
	t.Parallel()
	w, version := newMirrorWorld(t), spec.Defaults().Version
	kubectl := "dl.k8s.io/release/v" + version + "/bin/linux/amd64/kubectl"
	r := w.kcl("list").is(t, 0, "  "+kubectl+" ", "https://"+kubectl+".sha256\n", "registry.k8s.io/kube-proxy:v"+version, "iptables")
	if strings.Contains(r.stdout, "arm64") || strings.Contains(r.stdout, w.source.URL) || len(w.asked()) > 0 {
		t.Errorf("it names another architecture or the empty mirror, or went online: %s", r)
	}
	w.setFile("workers: [{name: a, image: debian-13-generic-arm64}]\nnetwork: {ntp: [192.0.2.1]}")
	if r := w.kcl("list").is(t, 0, "amd64/kubectl", "arm64/kubelet", "systemd-timesyncd"); strings.Contains(r.stdout, "arm64/kubectl") {
		t.Errorf("no worker needs kubectl: %s", r)
	}
	w.setFile("components: {runc: {sha256: " + strings.Repeat("a", 64) + "}}")
	if r := w.kcl("list", "--arch", "amd64", "--arch", "arm64").is(t, 0, "runc.sha256 can match only one"); strings.Contains(r.stdout, "runc.sha256sum") {
		t.Errorf("no node reads the checksum file of a pinned release: %s", r)
	}
}

func TestMirrorListFollowsEachPoolsOSAndTheEngine(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	const pools = "workers: [{name: a, image: Rocky-9}, {name: b, image: noble, os: ubuntu}, {name: c, image: flatcar}, {name: d, image: fedora-coreos-42}]\n"
	w.check(os.WriteFile(w.cluster, []byte(minimal+pools+"mirrors: {packages: 'http://m.test/{os}'}"), 0o600))
	w.kcl("list").is(t, 0, "/containerd-static-2.", "/containerd-2.")
	if diff := cmp.Diff([]mirror.Package{
		{OS: "debian", Name: "iptables", Mirror: "http://m.test/debian"},
		{OS: "rocky", Name: "iptables-nft", Mirror: "http://m.test/rocky"},
		{OS: "rocky", Name: "kernel-modules-extra", Mirror: "http://m.test/rocky"},
		{OS: "ubuntu", Name: "iptables", Mirror: "http://m.test/ubuntu"},
		{OS: "ubuntu", Name: "iptables", Mirror: "http://m.test/ubuntu-ports"},
	}, w.list("--arch", "amd64,arm64").Packages); diff != "" {
		t.Error(diff)
	}
	w.setFile("engine: swarm")
	r := w.kcl("list").is(t, 0, "https://download.docker.com/linux/static/stable/x86_64/docker-", "flanneld-amd64", "busybox")
	if strings.Contains(r.stdout, "kube") || strings.Contains(r.stdout, "pause") {
		t.Errorf("Swarm needs nothing of Kubernetes: %s", r)
	}
}

func TestMirrorRefusesBadUsage(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	w.kcl("list", "--arch", "s390x").is(t, 2, "Choose amd64 or arm64")
	w.kcl("list", "--arch=").is(t, 2, "--arch is empty")
	w.kcl("push", w.dir).is(t, 2, "no registry was specified")
	w.kcl("push", w.dir, "--to", w.source.URL).is(t, 3, "does not hold", "kcl mirror fetch")
	w.fetch("--from-files", "some/folder").is(t, 2, "--from-files is not")
	if r := w.fetch("--from-registry", strings.Replace(w.source.URL, "//", "//me:hush@", 1)).is(t, 2, "docker login"); strings.Contains(r.stderr, "hush") {
		t.Errorf("the password is shown: %s", r)
	}
	w.lacks(w.dir)

	w.check(os.MkdirAll(filepath.Join(w.dir, "images"), 0o700))
	w.fetch().is(t, 2, "is not kcl's")
	w.dir = w.cluster
	w.fetch().is(t, 2, "is a file, not a directory")
	w.dir = filepath.Join(w.cluster, "below")
	w.fetch().is(t, 2, "cannot create the directory")
	w.setFile("workers: [{name: a, image: golden}]")
	w.kcl("list").is(t, 2, `"golden"`, "Set `os`")
	w.setFile("kubeadm: {imageRepository: 'Not A Name'}")
	w.kcl("list").is(t, 2, "not an image reference")
	if asked := w.asked(); len(asked) > 0 {
		t.Errorf("requests: %q", asked)
	}
}

// holdsTheList reads the directory as a web server and an OCI tool would.
func (w *mirrorWorld) holdsTheList(architectures ...string) {
	w.Helper()
	list := w.list("--arch", strings.Join(architectures, ","))
	sums := string(sure(os.ReadFile(filepath.Join(w.dir, "SHA256SUMS"))))
	for _, file := range list.Files {
		got := sure(os.ReadFile(filepath.Join(w.dir, "files", file.Path)))
		if string(got) != w.files[file.Path] || !strings.Contains(sums, imageSum(got)+"  files/"+file.Path+"\n") {
			w.Errorf("%s is not the source's, or not in SHA256SUMS", file.Path)
		}
	}
	saved := sure(layout.ImageIndexFromPath(filepath.Join(w.dir, "images")))
	entries := sure(saved.IndexManifest()).Manifests
	for _, image := range list.Images {
		i := slices.IndexFunc(entries, func(e v1.Descriptor) bool { return e.Annotations["org.opencontainers.image.ref.name"] == image.Name })
		if i < 0 {
			w.Fatalf("%s is not in %+v", image.Name, entries)
		}
		w.isTheSources(sure(saved.ImageIndex(entries[i].Digest)), image, len(architectures))
	}
}

func (w *mirrorWorld) isTheSources(index v1.ImageIndex, image mirror.Image, architectures int) {
	w.Helper()
	w.check(validate.Index(index))
	_, path, _ := strings.Cut(image.Source, "/")
	if diff := cmp.Diff(sure(w.images[path].IndexManifest()).Manifests[:architectures], sure(index.IndexManifest()).Manifests); diff != "" {
		w.Errorf("%s: %s", image.Name, diff)
	}
}

func TestMirrorFetchSavesTheListAndThenOnlyWhatIsLacking(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	flannel := imageSum([]byte(w.files[w.pathOf("flanneld-amd64")]))
	w.fetch().is(t, 0, "NOT VERIFIED", "components.flannel.sha256: "+flannel, "kubelet  100%")
	w.holdsTheList("amd64")
	w.asked()
	if r := w.fetch("-o", "json").is(t, 0, `"heldTo":"none"`, flannel); strings.Contains(r.stdout, `"transferred":true`) || len(w.asked()) > 0 {
		t.Errorf("a second run went online: %s", r)
	}

	layer := w.layer(pausePath)
	for _, path := range []string{w.saved(kubeletPath), w.saved("flanneld-amd64"), w.saved("runc.sha256sum"), w.blob(layer)} {
		w.check(os.WriteFile(path, append(sure(os.ReadFile(path)), '!'), 0o600))
	}
	w.check(os.Remove(w.saved("amd64/kubectl.sha256")))
	w.fetch().is(t, 0)
	var want []string
	for _, suffix := range []string{"flanneld-amd64", "runc.sha256sum", kubeletPath + ".sha256", kubeletPath, "amd64/kubectl.sha256"} {
		want = append(want, "/files/"+w.pathOf(suffix))
	}
	if diff := cmp.Diff(append(want, "/v2/pause/blobs/"+layer.String()), w.asked()); diff != "" {
		t.Error(diff)
	}
	w.holdsTheList("amd64")

	w.check(os.WriteFile(filepath.Join(w.dir, "images", "index.json"), []byte("{"), 0o600))
	w.fetch().is(t, 0)
	w.fetch("--arch", "arm64").is(t, 0)
	w.holdsTheList("amd64", "arm64")
}

func answer(status int, body string) http.HandlerFunc {
	return func(rw http.ResponseWriter, _ *http.Request) {
		rw.WriteHeader(status)
		fmt.Fprint(rw, body)
	}
}

func beginReply(rw http.ResponseWriter, _ *http.Request) {
	rw.Header().Set("Content-Length", "2000")
	fmt.Fprint(rw, strings.Repeat("\x00", 1000))
	rw.(http.Flusher).Flush()
}

func TestMirrorFetchKeepsNothingThatIsBad(t *testing.T) {
	t.Parallel()
	const page = "<html><body>Please sign in</body></html>"
	w := newMirrorWorld(t)
	plain := httptest.NewServer(w)
	defer plain.Close()
	kubelet, flannel, layer := w.saved(kubeletPath), w.saved("flanneld-amd64"), w.layer(pausePath)
	for _, c := range []struct {
		suffix       string
		handle       http.HandlerFunc
		absent, want string
	}{
		{kubeletPath, answer(200, "\x7fELF\x00other"), kubelet + ".sha256", "its checksum is wrong"},
		{kubeletPath, answer(200, "\x7fELF\x00other"), kubelet, "tampered"},
		{kubeletPath, answer(404, page), kubelet, "404 Not Found"},
		{kubeletPath, beginReply, kubelet, "cut short after 1000 of 2000 bytes"},
		{kubeletPath + ".sha256", answer(200, page), kubelet, "kubelet.sha256: it is an HTML page"},
		{"flanneld-amd64", answer(200, page), flannel, "a page of text"},
		{"flanneld-amd64", answer(200, ""), flannel, "(0 bytes)"},
		{"flanneld-amd64", http.RedirectHandler(plain.URL+"/other", http.StatusFound).ServeHTTP, flannel, "redirects to plain HTTP"},
		{layer.Hex, answer(200, strings.Repeat("x", 9000)), w.blob(layer), "wrong digest"},
		{layer.Hex, answer(200, page), w.blob(layer), layer.Hex},
		{layer.Hex, beginReply, w.blob(layer), "cut short"},
		{"/pause/manifests/3.10.2", answer(200, page), w.blob(layer), "not an image"},
		{"/pause/manifests/3.10.2", answer(403, page), w.blob(layer), "docker login"},
	} {
		w.check(os.RemoveAll(w.dir))
		w.on(c.suffix, c.handle)
		if r := w.fetch().is(t, 1, c.want); strings.Contains(r.stderr, "sign in") {
			t.Errorf("the page is shown: %s", r)
		}
		w.lacks(c.absent)
		if index, _ := os.ReadFile(filepath.Join(w.dir, "images", "index.json")); c.absent == w.blob(layer) && strings.Contains(string(index), pausePath) {
			t.Errorf("after %q the layout names the image", c.want)
		}
	}
	sure(os.Stat(w.blob(w.layer("e2e-test-images/busybox:1.36.1-1")))) // It comes after the one that was refused.
	w.on("", nil)
	w.fetch().is(t, 0)
	w.holdsTheList("amd64")
}

func TestMirrorFetchNeedsHTTPSOrAHash(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	plain := httptest.NewServer(w)
	defer plain.Close()
	overHTTP := []string{"--from-files", plain.URL + "/files", "--from-registry", plain.URL}
	w.fetch(overHTTP...).is(t, 1, "no checksum to verify it with", "components.flannel.sha256", "Checksum files came over plain HTTP", "Images came over plain HTTP")
	w.setFile("components: {flannel: {sha256: " + strings.Repeat("a", 64) + "}}")
	w.fetch(overHTTP...).is(t, 1, "its checksum is wrong", "this version and architecture")
	w.lacks(w.saved("flanneld-amd64"))
	w.setFile("components: {flannel: {sha256: " + imageSum([]byte(w.files[w.pathOf("flanneld-amd64")])) + "}}")
	if r := w.fetch(overHTTP...).is(t, 0, "the cluster file's hash"); strings.Contains(r.stdout, "NOT VERIFIED") {
		t.Error(r)
	}

	w.check(os.RemoveAll(filepath.Join(w.dir, "images")))
	w.fetch("--from-registry", plain.Listener.Addr().String()).is(t, 1, "TLS handshake", "start its address with http://")
	w.check(os.WriteFile(w.cluster, []byte(minimal), 0o600))
	w.fetch().is(t, 1, "certificate", "mirrors.ca")
	w.check(os.RemoveAll(w.dir))
	w.fetch().is(t, 1, "certificate", "mirrors.ca")
}

func TestAnInterruptedMirrorFetchResumes(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	begun := make(chan struct{}, 1)
	hang := func(rw http.ResponseWriter, r *http.Request) {
		beginReply(rw, r)
		begun <- struct{}{}
		<-r.Context().Done()
	}
	layer := w.layer(pausePath)
	for _, c := range [][2]string{{kubeletPath, w.saved(kubeletPath)}, {layer.Hex, w.blob(layer)}} {
		w.on(c[0], hang)
		first := make(chan result)
		go func() { first <- w.fetch() }()
		<-begun
		run(w.env, "mirror", "fetch", "-f", w.cluster, w.dir, "--from-files", w.source.URL, "--from-registry", w.source.URL).is(t, 3, "another kcl")
		w.signals <- os.Interrupt
		(<-first).is(t, 130)
		w.lacks(c[1])
	}
	w.fetch("--timeout", "1s").is(t, 1, "--timeout of 1s has expired")

	// A kill leaves this.
	w.check(os.WriteFile(filepath.Join(w.dir, ".kcl", "partial"), []byte("half"), 0o600))
	w.on("", nil)
	w.asked()
	w.fetch().is(t, 0)
	if asked := w.asked(); slices.ContainsFunc(asked, func(path string) bool {
		return strings.HasPrefix(path, "/files") || strings.HasPrefix(path, "/v2/kube-")
	}) {
		t.Errorf("what was saved came again: %q", asked)
	}
	w.holdsTheList("amd64")
}

func TestAMirrorFetchOutlastsATransientFault(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	w.on(kubeletPath, func(rw http.ResponseWriter, _ *http.Request) {
		w.on("", nil)
		rw.WriteHeader(http.StatusServiceUnavailable)
	})
	w.fetch().is(t, 0)
	w.holdsTheList("amd64")
}

func TestAComponentsOwnURLIsMirroredOnlyUnderTheMirror(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	const fork = "forks.test/kubeadm"
	w.files[fork] = w.files[w.pathOf("amd64/kubeadm")]
	w.setFile(fmt.Sprintf("components: {kubeadm: {url: '%[1]s/empty/%[2]s'}, kubelet: {url: '%[1]s/own'}, runc: {url: '%[1]s/empty/a.test/%%2e%%2e/../../out'}}", w.source.URL, fork))
	w.kcl("list").is(t, 0, "https://"+fork, w.source.URL+"/own", "get kubelet from its own url", "get runc from its own url")
	w.fetch().is(t, 0, fork)
	w.lacks(w.saved(kubeletPath))
	sure(os.Stat(w.saved(kubeletPath + ".sha256")))
	if w.asked(); w.fetch().exit != 0 || len(w.asked()) > 0 {
		t.Error("a second run failed, or went online")
	}
}

func TestMirrorPushFillsARegistry(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	w := newMirrorWorld(t)
	behind := newRegistry()
	site := w.serveTLS(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "me:hush" {
			rw.Header().Set("WWW-Authenticate", `Basic realm="site"`)
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		behind.ServeHTTP(rw, r)
	}))
	host := site.Listener.Addr().String()
	w.setFile("kubeadm: {imageRepository: '" + host + "/k8s'}")
	w.fetch().is(t, 0, host+"/k8s/coredns:")
	w.kcl("push", w.dir, "--to", host, "--arch", "arm64").is(t, 3, "for arm64")
	w.kcl("push", w.dir, "--to", host).is(t, 1, "401", "docker login")

	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:hush")))
	w.check(os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(login), 0o600))
	w.kcl("push", w.dir, "--to", host).is(t, 0, "pushed", "100%")
	open := w.serveTLS(behind)
	for _, image := range w.list().Images {
		w.isTheSources(sure(remote.Index(at(open, image.Path), remote.WithTransport(open.Client().Transport))), image, 1)
	}
	if r := w.kcl("push", w.dir, "--to", host).is(t, 0, "kept"); strings.Contains(r.stdout, "pushed") {
		t.Error(r)
	}
	w.check(os.WriteFile(w.blob(w.layer(pausePath)), nil, 0o600))
	w.kcl("push", w.dir, "--to", host).is(t, 3, "missing or damaged")
}

func TestImagesWithOnePlatformOrADigest(t *testing.T) {
	t.Parallel()
	w := newMirrorWorld(t)
	site := w.serveTLS(newRegistry())
	single, index := imageFor("amd64"), indexFor("amd64", "s390x")
	w.publish("library/busybox:single", single)
	w.publish("library/busybox:index", index)
	for image, path := range map[string]string{
		"busybox:single": "library/busybox:single",
		"busybox@" + sure(single.Digest()).String():      "library/busybox@" + sure(single.Digest()).String(),
		"busybox:index@" + sure(index.Digest()).String(): "library/busybox@" + sure(index.Digest()).String(),
	} {
		w.setFile("components: {verify: {image: '" + image + "'}}")
		w.check(os.RemoveAll(w.dir))
		w.fetch("--arch", "arm64").is(t, 1, "no build for Linux on arm64")
		w.fetch().is(t, 0, "docker.io/"+path)
		w.kcl("push", w.dir, "--to", site.URL).is(t, 0)
		w.check(validate.Image(sure(remote.Image(at(site, path), remote.WithTransport(site.Client().Transport)))))
	}
}
