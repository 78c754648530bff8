package clusterfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/redact"
)

// Every credential here holds "hunter", and every value that must stay visible holds "plain".
const fileWithCredentials = minimal + `containerd:
  stream_processors: {a: {args: [--password, hunter1, plain1], env: [TOKEN=hunter2]}}
  plugins:
    io.containerd.cri.v1.images:
      registry:
        configs: {a.test: {auth: {username: plain2, password: hunter3, auth: hunter4, identitytoken: hunter5}}}
        headers: {X-Own: [hunter6], User-Agent: [plain3]}
kubelet: {staticPodURL: "https://me:hunter7@a.test", staticPodURLHeader: {Authorization: [Bearer hunter8]}}
kubeProxy: {clientConnection: {kubeconfig: "https://a.test/?sig=hunter9"}}
kubeadm: {apiServer: {extraEnvs: [{name: VAULT_TOKEN, value: hunter10}, {name: TZ, value: plain4}]}}
api: {extraArgs: {oidc-client-secret: hunter11, token-auth-file: /etc/plain5, oidc-issuer-url: "https://plain6.test"}}
files: [{path: /etc/a, content: "password = hunter12"}, {path: /etc/b, content: plain7}]
preBootstrap: [echo plain8, docker login -u me -p hunter13 a.test]
workers: [{name: a, postBootstrap: [{run: "curl -u me:hunter14 https://a.test", timeout: 1m}]}]
addons:
  manifests:
    - "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: hunter15}}"
    - "{apiVersion: v1, kind: Namespace, metadata: {name: plain9}}"
`

func printedWithPlaceholders(t *testing.T, saved *Resolved, key string) string {
	t.Helper()
	kept, hides := HideCredentials(saved.Cluster, redact.New(), key)
	printed, err := Shortest(saved.Defaults, kept).YAML()
	if err != nil || !hides {
		t.Fatalf("hides is %t, and the error is %v", hides, err)
	}
	return string(printed)
}

func TestAPrintedFileHasNoCredentialAndGetsThemAllBack(t *testing.T) {
	saved := resolve(t, fileWithCredentials)
	printed := printedWithPlaceholders(t, saved, "key")
	if strings.Contains(printed, "hunter") || strings.Count(printed, "plain") != 9 {
		t.Fatalf("it printed\n%s", printed)
	}
	again := resolve(t, printed)
	if err := again.RestoreSecrets(saved.Cluster, "key"); err != nil {
		t.Fatal(err)
	}
	if changes := Changes(resolve(t, fileWithCredentials).Cluster, again.Cluster); len(changes)+len(Changes(saved.Cluster, again.Cluster)) > 0 {
		t.Errorf("%q changed", changes)
	}
	if fresh := resolve(t, printed); restoreCredentials(fresh, fresh.Cluster, "key") == nil {
		t.Error("a new cluster took the placeholders for its credentials")
	}
	if printedWithPlaceholders(t, saved, "other key") == printed {
		t.Error("the placeholders can be computed without the cluster's key")
	}
}

func TestAPlaceholderFollowsItsCommandButNotToAnotherRegistry(t *testing.T) {
	saved := resolve(t, fileWithCredentials)
	printed := printedWithPlaceholders(t, saved, "key")
	edited := resolve(t, strings.Replace(printed, "  - echo plain8\n", "  - date\n  - echo plain8\n", 1))
	if err := edited.RestoreSecrets(saved.Cluster, "key"); err != nil || edited.PreBootstrap[2] != saved.PreBootstrap[1] {
		t.Errorf("the commands are %v: %v", edited.PreBootstrap, err)
	}
	moved := resolve(t, strings.Replace(printed, "a.test:", "b.test:", 1))
	if err := moved.RestoreSecrets(saved.Cluster, "key"); err == nil || !strings.Contains(err.Error(), "b.test.auth.password") {
		t.Errorf("a password for another registry gives %v", err)
	}
}

func TestADiffShowsSettingsButNotTheirCredentials(t *testing.T) {
	with := resolve(t, fileWithCredentials).Cluster
	changed := resolve(t, strings.ReplaceAll(fileWithCredentials, "hunter", "hunter0")).Cluster
	var shown string
	for _, d := range slices.Concat(Diff(resolve(t, minimal).Cluster, with), Diff(with, changed), Diff(with, resolve(t, minimal).Cluster)) {
		shown += fmt.Sprintln(d.Field, d.Old, d.New)
	}
	for _, want := range []string{"plain1", "plain2", "plain3", "plain4", "plain5", "plain6", "auth.password (not shown) (changed, not shown)"} {
		if !strings.Contains(shown, want) || strings.Contains(shown, "hunter") {
			t.Fatalf("want %q and no credential in\n%s", want, shown)
		}
	}
	for _, want := range []string{"hunter3", "hunter7", "hunter8", "hunter11"} {
		if !slices.Contains(with.Credentials(), want) {
			t.Errorf("%s is not among %q", want, with.Credentials())
		}
	}
}
