//go:build linux && e2e && long

package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// rotated is a cluster whose secrets are replaced. Its first nodes are the control plane.
type rotated struct {
	*cluster
	controlPlane int
}

const (
	kubeletsPair = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	// leafFiles is where kcl, kubeadm and the kubelet keep certificates.
	leafFiles = "/etc/etcd/pki/*.crt /etc/flannel/pki/*.crt /etc/docker/pki/*.crt /etc/kubernetes/pki/*.crt /etc/kubernetes/*.conf " + kubeletsPair
	aDay      = 24 * time.Hour
)

func (r rotated) saved() *state.Store { return must(state.Home(r.path("state")).List(r.name))[0] }

func (r rotated) rotate(t *testing.T, what string, flags ...string) result {
	t.Helper()
	began := time.Now()
	done := r.kcl(t, append([]string{"rotate", what, "--yes"}, flags...)...)
	t.Logf("rotate %s %s took %s:\n%s", what, flags, time.Since(began).Round(time.Second), done.stderr)
	return done
}

// rotateKilled kills a rotation as soon as it reports each text, and then lets it finish.
func (r rotated) rotateKilled(t *testing.T, command string, moments ...string) {
	t.Helper()
	words := strings.Fields(command)
	for _, moment := range moments {
		ctx, kill := context.WithTimeout(t.Context(), commandTimeout)
		cmd := r.command(ctx, r.path("kcl"), slices.Concat([]string{"rotate"}, words, []string{"--yes", "-o", "json"})...)
		var output, plan strings.Builder
		cmd.Stderr = &plan
		lines := bufio.NewScanner(must(cmd.StdoutPipe()))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		met := false
		for !met && lines.Scan() {
			output.WriteString(lines.Text() + "\n")
			met = !strings.Contains(lines.Text(), `"steps"`) && regexp.MustCompile(moment).MatchString(lines.Text())
		}
		kill()
		if err := cmd.Wait(); err == nil || !met {
			t.Fatalf("rotate %s ended before %q:\n%s%s", command, moment, &plan, &output)
		}
	}
	r.rotate(t, words[0], words[1:]...).is(t, 0, "is done")
	r.rotate(t, words[0], "--dry-run").is(t, 0, "Nothing to change")
}

// leaf is a certificate in a node's file, and the text that stands for it there.
type leaf struct {
	*x509.Certificate
	file, text string
	encode     func(pem string) string
}

func leafIn(file string) (leaf, bool) {
	l := leaf{file: file, encode: func(pem string) string { return pem }}
	l.text = regexp.MustCompile(`(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n`).FindString(file)
	text := []byte(l.text)
	if match := regexp.MustCompile(`client-certificate-data: (\S+)`).FindStringSubmatch(file); match != nil {
		l.text, text = match[1], must(base64.StdEncoding.DecodeString(match[1]))
		l.encode = func(pem string) string { return base64.StdEncoding.EncodeToString([]byte(pem)) }
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return l, false
	}
	l.Certificate = must(x509.ParseCertificate(block.Bytes))
	return l, !l.IsCA
}

// leaves finds every certificate on a node that is no CA's, by path.
func (r rotated) leaves(t *testing.T, node int) map[string]leaf {
	t.Helper()
	found := map[string]leaf{}
	for line := range strings.Lines(r.ssh(t, node, "for f in "+leafFiles+`; do [ ! -f "$f" ] || echo "$f $(base64 -w0 "$f")"; done`).ok(t)) {
		path, content, _ := strings.Cut(strings.TrimSpace(line), " ")
		if l, ok := leafIn(string(must(base64.StdEncoding.DecodeString(content)))); ok {
			found[path] = l
		}
	}
	return found
}

func (r rotated) allLeaves(t *testing.T) (all []map[string]leaf) {
	for node := range r.nodes {
		all = append(all, r.leaves(t, node))
	}
	return all
}

