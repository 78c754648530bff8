package cli

import (
	"crypto/rand"
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/testkit/distrotest"
)

// dirWith writes files, given as name and content, and returns the first one's path.
func dirWith(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, files[0])
}

func withoutCloud(t *testing.T, args ...string) result {
	return run(map[string]string{"KCL_HOME": t.TempDir()}, args...)
}

func (r result) lacks(t *testing.T, texts ...string) result {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(r.stdout+r.stderr, text) {
			t.Fatalf("want no %q in %s", text, r)
		}
	}
	return r
}

func TestLintPlacesEveryFindingAtItsField(t *testing.T) {
	w := newWorld(t, api.Options{})
	var noise strings.Builder
	for noise.Len() < 100_000 {
		noise.WriteString(rand.Text())
	}
	path := dirWith(t, "c.yaml", minimal+`files:
  - {path: /etc/key, content: "-----BEGIN PRIVATE KEY-----"}
  - {path: /etc/local, from: absent}
  - {path: /etc/big, content: `+noise.String()+`}
units:
  - {name: kubelet.service, content: "[Service]"}
  - {name: a.service, enabled: true, content: "[Service]\nEnvironmentFile=/etc/a.env"}
  - name: containerd.service
    enabled: false
    dropIns: [{name: a.conf, content: "[Unit]\nAfter=kubelet.service"}]
workers:
  - os: flatcar
    files: [{path: /usr/local/bin/tool}]
`)
	for _, command := range [][]string{{"validate"}, {"create", "--yes"}} {
		w.kcl(append(command, "-f", path)...).is(t, 2,
			"c.yaml:5:31: files[0].content: /etc/key holds a private key",
			"c.yaml:6:30: files[1].from:",
			"c.yaml:7:31: files[2].content: user-data is too large",
			"c.yaml:9:12: units[0].name: /etc/systemd/system/kubelet.service would be written twice",
			"c.yaml:10:47: units[1].content: a.service is enabled but has no [Install]",
			"c.yaml:10:47: units[1].content: a.service reads /etc/a.env",
			"c.yaml:12:14: units[2].enabled:",
			"c.yaml:13:39: units[2].dropIns[0].content: there is an ordering cycle",
			"c.yaml:16:20: workers[0].files[0].path: /usr/local/bin is read-only on flatcar")
	}
	w.isUntouched()
}

func TestValidateLintsWhatItCanWithAnUnknownOS(t *testing.T) {
	t.Parallel()
	const file = "name: demo\nimage: opaque\nflavor: any\nfiles: [{path: /usr/bin/tool}]\n"
	withoutCloud(t, "validate", "-f", dirWith(t, "c.yaml", file)).is(t, 0)
	withoutCloud(t, "validate", "-f", dirWith(t, "c.yaml", file+"units: [{name: a.service, enabled: true, content: '[Service]'}]")).is(t, 2, "no [Install]")
	withoutCloud(t, "render", "-f", dirWith(t, "c.yaml", file)).is(t, 2, distro.Names()...)
}

func TestAUnitInAPlainFileIsOnlyWarnedOf(t *testing.T) {
	t.Parallel()
	path := dirWith(t, "c.yaml", minimal+`files: [{path: /etc/systemd/system/a.service, content: "[Unit]\nAfter=kubelet.service\nBefore=containerd.service\n[Service]\nEnvironmentFile=/etc/a\nstray"}]`)
	withoutCloud(t, "validate", "-f", path).is(t, 0, "ordering cycle", "reads /etc/a", "line 6", "is valid")
}

