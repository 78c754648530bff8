//go:build linux && e2e

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/kcl/internal/pki"
)

// cachedBinary finds the newest build of a binary in the sandbox's cache.
func cachedBinary(t *testing.T, name string) string {
	t.Helper()
	cache := sandboxCache()
	builds := must(filepath.Glob(filepath.Join(cache, "go-programs-*", "out", name)))
	if len(builds) == 0 {
		t.Fatalf("%s holds no %s; run `kcl sandbox build`", cache, name)
	}
	return slices.MaxFunc(builds, func(a, b string) int { return must(os.Stat(a)).ModTime().Compare(must(os.Stat(b)).ModTime()) })
}

// writeEtcdKeys writes ca.crt, and a certificate and key each for server and client.
func (l *lab) writeEtcdKeys(t *testing.T, host string) {
	ca := must(pki.NewCA("outside"))
	l.write(t, "ca.crt", ca.Cert)
	for name, request := range map[string]pki.Request{"server": {Name: "etcd", Hosts: []string{host}}, "client": {Name: "flannel", Client: true}} {
		pair := must(ca.Issue(request))
		l.write(t, name+".crt", pair.Cert)
		l.write(t, name+".key", pair.Key)
	}
}

// alone is a real etcd on loopback, with no cloud and no cluster. One of its
// ports is plain, and the other demands a certificate.
type alone struct {
	*lab
	plain, secure string
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func TestFlannelOnAnyEtcd(t *testing.T) {
	l := &lab{dir: t.TempDir()}
	l.env = []string{"PATH=" + os.Getenv("PATH"), "KCL_HOME=" + l.path("state")}
	l.write(t, "kcl", string(must(os.ReadFile(os.Getenv("KCL_TEST_BINARY")))))
	l.writeEtcdKeys(t, "127.0.0.1")
	a := &alone{lab: l, plain: "http://" + freeAddress(), secure: "https://" + freeAddress()}
	a.seedWaitsForEtcd(t)
	scenario[*alone]{
		{"of ten equal seeds one writes", (*alone).tenEqualSeeds},
		{"of ten different seeds one wins", (*alone).tenDifferentSeeds},
		{"a config that means the same is accepted", (*alone).sameMeaningIsAccepted},
		{"leases are listed as text", (*alone).leasesAreListed},
		{"TLS files come from flags or the file", (*alone).speaksTLS},
		{"a node's script finds the config with curl", (*alone).nodeScriptFindsTheConfig},
	}.play(t, a)
}

func (a *alone) arguments(prefix string, args ...string) []string {
	return append([]string{"FLANNEL_ETCD_ENDPOINTS=" + a.plain, "FLANNEL_ETCD_PREFIX=" + prefix, a.path("kcl"), "flannel"}, args...)
}

func (a *alone) flannel(t *testing.T, prefix string, args ...string) result {
	t.Helper()
	return a.run(t, "", "env", a.arguments(prefix, args...)...)
}

func (a *alone) etcdctl(t *testing.T, args ...string) string {
	t.Helper()
	return a.run(t, "", cachedBinary(t, "etcdctl"), append([]string{"--endpoints", a.plain}, args...)...).ok(t)
}

// seedWaitsForEtcd starts the etcd that the other steps use.
func (a *alone) seedWaitsForEtcd(t *testing.T) {
	a.flannel(t, "/late", "seed", "--timeout", "3s").is(t, 1, "Waiting up to 3s for etcd", "timed out waiting for etcd", "connection refused")
	a.flannel(t, "/late", "show").is(t, 1, "etcd did not answer", "connection refused")

	seed := a.command(t.Context(), "env", a.arguments("/late", "seed")...)
	stderr := bufio.NewReader(must(seed.StderrPipe()))
	must(0, seed.Start())
	for line := ""; !strings.HasPrefix(line, "Waiting"); {
		line = must(stderr.ReadString('\n'))
	}
	etcd := a.command(t.Context(), cachedBinary(t, "etcd"), "--listen-client-urls", a.plain+","+a.secure, "--advertise-client-urls", a.plain,
		"--listen-peer-urls", "http://"+freeAddress(), "--cert-file", "server.crt", "--key-file", "server.key", "--trusted-ca-file", "ca.crt", "--client-cert-auth")
	must(0, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() }) // The test's context has killed it.
	if rest, err := must(io.ReadAll(stderr)), seed.Wait(); err != nil {
		t.Fatalf("%v: %s", err, rest)
	}
	if got := a.etcdctl(t, "get", "--print-value-only", "/late/config"); got != seeded {
		t.Errorf("etcd holds %s", got)
	}
}

