//go:build linux

package content

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
	"example.com/kcl/internal/sandbox/content/flatcar"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/kubernetes"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filledCache returns a cache in which the parts that need the network or root
// hold tiny files, each with its own path as its text. Build does the rest.
func filledCache(t *testing.T) string {
	t.Helper()
	packages := placeholders("containerd/usr/bin/containerd containerd/usr/bin/containerd-shim-runc-v2 containerd/usr/bin/ctr " +
		"runc/usr/sbin/runc containernetworking-plugins/usr/lib/cni/bridge containernetworking-plugins/usr/lib/cni/portmap " +
		"libc6.deb libc6/lib/libc.so.6 iptables.deb iptables/usr/sbin/xtables-nft-multi")
	packages["busybox-static/bin/busybox"] = "#!/bin/sh\necho busybox sh wget\n"
	index, err := json.Marshal([]debian.Package{
		{Control: "Package: containerd\nVersion: 1.6.20~ds1-1\n"},
		{Control: "Package: runc\nVersion: 1.1.5+ds1-1\n"},
		{Control: "Package: containernetworking-plugins\nVersion: 1.1.1+ds1-3\n"},
		{Control: "Package: busybox-static\nVersion: 1:1.35.0-4\n"},
		{Control: "Package: libc6\nVersion: 2.36-9\nArchitecture: all\n", Netfilter: true},
		{Control: "Package: iptables\nVersion: 1.8.9-2\nArchitecture: all\n", Netfilter: true},
	})
	must(t, err)
	packages["packages.json"] = string(index)

	extras := placeholders("systemd-timesyncd.deb")
	extras["packages.json"] = `[{"Control": "Package: systemd-timesyncd\nVersion: 252.39-1\nArchitecture: all\n"}]`
	docker := placeholders("docker.io/usr/bin/docker docker.io/usr/sbin/dockerd docker.io/usr/sbin/docker-proxy tini/usr/bin/tini-static ignition/usr/bin/ignition-validate")
	docker["packages.json"] = `[{"Control": "Package: docker.io\nVersion: 20.10.24+dfsg1-1\n"}, {"Control": "Package: tini\n"}]`
	image := holding(debian.Image(debian.Key()), placeholders("etc/os-release"))

	dir := t.TempDir()
	must(t, cache.Store(dir).Build(t.Context(), nil,
		holding(flatcar.StandIn(image, holding(debian.Packages(), packages), holding(debian.DockerAndIgnition(), docker)), placeholders("etc/os-release")),
		holding(debian.Extras(image), extras),
		holding(gobuild.Binaries(), placeholders("etcd etcdctl etcdutl age flanneld coredns pause")),
		holding(gobuild.Containerd(), placeholders("containerd containerd-shim-runc-v2 ctr")),
		holding(kubernetes.Binaries(kubernetes.Prebuilt), placeholders("kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy"))))
	return dir
}

func placeholders(paths string) map[string]string {
	files := map[string]string{}
	for path := range strings.FieldsSeq(paths) {
		files[path] = path
	}
	return files
}

func holding(p *cache.Part, files map[string]string) *cache.Part {
	p.Tools, p.NeedsRoot = nil, false
	p.Build = func(_ context.Context, job *cache.Job) error {
		for path, text := range files {
			path = filepath.Join(job.Out, path)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
				return err
			}
		}
		return nil
	}
	return p
}

// testMirror is a running mirror, with a client that trusts only its CA.
type testMirror struct {
	*Mirror
	host   string
	client *http.Client
}

func startMirror(t *testing.T, options Options) testMirror {
	t.Helper()
	c, err := Build(t.Context(), options)
	must(t, err)
	m, err := c.Mirror(netip.MustParseAddr("127.0.0.1"))
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- m.Serve(listener) }()
	t.Cleanup(func() {
		must(t, m.Close())
		must(t, <-served)
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(m.SiteDefaults()["mirrors"].(map[string]any)["ca"].(string)))
	return testMirror{m, listener.Addr().String(), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}}
}

func (m testMirror) request(t *testing.T, method, path string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "https://"+m.host+path, nil)
	must(t, err)
	response, err := m.client.Do(request)
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(data)
}

func (m testMirror) get(t *testing.T, path string) string {
	t.Helper()
	status, body := m.request(t, http.MethodGet, path)
	if status != http.StatusOK {
		t.Fatalf("%s answered %d", path, status)
	}
	return body
}
