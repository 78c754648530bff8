//go:build linux && e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// userData is what cloud-init kept of a node's user-data.
type userData struct {
	// text has the encoded files decoded at its end.
	text  string
	Keys  map[string]string                    `yaml:"ssh_keys"`
	Files []struct{ Encoding, Content string } `yaml:"write_files"`
}

func (c *cluster) userData(t *testing.T, node int) (u userData) {
	t.Helper()
	u.text = c.ssh(t, node, "zcat -f /var/lib/cloud/instance/user-data.txt").ok(t)
	if err := yaml.Unmarshal([]byte(u.text), &u); err != nil {
		t.Fatal(err)
	}
	for _, file := range u.Files {
		if file.Encoding == "b64" {
			u.text += string(must(base64.StdEncoding.DecodeString(file.Content)))
		}
	}
	return u
}

func (c *cluster) userDataKeysAreDead(t *testing.T) {
	cloudsFile := string(must(os.ReadFile(c.path("sandbox/kcl-run/clouds.yaml"))))
	passwords := regexp.MustCompile(`password: "?([^"\s]+)`).FindAllStringSubmatch(cloudsFile, -1)
	if len(passwords) == 0 {
		t.Fatal("clouds.yaml holds no password to look for")
	}
	for node := range c.nodes {
		u := c.userData(t, node)
		if count := len(regexp.MustCompile(`BEGIN [A-Z ]*PRIVATE KEY`).FindAllString(u.text, -1)); count != 1 {
			t.Fatalf("node %d's user-data holds %d private keys", node, count)
		}
		for _, password := range passwords {
			// The password goes by standard input, and so stays out of the journal that is searched.
			if strings.Contains(u.text, password[1]) || c.ssh(t, node, "grep -rqsF -f - /etc /root /var/lib/cloud /var/log <<END\n"+password[1]+"\nEND").exit != 1 {
				t.Errorf("a password of clouds.yaml may be on node %d", node)
			}
		}
		c.oneTimeKeyIsDead(t, node, u.Keys["ed25519_private"], u.Keys["ed25519_public"])
	}
	c.kclRefusesTheOneTimeKey(t)
}

func (c *cluster) oneTimeKeyIsDead(t *testing.T, node int, private, public string) {
	t.Helper()
	public = strings.Fields(public)[1]
	if offered := c.ssh(t, node, "ssh-keyscan 127.0.0.1").ok(t); !strings.Contains(offered, "ssh-ed25519") || strings.Contains(offered, public) {
		t.Errorf("node %d offers these host keys: %s", node, offered)
	}
	c.run(t, "", "grep", "-rlF", public, "state").is(t, 1)

	// The same configuration, with the leaked key as the login for the last hop.
	key := c.write(t, "leaked", private)
	for target := range c.nodes {
		before, block, _ := strings.Cut(string(must(os.ReadFile(c.path("ssh_config")))), "Host "+c.server(target)+"\n")
		done := false
		block = regexp.MustCompile(`IdentityFile .*`).ReplaceAllStringFunc(block, func(line string) string {
			if !done {
				done, line = true, "IdentityFile "+key
			}
			return line
		})
		config := c.write(t, "leaked_config", before+"Host "+c.server(target)+"\n"+block)
		c.run(t, "", "ssh", "-F", config, c.server(target), "true").is(t, 255, "Permission denied (publickey)")
	}
}

// kclRefusesTheOneTimeKey has a node show its first key again, as an impostor would.
func (c *cluster) kclRefusesTheOneTimeKey(t *testing.T) {
	t.Helper()
	const key = "/etc/ssh/ssh_host_ed25519_key"
	// One session stays open, to put the real key back.
	session := c.command(t.Context(), "ssh", "-F", "ssh_config", c.server(2), "sudo sh -es")
	stdin, stdout := must(session.StdinPipe()), must(session.StdoutPipe())
	if err := session.Start(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintf(stdin, "mv %[1]s %[1]s.pub /root\numask 077\ncat >%[1]s <<END\n%sEND\necho swapped\n", key, c.userData(t, 2).Keys["ed25519_private"])
	var word string
	if _, err := fmt.Fscan(stdout, &word); err != nil {
		t.Fatal(err)
	}
	defer func() {
		fmt.Fprintln(stdin, "mv /root/ssh_host_ed25519_key* /etc/ssh")
		stdin.Close()
		if err := session.Wait(); err != nil {
			t.Error(err)
		}
	}()
	c.kcl(t, "ssh", "node-2", "--", "true").is(t, 1, "the host key is not the one")
	c.create(t).is(t, 1, "the host key is not the one")
}

func (c *cluster) workersHoldNoCAKey(t *testing.T) {
	c.ssh(t, 1, `grep -rls "PRIVATE KEY" /etc/kubernetes /etc/flannel /etc/etcd /etc/kcl /run/kcl-join || true`).
		mustPrint(t, "/etc/flannel/pki/client.key")
	// No join token is left.
	c.kubectl(t, "-n", "kube-system", "get", "secrets", "-o", "name").mustPrint(t, "secret/metrics-server-tls")

	var status struct{ API string }
	c.kcl(t, "status", "-o", "json").decode(t, &status)
	host, _, _ := net.SplitHostPort(strings.TrimPrefix(status.API, "https://"))
	for port, open := range map[string]bool{"6443": true, "2379": false, "2380": false, "10250": false} {
		// A closed port drops the packets, so only an open one can be given more time for free.
		seconds := map[bool]string{true: "30", false: "1"}[open]
		if r := c.run(t, "", "timeout", seconds, "bash", "-c", "</dev/tcp/"+host+"/"+port); (r.exit == 0) != open {
			t.Errorf("port %s from outside: %s", port, r)
		}
	}
}
