//go:build linux && e2e

package e2e

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// downloads is the output of `kcl mirror list`.
type downloads struct {
	Files    []struct{ Path string }
	Images   []struct{ Name, Path string }
	Packages []struct{ Name string }
}

// siteMirror is a lab's mirror, as its site defaults name it.
type siteMirror struct{ Files, Registry, Packages, CA string }

func (l *lab) downloadsOf(t *testing.T, file string) (list downloads, site siteMirror) {
	t.Helper()
	var resolved struct{ Mirrors siteMirror }
	l.kcl(t, "validate", "-f", file, "-o", "json").decode(t, &resolved)
	l.kcl(t, "mirror", "list", "-f", file, "--arch", runtime.GOARCH, "-o", "json").decode(t, &list)
	return list, resolved.Mirrors
}

func sandboxCache() string {
	return cmp.Or(os.Getenv("KCL_SANDBOX_CACHE"), filepath.Join(must(os.UserCacheDir()), "kcl", "sandbox"))
}

// requests lists the paths that nodes have asked this mirror for. Sandboxes
// share the log and their addresses, so each marks its lines with a hash of its own CA.
func (m siteMirror) requests() (paths []string) {
	const thisMachine = "203.0.113.1:"
	mark := fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.TrimSpace(m.CA))))
	request := regexp.MustCompile(`(?m)^` + mark + ` \S+ \S+ (\S+) \d{3} [A-Z]+ (\S+)$`)
	for _, line := range request.FindAllStringSubmatch(string(must(os.ReadFile(filepath.Join(sandboxCache(), "requests.log")))), -1) {
		if asked := must(url.ParseRequestURI(line[2])).Path; !strings.HasPrefix(line[1], thisMachine) && !slices.Contains(paths, asked) {
			paths = append(paths, asked)
		}
	}
	return paths
}

func (m siteMirror) get(t *testing.T, address string) string {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(m.CA))
	client := http.Client{Timeout: commandTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	response, err := client.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", address, response.Status)
	}
	return string(must(io.ReadAll(response.Body)))
}

// withDependencies adds to the listed packages all that they need, by apt's index.
func (d downloads) withDependencies(index string) (names []string) {
	for _, p := range d.Packages {
		names = append(names, p.Name)
	}
	needs := regexp.MustCompile(`(?m)^(?:Pre-)?Depends:(.*)$`)
	for i := 0; i < len(names); i++ {
		stanza := regexp.MustCompile(`(?m)^Package: ` + regexp.QuoteMeta(names[i]) + `\n(?:.+\n)*`).FindString(index)
		for _, line := range needs.FindAllStringSubmatch(stanza, -1) {
			for _, need := range regexp.MustCompile(`(?:^|[,|]) *([a-z0-9.+-]+)`).FindAllStringSubmatch(line[1], -1) {
				if !slices.Contains(names, need[1]) {
					names = append(names, need[1])
				}
			}
		}
	}
	return names
}

// outside returns the requests that the list does not account for.
func (d downloads) outside(requests []string, aptIndex string) []string {
	allowed := []string{`/v2/`, `/debian/dists/.*`}
	for _, file := range d.Files {
		allowed = append(allowed, regexp.QuoteMeta("/files/"+file.Path))
	}
	for _, image := range d.Images {
		repository, tag, _ := strings.Cut(image.Path, ":")
		allowed = append(allowed, fmt.Sprintf(`/v2/%s/(manifests/%s|(manifests|blobs)/sha256:\w+)`, regexp.QuoteMeta(repository), regexp.QuoteMeta(tag)))
	}
	for _, name := range d.withDependencies(aptIndex) {
		allowed = append(allowed, `/debian/pool/main/`+regexp.QuoteMeta(name)+`_[^/]*\.deb`)
	}
	return slices.DeleteFunc(slices.Clone(requests), regexp.MustCompile(`^(`+strings.Join(allowed, "|")+`)$`).MatchString)
}

// nodesRequestOnlyWhatIsListed is for a cluster that has passed verify, and has
// run no image of the test's own. It needs openSSH, and can run once in a lab.
func (c *cluster) nodesRequestOnlyWhatIsListed(t *testing.T) {
	list, site := c.downloadsOf(t, "spec.yaml")
	index := site.get(t, site.Packages+"/dists/bookworm/main/binary-"+runtime.GOARCH+"/Packages")
	requests := site.requests()
	if outside := list.outside(requests, index); len(outside) > 0 {
		t.Fatalf("nodes asked for what `kcl mirror list` does not name:\n%s", strings.Join(outside, "\n"))
	}

	// Without any one item the check must fail. So the log is whole, and the list has nothing to spare.
	for i, file := range list.Files {
		fewer := list
		if fewer.Files = slices.Delete(slices.Clone(list.Files), i, i+1); len(fewer.outside(requests, index)) == 0 {
			t.Errorf("no node asked for %s", file.Path)
		}
	}
	for i, image := range list.Images {
		fewer := list
		if fewer.Images = slices.Delete(slices.Clone(list.Images), i, i+1); len(fewer.outside(requests, index)) == 0 {
			t.Errorf("no node asked for %s", image.Name)
		}
	}

	planted := []string{"/files/unlisted", "/v2/" + strings.Split(list.Images[0].Path, ":")[0] + "/manifests/unlisted", "/debian/pool/main/busybox_1_all.deb"}
	for _, asked := range planted {
		c.ssh(t, c.nodes-1, "curl -sS -o /dev/null "+site.Registry+asked).ok(t)
	}
	if outside := list.outside(site.requests(), index); !slices.Equal(outside, planted) {
		t.Errorf("a node asked for %q, and the check found %q", planted, outside)
	}
}

