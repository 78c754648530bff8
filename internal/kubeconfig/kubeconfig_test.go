package kubeconfig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/kcl/internal/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type cluster struct {
	Owner
	ca     pki.Pair
	server string
}

func newCluster(id string) cluster {
	ca := must(pki.NewCA("kubernetes"))
	return cluster{Owner: Owner{ID: id, Name: "kcl-demo", CA: ca.Cert}, ca: ca, server: "https://" + id + ".example"}
}

func (c cluster) config(name string) *clientapi.Config {
	client, config := must(c.ca.Issue(pki.Request{Name: name, Client: true})), clientapi.NewConfig()
	config.Clusters[name] = &clientapi.Cluster{Server: c.server, CertificateAuthorityData: []byte(c.CA)}
	config.AuthInfos[name] = &clientapi.AuthInfo{ClientCertificateData: []byte(client.Cert), ClientKeyData: []byte(client.Key)}
	config.Contexts[name] = &clientapi.Context{Cluster: name, AuthInfo: name}
	config.CurrentContext = name
	return config
}

func (c cluster) merge(t *testing.T, paths ...string) string {
	t.Helper()
	merged, err := Merge(t.Context(), paths, c.Owner, c.Name, c.config)
	if err != nil {
		t.Fatal(err)
	}
	return merged.Context
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config")
	must(0, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func textOf(path string) string { return string(must(os.ReadFile(path))) }

func load(path string) *clientapi.Config { return must(clientcmd.LoadFromFile(path)) }

const handMade = `# My clusters.
apiVersion: v1
kind: Config
clusters:
- name: kcl-demo # This is production.
  cluster:
    server: https://prod.example
users:
- name: kcl-demo
  user:
    token: precious
contexts:
- name: prod
  context:
    cluster: kcl-demo
    user: kcl-demo
current-context: prod
`

func TestMergeAndRemoveLeaveAnotherClustersEntriesAsTheyAre(t *testing.T) {
	c, path := newCluster("1234e567"), write(t, handMade)
	for range 2 {
		if name := c.merge(t, path); name != "kcl-demo-1234e567" || load(path).Clusters[name].Server != c.server || len(load(path).Contexts) != 2 {
			t.Fatalf("the context is %s in:\n%s", name, textOf(path))
		}
	}
	Remove(t.Context(), []string{path}, c.Owner)
	if got, want := textOf(path), strings.Replace(handMade, "current-context: prod", `current-context: ""`, 1); got != want {
		t.Errorf("the file is now:\n%s", got)
	}
}

func TestMergeRenewsUntaggedEntriesAndKeepsTheirSettings(t *testing.T) {
	c := newCluster("a")
	old := c.config(c.Name)
	old.Clusters[c.Name].ProxyURL, old.Contexts[c.Name].Namespace, old.AuthInfos[c.Name].Impersonate = "socks5://localhost:1080", "shop", "ada"
	path := write(t, "# Keep me.\n"+string(must(clientcmd.Write(*old))))
	c.server = "https://moved.example"
	c.merge(t, path)
	got := load(path)
	if cluster, user := got.Clusters[c.Name], got.AuthInfos[c.Name]; len(got.Contexts) != 1 || got.Contexts[c.Name].Namespace != "shop" ||
		cluster.ProxyURL == "" || cluster.Server != c.server || user.Impersonate != "ada" ||
		slices.Equal(user.ClientKeyData, old.AuthInfos[c.Name].ClientKeyData) || !strings.HasPrefix(textOf(path), "# Keep me.\n") {
		t.Errorf("the file is now:\n%s", textOf(path))
	}
}

func TestRemoveKeepsTheUsersContextsAndANamesakeDoesNotInheritThem(t *testing.T) {
	c, path := newCluster("a"), write(t, "")
	c.merge(t, path)
	// kubectl rewrites the file: it renames kcl's context, and adds one of the user's.
	config := load(path)
	config.Contexts = map[string]*clientapi.Context{"renamed": config.Contexts[c.Name], "mine": {Cluster: c.Name, AuthInfo: c.Name}}
	config.CurrentContext = "mine"
	must(0, clientcmd.WriteToFile(*config, path))
	removals := Remove(t.Context(), []string{path}, Owner{ID: c.ID, Name: c.Name})
	if left := load(path); len(left.Contexts) != 1 || len(left.AuthInfos)+len(left.Clusters) != 0 || left.CurrentContext != "mine" || !slices.Equal(removals[0].Dangling, []string{"mine"}) {
		t.Fatalf("%+v, and the file is now:\n%s", removals, textOf(path))
	}
	if name := newCluster("b").merge(t, path); name != "kcl-demo-b" {
		t.Errorf("the context mine now leads to %s", name)
	}
}

func TestConcurrentMergesLoseNothing(t *testing.T) {
	c, path := newCluster("a"), filepath.Join(t.TempDir(), ".kube", "config")
	var merges sync.WaitGroup
	for i := range 6 {
		merges.Go(func() {
			if _, err := Merge(t.Context(), []string{path}, c.Owner, fmt.Sprintf("u%d@kcl-demo", i), c.config); err != nil {
				t.Error(err)
			}
		})
	}
	merges.Wait()
	if got := load(path); len(got.Contexts) != 6 || len(must(os.ReadDir(filepath.Dir(path)))) != 1 {
		t.Errorf("the contexts are %v, or a lock is left", got.Contexts)
	}
}

func TestMergeFollowsKubectlInAListOfFiles(t *testing.T) {
	c, dir := newCluster("a"), t.TempDir()
	missing, last := filepath.Join(dir, "missing"), filepath.Join(dir, "last")
	c.merge(t, missing, last)
	first := write(t, "# Only a comment.\n")
	c.server = "https://moved.example"
	c.merge(t, missing, first, last)
	if _, err := os.Stat(missing); err == nil || len(load(first).Clusters) != 0 || load(first).CurrentContext != c.Name ||
		load(last).Clusters[c.Name].Server != c.server || !strings.Contains(textOf(first), "# Only a comment.") {
		t.Errorf("the files are:\n%s\n%s", textOf(first), textOf(last))
	}
	if name := newCluster("b").merge(t, first, last); name != "kcl-demo-b" {
		t.Errorf("%s hides the entries of a later file", name)
	}
	c.merge(t, first, last)
	if Remove(t.Context(), []string{first, last}, c.Owner); load(first).CurrentContext != "" || len(load(first).Contexts) != 1 || len(load(last).Contexts) != 0 {
		t.Errorf("the files are:\n%s\n%s", textOf(first), textOf(last))
	}
}

func TestAReadOnlyFileIsNotChanged(t *testing.T) {
	c, path := newCluster("a"), write(t, "")
	c.merge(t, path)
	before := textOf(path)
	must(0, os.Chmod(path, 0o400))
	_, err := Merge(t.Context(), []string{path}, c.Owner, c.Name, c.config)
	if removals := Remove(t.Context(), []string{path}, c.Owner); err == nil || removals[0].Err == nil || textOf(path) != before {
		t.Errorf("merge gave %v, and remove %v", err, removals)
	}
}

func TestAnEntryThatSharesAnAnchorIsNotChangedForOthers(t *testing.T) {
	c := newCluster("a")
	text := "clusters:\n- name: kcl-demo\n  cluster: &shared {server: 'https://old.example', extensions: [{name: kcl, extension: {clusterID: a}}]}\n- name: other\n  cluster: *shared\n"
	path := write(t, text)
	if _, err := Merge(t.Context(), []string{path}, c.Owner, c.Name, c.config); err == nil || textOf(path) != text {
		t.Errorf("merge gave %v, and the file is now:\n%s", err, textOf(path))
	}
}

func TestAJSONFileStaysJSON(t *testing.T) {
	path := write(t, `{"apiVersion": "v1", "kind": "Config", "clusters": null, "users": []}`)
	if name := newCluster("a").merge(t, path); !json.Valid([]byte(textOf(path))) || load(path).Contexts[name] == nil {
		t.Errorf("the file is now:\n%s", textOf(path))
	}
}