func TestUsersSecretsStayOutOfAllThatKclShowsOrSendsToTheCloud(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.env[spec.ProxyPasswordVariable] = "hush-proxy"
	password := regexp.MustCompile(`password"?: "?([^\s",]+)`).FindStringSubmatch(w.clouds())[1]
	path := dirWith(t, "c.yaml", minimal+`files:
  - {path: /etc/login, content: "password=`+password+`"}
workers:
  - files:
      - {path: /run/inline, content: hush-inline, secret: true}
      - {path: /etc/local, from: local, secret: true}
    units: [{name: a.service, content: "[Service]\nEnvironment=A=hush-proxy"}]
    postBootstrap: [login hush-command]
`, "local", "hush-local")
	w.kcl("validate", "-f", path, "-o", "json").is(t, 0, "files[0].content: this holds a secret", "units[0].content: this holds a secret").lacks(t, "hush-inline", "hush-local")
	w.kcl("render", "-f", path, "--node", "node-1").is(t, 0).lacks(t, "hush", "/etc/login", "path: \"/etc/local", "a.service")
	w.kcl("create", "-f", path, "--yes", "--until", "servers", "--debug").is(t, 0).lacks(t, "hush")

	servers := 0
	for _, write := range w.takeWrites() {
		if m := regexp.MustCompile(`"user_data":"([^"]+)"`).FindStringSubmatch(write); m != nil {
			servers++
			result{stdout: unpacked(t, m[1])}.is(t, 0, "#cloud-config").lacks(t, "hush", "/etc/login", "a.service")
		}
	}
	if servers != 3 {
		t.Errorf("saw the user-data of %d servers", servers)
	}
}

func TestAValueOfASecretFileIsKeptOutOfUserDataAndJSON(t *testing.T) {
	t.Parallel()
	path := dirWith(t, "c.yaml", minimal+`files: [{path: /etc/a.env, from: a.env, secret: true}, {path: /etc/b, content: "word: hush-value"}]
units: [{name: a.service, dropIns: [{name: a.conf, content: "# hush-value"}]}]
preBootstrap: [login hush-command]`, "a.env", "A=b\nTOKEN=hush-value\n")
	withoutCloud(t, "render", "-f", path).is(t, 0, "files[1].content: this holds a secret").lacks(t, "hush")
	withoutCloud(t, "validate", "-f", path, "-o", "json").is(t, 0, "a.conf").lacks(t, "hush")
}

func TestRenderTakesTheArchitectureFromTheImagesName(t *testing.T) {
	t.Parallel()
	path := dirWith(t, "c.yaml", minimal+"workers: [{image: ubuntu-24.04-arm64}]")
	withoutCloud(t, "render", "-f", path, "--node", "node-1").is(t, 0, "linux/arm64/kubelet")
	withoutCloud(t, "render", "-f", path, "--node", "node-1", "--arch", "amd64").is(t, 0, "linux/amd64/kubelet")
	withoutCloud(t, "render", "-f", path).is(t, 0, "linux/amd64/kubelet")
}

func TestAMissingLocalFileIsAnErrorInEveryCommandThatTakesTheClusterFile(t *testing.T) {
	w := newWorld(t, api.Options{})
	path := dirWith(t, "c.yaml", minimal+"files: [{path: /etc/a, from: local}]", "local", "a")
	local := filepath.Join(filepath.Dir(path), "local")
	w.kcl("create", "-f", path, "--yes", "--until", "servers").is(t, 0)
	w.check(os.Truncate(local, clusterfile.MaxLocalFile+1))
	w.kcl("validate", "-f", path).is(t, 2, "limit of 64 MiB")
	w.check(os.Remove(local))
	w.kcl("create", "-f", path, "--yes", "--until", "servers").is(t, 2, "files[0].from", local)
	w.kcl("create", "-f", path, "--dry-run").is(t, 2, "files[0].from", local)
	w.kcl("render", "-f", path).is(t, 2, "files[0].from", local)
	w.markCreated()
	w.kcl("apply", "-f", path, "--dry-run", "--exit-code").is(t, 2, "files[0].from", local)
}

func TestUsersBootstrapCanBeFixedOnceServersExistButNotTheEngine(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"files: [{path: /etc/a, content: wrong}]\nworkers: [{preBootstrap: [wrong]}]").is(t, 0)
	before := w.cloud.Resources()
	w.create(minimal+"files: [{path: /etc/a, content: right}]\nworkers: [{preBootstrap: [right], labels: {a: b}}]").is(t, 0)
	w.hasOnly(before)
	w.create(minimal+"engine: swarm").is(t, 3, "engine: the cluster was created with another value")
	w.create(minimal+"serverType: baremetal").is(t, 3, "serverType: the cluster was created with another value")
}

// unpacked decodes user-data as Nova is sent it.
func unpacked(t *testing.T, encoded string) string {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		t.Fatal(err)
	}
	return distrotest.Unpack(t, data)
}