// TestMirror boots no node.
func TestMirror(t *testing.T) {
	l := startLab(t)
	l.write(t, "spec.yaml", "name: gap\nimage: debian-12\nflavor: m1.medium\n")
	scenario[*lab]{
		{"fetch goes by HTTPS_PROXY", (*lab).fetchUsesTheProxy},
		{"fetch saves what the mirror has", (*lab).fetchSavesTheList},
		{"the images are those that kubeadm names", (*lab).imagesAreKubeadms},
		{"the saved images load into a sandbox", (*lab).savedImagesLoad},
	}.play(t, l)
}

func (l *lab) fetchArguments(t *testing.T, dir string) []string {
	_, site := l.downloadsOf(t, "spec.yaml")
	return []string{"mirror", "fetch", "-f", "spec.yaml", dir, "--arch", runtime.GOARCH, "--from-files", site.Files, "--from-registry", site.Registry}
}

func (l *lab) fetchUsesTheProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	defer proxy.Close()
	l.run(t, "", "env", append([]string{"HTTPS_PROXY=" + proxy.URL, l.path("kcl")}, l.fetchArguments(t, "saved")...)...).is(t, 1, "teapot")
}

func (l *lab) fetchSavesTheList(t *testing.T) {
	list, site := l.downloadsOf(t, "spec.yaml")
	l.kcl(t, l.fetchArguments(t, "saved")...).is(t, 0, "NOT VERIFIED", "components.flannel.sha256")
	for _, file := range list.Files {
		if string(must(os.ReadFile(l.path("saved/files/"+file.Path)))) != site.get(t, site.Files+"/"+file.Path) {
			t.Errorf("%s is not the mirror's", file.Path)
		}
	}
	l.run(t, "", "sh", "-ec", "cd saved; sha256sum -c SHA256SUMS | grep -c ': OK$'").mustPrint(t, fmt.Sprint(len(list.Files)))
}

func (l *lab) imagesAreKubeadms(t *testing.T) {
	list, _ := l.downloadsOf(t, "spec.yaml")
	fetched := list.Files[slices.IndexFunc(list.Files, func(f struct{ Path string }) bool { return path.Base(f.Path) == "kubeadm" })]
	kubeadm := l.write(t, "kubeadm", string(must(os.ReadFile(l.path("saved/files/"+fetched.Path)))))
	version := regexp.MustCompile(`v1\.\d+\.\d+`).FindString(fetched.Path)
	for _, settings := range []string{
		"clusterName: plain",
		"imageRepository: own.test/k8s",
		"imageRepository: own.test/k8s, dns: {imageRepository: registry.k8s.io}",
		"dns: {imageRepository: own.test/dns, imageTag: v1.2.3-own}",
	} {
		l.write(t, "kubeadm.yaml", "# Not JSON.\n{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: "+version+
			", etcd: {external: {endpoints: ['http://127.0.0.1:2379']}}, "+settings+"}")
		// The rest are containerd's pause, and the image that verify runs.
		want := append(strings.Fields(l.run(t, "", kubeadm, "config", "images", "list", "--config", "kubeadm.yaml").ok(t)), "own.test/verify:1", "registry.k8s.io/pause:9")

		// With no site defaults, CoreDNS is kubeadm's choice.
		l.write(t, "own.yaml", "name: a\nimage: debian\nflavor: b\naddons: {cloudController: false, cinderCSI: false, networkPolicy: false, metricsServer: false}\n"+
			"components: {pause: {version: '9'}, verify: {image: 'own.test/verify:1'}}\nkubeadm: {"+settings+"}")
		var own downloads
		l.run(t, "", "env", "OS_CLIENT_CONFIG_FILE="+l.path("none"), l.path("kcl"), "mirror", "list", "-f", "own.yaml", "-o", "json").decode(t, &own)
		var got []string
		for _, image := range own.Images {
			got = append(got, image.Name)
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("with %s\ngot  %q\nwant %q", settings, got, want)
		}
	}
}

// savedImagesLoad tells the loaded images from the sandbox's own by their digests:
// those have no index.
func (l *lab) savedImagesLoad(t *testing.T) {
	l.run(t, "", "tar", "-C", "saved/images", "-cf", "images.tar", ".").ok(t)
	l.kcl(t, "sandbox", "down").ok(t)
	index := string(must(os.ReadFile(l.path("saved/images/index.json"))))
	l.forgetLoaded(t, index)
	l.kcl(t, "sandbox", "up", "--full", "--load", "images.tar").ok(t)
	list, site := l.downloadsOf(t, "spec.yaml")
	for _, image := range list.Images {
		served := site.get(t, site.Registry+"/v2/"+strings.Replace(image.Path, ":", "/manifests/", 1))
		if digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(served))); !strings.Contains(index, digest) {
			t.Errorf("%s is not the saved image: %s", image.Name, served)
		}
	}
}

// forgetLoaded takes what the test is about to load out of the cache at its end, or each run would leave a copy.
func (l *lab) forgetLoaded(t *testing.T, index string) {
	loaded := func() []string { return must(filepath.Glob(filepath.Join(sandboxCache(), "images-loaded-*"))) }
	before := loaded()
	t.Cleanup(func() {
		l.kcl(t, "sandbox", "down").ok(t)
		for _, part := range loaded() {
			if held, _ := os.ReadFile(filepath.Join(part, "out", "index.json")); string(held) == index && !slices.Contains(before, part) {
				l.run(t, "", "rm", "-r", part, part+".lock", part+".log").ok(t)
			}
		}
	})
}