// race runs ten seeds at once, and returns the one that wrote and the others.
func (a *alone) race(t *testing.T, prefix string, network func(i int) string) (winner result, others []result) {
	results := make([]result, 10)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i] = a.flannel(t, prefix, "seed", "--network", network(i)) })
	}
	group.Wait()
	for _, r := range results {
		if strings.HasPrefix(r.stdout, "Wrote") {
			winner = r
		} else {
			others = append(others, r)
		}
	}
	if len(others) != 9 {
		t.Fatalf("%d wrote: %v", 10-len(others), results)
	}
	winner.is(t, 0, a.etcdctl(t, "get", "--print-value-only", prefix+"/config"))
	if fields := a.etcdctl(t, "get", "-w", "fields", prefix+"/config"); !strings.Contains(fields, "\"Version\" : 1\n") {
		t.Errorf("the key was written more than once: %s", fields)
	}
	return winner, others
}

func (a *alone) tenEqualSeeds(t *testing.T) {
	_, others := a.race(t, "/equal", func(int) string { return "10.5.0.0/16" })
	for _, r := range others {
		r.is(t, 0, "already has that config")
	}
}

func (a *alone) tenDifferentSeeds(t *testing.T) {
	winner, others := a.race(t, "/different", func(i int) string { return fmt.Sprintf("10.%d.0.0/16", i) })
	for _, r := range others {
		r.is(t, 3, "differs in Network", "- in etcd: "+strings.TrimPrefix(winner.ok(t), "Wrote /different/config: "), "+ wanted:")
	}
}

func (a *alone) sameMeaningIsAccepted(t *testing.T) {
	a.flannel(t, "/same", "show").is(t, 1, "there is no /same/config")
	const theirs = "{ \"network\": \"10.244.0.0/16\",\n \"Backend\": {\"Type\": \"VXLAN\", \"VNI\": 1}, \"Note\": \"\u202e\"}"
	a.etcdctl(t, "put", "/same/config", theirs)
	a.flannel(t, "/same/", "seed").is(t, 0, "Using /same/ in etcd at "+a.plain+", from the environment", "has no TLS", "already has that config", `\u202e`)
	a.flannel(t, "/same", "show").is(t, 0, "/24, from 10.244.1.0 to 10.244.255.0")
	var shown struct{ Text string }
	if a.flannel(t, "/same", "show", "-o", "json").decode(t, &shown); shown.Text != theirs {
		t.Errorf("etcd now holds %q", shown.Text)
	}
	a.etcdctl(t, "put", "/same/config", "\x1b]0;title\a")
	a.flannel(t, "/same", "show").is(t, 1, "flannel refuses", `\x1b]0;title\a`)
	a.flannel(t, "/same", "seed").is(t, 3, "flannel refuses", `- in etcd: \x1b]0;title\a`)
}

