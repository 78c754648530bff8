//go:build linux && e2e && long

package e2e

import (
	"encoding/base64"
	"os"
	"regexp"
	"strings"
	"testing"

	"example.com/kcl/internal/pki"
)

const usersContent = "what-only-the-user-should-read"

// secretsToPlant returns text with kcl's own secrets and foreign ones, and the
// parts of it that must never be seen again.
func (p patient) secretsToPlant() (text string, secrets []string) {
	record := p.state().Cluster()
	own := []string{record.Credential.Secret}
	for _, match := range regexp.MustCompile(`password: "?([^"\s]+)`).FindAllStringSubmatch(string(must(os.ReadFile(p.getenv("OS_CLIENT_CONFIG_FILE")))), -1) {
		own = append(own, match[1])
	}
	for _, secret := range own {
		secrets = append(secrets, secret, base64.RawStdEncoding.EncodeToString([]byte(secret)))
	}
	secrets = append(secrets, "abc123.0123456789abcdef", "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJwbGFudGVkIn0.c2lnbmVk", "gAAAAABplanted-keystone_token0123456789")
	text = strings.Join(secrets, "\n") + "\npassword=hunter2planted\nhttps://me:urlplanted@example.org/\n"
	secrets = append(secrets, "hunter2planted", "urlplanted", usersContent)
	for _, key := range []string{record.SSHKey.Private, record.Keys["kubernetes-ca"].Key, must(pki.NewCA("foreign")).Key} {
		text += key
		lines := strings.Split(key, "\n")
		secrets = append(secrets, lines[1:len(lines)-2]...)
	}
	return text, secrets
}

func (p patient) secretsAreNotShared(t *testing.T) {
	text, secrets := p.secretsToPlant()
	p.ssh(t, 1, "cat >/run/planted <<'END'\nplanting begins\n"+text+"planting ends\nEND\nsystemd-cat -t planted </run/planted; cat /run/planted >/dev/console").ok(t)
	// The control: kcl logs shows them as they are.
	p.kcl(t, "logs", "node-1").is(t, 0, secrets[0])
	p.kcl(t, "logs", "node-1", "--console").is(t, 0, secrets[0])

	// A unit that fails with secrets as its last words puts them in the evidence.
	p.breakKubelet(t, "last words: "+secrets[0]+" "+secrets[2]+" password=hunter2planted")
	diagnosis := p.kcl(t, "doctor", "--debug")
	diagnosis.is(t, 1, "last words: [redacted]", "level=DEBUG")
	p.create(t).is(t, 1, "last words")
	bundling := p.kcl(t, "bundle", "--debug", "-f", "bundle.tar.gz")
	bundling.is(t, 0, "Wrote bundle.tar.gz", "level=DEBUG")

	file := func(name string) result {
		return p.run(t, "", "tar", "-xzOf", "bundle.tar.gz", "--wildcards", "*"+name)
	}
	file("node-1/journal.log").is(t, 0, "planting begins", "planting ends")
	file("node-1/console.log").is(t, 0, "planting begins", "planting ends")
	file("node-0/journal.log").is(t, 0, "etcd")
	file(".jsonl").is(t, 0, "run.finished", "last words")
	file("doctor.json").is(t, 0, "last words")
	file("cluster.json").is(t, 0, "/etc/users-own")
	file("resources.json").is(t, 0, p.serverID(t, 1))
	file("missing.txt").mustPrint(t, "")
	for place, content := range map[string]string{
		"the bundle":   file("").ok(t),
		"the output":   diagnosis.String() + bundling.String(),
		"the run logs": p.run(t, "", "sh", "-c", "cat state/clusters/*/runs/*").ok(t),
	} {
		for _, secret := range secrets {
			if strings.Contains(content, secret) {
				t.Errorf("%q is in %s", secret, place)
			}
		}
	}
}
