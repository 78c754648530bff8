package cli

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// newHomeWithSSHKey gives the user a new home directory with a default SSH key, and returns the public key.
func (w *world) newHomeWithSSHKey() string {
	key, home := sure(pki.NewSSHKey()), w.TempDir()
	w.check(os.Mkdir(filepath.Join(home, ".ssh"), 0o700))
	w.check(os.WriteFile(filepath.Join(home, ".ssh", "id_ed25519"), []byte(key.Private), 0o600))
	w.check(os.WriteFile(filepath.Join(home, ".ssh", "id_ed25519.pub"), []byte(key.Public+"\n"), 0o600))
	w.env["HOME"] = home
	return key.Public
}

// markCreated lets apply work on a cluster that has no nodes. It forgets the cluster's address, so that nothing can be dialled.
func (w *world) markCreated() {
	w.editRecord(func(c *state.Cluster) { c.Milestones[state.CreateFinished], c.FloatingIP = true, netip.Addr{} })
}

// allUserData joins the user-data of the three servers of a default cluster.
func (w *world) allUserData() (all result) {
	sent := w.sentUserData()
	if len(sent) != 3 {
		w.Fatalf("%d servers were created", len(sent))
	}
	for _, userData := range sent {
		all.stdout += userData
	}
	return all
}

func TestANewClusterGetsTheUsersDefaultSSHKeyAndKeepsIt(t *testing.T) {
	w := newWorld(t, api.Options{})
	key := w.newHomeWithSSHKey()
	w.create(minimal, "--dry-run").is(t, 0, clusterfile.DescribeSSHKey(key)+", from ~/.ssh/id_ed25519.pub").lacks(t, "kcl export")
	w.create(minimal+"access: {sshKeys: []}", "--dry-run").is(t, 0, "kcl export").lacks(t, clusterfile.DescribeSSHKey(key))
	w.create(minimal).is(t, 0)
	if count := strings.Count(w.allUserData().stdout, key); count != 3 {
		t.Errorf("%d servers got the key", count)
	}

	// A colleague with another key runs the same file, and then the one that config prints.
	w.newHomeWithSSHKey()
	for _, file := range []string{minimal, w.kcl("config").is(t, 0).stdout} {
		w.create(file).is(t, 0, clusterfile.DescribeSSHKey(key))
		if got := w.creator().store().Cluster().Spec.Access.SSHKeys; !slices.Equal(got, []string{key}) {
			t.Errorf("the cluster has the keys %q", got)
		}
	}
}

func TestAnExistingClusterGetsNoDefaultSSHKey(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "trust").is(t, 0)
	key := w.newHomeWithSSHKey()
	w.create(minimal).is(t, 0, "has none of your SSH keys")
	w.allUserData().lacks(t, key)
}

func TestCreateEndsWithAdviceToExportIfThereIsNoSSHKey(t *testing.T) {
	w := newWorld(t, api.Options{})
	closingMessage := func() result {
		var out lockedBuffer
		a := newApp(Process{Stdout: &out, Stderr: &out, Getenv: func(name string) string { return w.env[name] }})
		file := sure(clusterfile.Parse("c.yaml", strings.NewReader(minimal)))
		op, _, err := create.PlanFile(t.Context(), sure(a.env(t.Context())), file, preflight.Options{Until: "servers", DryRun: true})
		defer sure(op, err).Close()
		printCreated(a, op, "")
		return result{stdout: out.String()}.is(t, 0, "Cluster demo is ready.")
	}
	closingMessage().is(t, 0, "export demo.age -c demo")
	w.newHomeWithSSHKey()
	closingMessage().lacks(t, "export")
}

func TestCredentialsInSettingsCommandsAndManifestsAreNeverShown(t *testing.T) {
	w := newWorld(t, api.Options{})
	const file = minimal + `containerd: {plugins: {io.containerd.cri.v1.images: {registry: {configs: {a.test: {auth: {username: me, password: hush-registry}}}}}}}
api: {extraArgs: {own-token: hush-argument}}
postBootstrap: [join --token hush-command, echo visible]
addons: {manifests: ["{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: hush-manifest}}"]}
`
	path := dirWith(t, "c.yaml", file)
	w.kcl("validate", "-f", path, "-o", "json").is(t, 0, "a.test").lacks(t, "hush")
	w.kcl("render", "-f", path).is(t, 0).lacks(t, "hush")
	w.create(file, "--debug").is(t, 0).lacks(t, "hush")
	w.allUserData().lacks(t, "hush")

	saved := spec.Digest(w.creator().store().Cluster().Spec)
	for _, format := range []string{"text", "json"} {
		printed := w.kcl("config", "-o", format).is(t, 0, "echo visible", "a.test", "--show-secrets").lacks(t, "hush").stdout
		w.kcl("validate", "-f", dirWith(t, "printed.yaml", printed)).is(t, 0)
		w.create(printed).is(t, 0)
		if spec.Digest(w.creator().store().Cluster().Spec) != saved {
			t.Errorf("the cluster was changed by\n%s", printed)
		}
		w.create(strings.Replace(printed, "demo", "other", 1)).is(t, 2, "`kcl config` left out")
	}
	w.kcl("config", "--show-secrets").is(t, 0, "hush-registry", "hush-argument", "hush-command", "hush-manifest")
}

func TestApplyRefusesBadInputAtItsLine(t *testing.T) {
	w := newWorld(t, api.Options{})
	path := dirWith(t, "c.yaml", minimal+"addons: {manifests: [m.yaml]}", "m.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}")
	w.kcl("create", "-f", path, "--yes", "--until", "servers").is(t, 0)
	w.markCreated()
	w.check(os.Remove(filepath.Join(filepath.Dir(path), "m.yaml")))
	w.kcl("apply", "-f", path, "--dry-run", "--exit-code").is(t, 2, "c.yaml:4:22", "m.yaml cannot be read")
	for text, want := range map[string]string{
		"access:\n  allowedCIDRs:\n  # - 192.0.2.0/24\n": "c.yaml:5:3: access.allowedCIDRs: this key has no value",
		"workers:\n- count:\n":                           "c.yaml:5:3: workers[0].count: this key has no value",
		"kubelet: {maxPods: thirty}":                     "c.yaml:4:20: kubelet.maxPods",
		"kubelet: {maxpods: 30}":                         `c.yaml:4:11: kubelet.maxpods: unknown key. Did you mean "maxPods"?`,
	} {
		w.kcl("apply", "-f", dirWith(t, "c.yaml", minimal+text), "--yes").is(t, 2, want)
	}
}

func TestManifestsOfAliasesAreRefusedTogether(t *testing.T) {
	t.Parallel()
	manifest := func(name string) string {
		return "apiVersion: v1\nkind: A\nmetadata: {name: " + name + "}\nspec: [&s " + strings.Repeat("x", 10_000) + strings.Repeat(", *s", 290) + "]"
	}
	path := dirWith(t, "c.yaml", minimal+"addons: {manifests: [a, b, c, c]}", "a", manifest("a"), "b", manifest("b"), "c", manifest("c"))
	withoutCloud(t, "validate", "-f", path).is(t, 2, "addons.manifests[2]: c cannot be applied", "aliases expand to more than").lacks(t, "manifests[3]")
}