func (a *alone) leasesAreListed(t *testing.T) {
	a.flannel(t, "/net", "leases", "-o", "json").is(t, 0, `"leases":[]`)
	hour := strings.Fields(a.etcdctl(t, "lease", "grant", "3600"))[1]
	a.etcdctl(t, "put", "--lease", hour, "/net/subnets/10.5.10.0-24", `{"PublicIP":"192.0.2.10","BackendType":"vxlan"}`)
	a.etcdctl(t, "put", "/net/subnets/10.5.9.0-24&fd00:9::-64", `{"PublicIP":"192.0.2.9","BackendType":"\u001b]0;x\u0007"}`)
	a.etcdctl(t, "put", "/net/subnets/no-lease", "x")
	want := `^SUBNET +ADDRESS +NODE +BACKEND +TIME LEFT
10.5.9.0/24,fd00:9::/64 +192.0.2.9 +- +\\x1b]0;x\\a +reserved
10.5.10.0/24 +192.0.2.10 +- +vxlan +(0h5\d|1h00)m\d\ds$`
	if got := a.flannel(t, "/net", "leases").ok(t); !regexp.MustCompile(want).MatchString(got) {
		t.Errorf("the leases are:\n%s", got)
	}
	a.flannel(t, "/net", "leases", "-o", "json").is(t, 0, `"reserved":true}`, `"subnet":"10.5.10.0/24","backend":"vxlan","reserved":false,"secondsLeft":3`)
}

func (a *alone) speaksTLS(t *testing.T) {
	must(0, os.Mkdir(a.path("etc"), 0o700))
	file := "\ufeff# flanneld\r\nFLANNEL_ETCD=\"" + a.secure + "\"\r\nexport FLANNEL_ETCD_KEY=/tls # old\r\ntouch ran\r\n"
	a.write(t, "etc/bare", file)
	a.write(t, "etc/whole", file+`FLANNEL_ETCD_CAFILE=../ca.crt`+"\r\n"+`FLANNEL_OPTIONS="-etcd-certfile=../client.crt -etcd-keyfile=../client.key"`)
	seed := func(flags ...string) result { return a.flannel(t, "/unused", append([]string{"seed"}, flags...)...) }

	seed("--env-file", "etc/bare").is(t, 1, "unknown authority", "Name the CA")
	seed("--env-file", "etc/bare", "--etcd-cafile", "ca.crt").is(t, 1, "certificate required", "Name a client certificate")
	seed("--env-file", "etc/bare", "--etcd-cafile", "ca.crt", "--etcd-certfile", "client.crt", "--etcd-keyfile", "client.key").
		is(t, 0, "from the file etc/bare", "FLANNEL_ETCD is an old name", "FLANNEL_ETCD_KEY is an old name", "Wrote /tls/config")
	seed("--env-file", "etc/whole").is(t, 0, "/tls/config already has that config")
	if _, err := os.Stat(a.path("ran")); err == nil {
		t.Error("the file was run")
	}
}

func (a *alone) nodeScriptFindsTheConfig(t *testing.T) {
	for _, name := range []string{"flannel-config", "flannel-env"} {
		a.write(t, name, string(must(os.ReadFile("../../internal/netcfg/assets/"+name+".sh"))))
	}
	wait := func(endpoints, prefix string, more ...string) result {
		return a.run(t, "", "env", slices.Concat([]string{"FLANNEL_CONFIG_TIMEOUT=0", "FLANNEL_ETCD_ENDPOINTS=" + endpoints, "FLANNEL_ETCD_PREFIX=" + prefix}, more, []string{"sh", "./flannel-config"})...)
	}
	// The length of this key takes two bytes in the request.
	long, down := "/"+strings.Repeat("x", 300), "http://"+freeAddress()
	a.etcdctl(t, "put", long+"/config", seeded)
	wait(a.plain, long).is(t, 0, "is in etcd")
	wait(down+","+a.plain, "/late/").is(t, 0, "/late/config is in etcd")
	wait(a.plain, "/lat").is(t, 1, "the key is absent")
	wait(down, "/late").is(t, 1, "gave up", down, "connect")

	login := []string{"FLANNEL_ETCD_CAFILE=ca.crt", "FLANNEL_ETCD_CERTFILE=client.crt", "FLANNEL_ETCD_KEYFILE=client.key"}
	wait(a.secure, "/late", login...).is(t, 0, "is in etcd")
	wait(strings.TrimPrefix(a.secure, "https://"), "/late", login...).is(t, 0, "is in etcd")
	wait(a.secure, "/late", append(login, "TMPDIR=/nowhere")...).is(t, 0, "is in etcd")
	wait(a.secure, "/late", login[0]).is(t, 1, "gave up")
	wait(a.secure, "/late", login[1:]...).is(t, 1, "certificate")
}