// endingAt signs a certificate again, for the same key, as if that had been done a year before its end.
func endingAt(cert *x509.Certificate, end time.Time, cas map[string]pki.Pair) string {
	ca, old := must(cas[cert.Issuer.CommonName].TLS()), *cert
	old.NotBefore, old.NotAfter, old.SerialNumber = end.Add(-365*aDay), end, nil
	der := must(x509.CreateCertificate(rand.Reader, &old, ca.Leaf, cert.PublicKey, ca.PrivateKey))
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// age gives a node's certificates that end, there and in the state. No clock is touched.
func (r rotated) age(t *testing.T, node int, end time.Time, which func(path string) bool) {
	t.Helper()
	store, script, aged := r.saved(), "", map[string]string{}
	for path, l := range r.leaves(t, node) {
		if !which(path) {
			continue
		}
		if aged[l.text] == "" {
			aged[l.text] = endingAt(l.Certificate, end, store.Cluster().Keys)
		}
		content := strings.Replace(l.file, l.text, l.encode(aged[l.text]), 1)
		script += fmt.Sprintf("echo %s | base64 -d >%s\n", base64.StdEncoding.EncodeToString([]byte(content)), path)
	}
	r.ssh(t, node, script).ok(t)
	if err := store.Persist(); err != nil {
		t.Fatal(err)
	}
	if err := store.UpdateNode(fmt.Sprint("node-", node), func(n *state.Node) {
		for name, pair := range n.Keys {
			if cert := aged[pair.Cert]; cert != "" {
				n.Keys[name] = pki.Pair{Cert: cert, Key: pair.Key}
			}
		}
	}); err != nil {
		t.Fatal(err)
	}
}

func anyLeaf(string) bool { return true }

// kubeadmsLeaf is true of the files that the timer renews.
func kubeadmsLeaf(path string) bool {
	return strings.HasPrefix(path, "/etc/kubernetes/") && !strings.Contains(path, "etcd-client")
}

// haveReplaced demands a new key and the best part of a year of those that changes is true of, and no change of the rest.
func (r rotated) haveReplaced(t *testing.T, before []map[string]leaf, changes func(path string) bool) {
	t.Helper()
	for node, now := range r.allLeaves(t) {
		if len(now) == 0 || len(now) != len(before[node]) {
			t.Errorf("node-%d has %v", node, slices.Sorted(maps.Keys(now)))
		}
		for path, old := range before[node] {
			sameKey := string(now[path].RawSubjectPublicKeyInfo) == string(old.RawSubjectPublicKeyInfo)
			if sameKey == changes(path) || changes(path) && time.Until(now[path].NotAfter) < 360*aDay {
				t.Errorf("%s of node-%d ends at %s; same key: %t", path, node, now[path].NotAfter, sameKey)
			}
		}
	}
}

// serves demands that a binary presents the certificate that is in its file.
func (r rotated) serves(t *testing.T, node int, port int, path string) {
	t.Helper()
	served := fmt.Sprintf(`openssl s_client -connect "$(sed -n '1s/ .*//p' /etc/kcl/hosts):%d" </dev/null 2>/dev/null | openssl x509 -noout -serial`, port)
	r.ssh(t, node, served).mustPrint(t, r.ssh(t, node, "openssl x509 -noout -serial -in "+path).ok(t))
}

func (r rotated) isWell(t *testing.T) {
	t.Helper()
	eventually(t, 2*time.Minute, func() string {
		if doctor := r.kcl(t, "doctor"); doctor.exit != 0 {
			return doctor.String()
		}
		return ""
	})
}

// power stops or starts a node's server.
func (r rotated) power(t *testing.T, node int, on bool) {
	t.Helper()
	id := r.serverID(t, node)
	if !on {
		r.ssh(t, node, "sync").ok(t)
		must(0, servers.Stop(t.Context(), r.compute, id).Err)
		eventually(t, time.Minute, func() string {
			return strings.TrimPrefix(must(servers.Get(t.Context(), r.compute, id).Extract()).Status, "SHUTOFF")
		})
		return
	}
	must(0, servers.Start(t.Context(), r.compute, id).Err)
	eventually(t, 3*time.Minute, func() string { return r.ssh(t, node, "echo up").prints("up") })
}

// sshKeys are those of one moment, with an ssh_config that keeps using them.
type sshKeys struct {
	hosts  []string
	config string
}

func (r rotated) keepSSHKeys(t *testing.T) (keys sshKeys) {
	r.run(t, "", "cp", r.saved().Dir()+"/ssh/id_ed25519", "old_key").ok(t)
	config := r.run(t, "", "cat", "ssh_config").ok(t)
	for node := range r.nodes {
		keys.hosts = append(keys.hosts, r.ssh(t, node, "cat /etc/ssh/ssh_host_ed25519_key.pub").ok(t))
	}
	keys.config = config
	return keys
}

// withOldKey logs in to one node with the old key alone, and to those on the way with the new.
func (r rotated) withOldKey(t *testing.T, keys sshKeys, node int) result {
	own := regexp.MustCompile(`(?s)(Host ` + r.server(node) + `\n.*?IdentityFile )[^\n]*`)
	r.write(t, "old_config", own.ReplaceAllString(keys.config, "${1}"+r.path("old_key"))+"\n")
	return r.run(t, "", "ssh", "-F", "old_config", r.server(node), "true")
}

func (r rotated) haveNewSSHKeys(t *testing.T, old sshKeys) {
	t.Helper()
	for node := range r.nodes {
		// OpenSSH checks the host key against what kcl has saved.
		if key := r.ssh(t, node, "cat /etc/ssh/ssh_host_ed25519_key.pub").ok(t); key == old.hosts[node] {
			t.Errorf("node-%d has its old host key", node)
		}
		if accepted := r.saved().Node(fmt.Sprint("node-", node)).AcceptedHostKeys(); len(accepted) != 1 {
			t.Errorf("for node-%d kcl accepts %q", node, accepted)
		}
		r.withOldKey(t, old, node).is(t, 255, "Permission denied")
	}
}

// cacert is the file that clouds.yaml names.
func (r rotated) cacert(t *testing.T) string {
	return regexp.MustCompile(`cacert: (\S+)`).FindStringSubmatch(r.run(t, "", "cat", "sandbox/kcl-run/clouds.yaml").ok(t))[1]
}

// trusts demands that each node's trust store does, or does not, vouch for what a CA signs.
func (r rotated) trusts(t *testing.T, ca pki.Pair, want bool) {
	t.Helper()
	signed := must(ca.Issue(pki.Request{Name: "probe", Hosts: []string{"probe"}}))
	for node := range r.nodes {
		if verify := r.ssh(t, node, "openssl verify <<END\n"+signed.Cert+"END\n"); (verify.exit == 0) != want {
			t.Errorf("want %t of node-%d: %s", want, node, verify)
		}
	}
}
