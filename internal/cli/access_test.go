package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"example.com/kcl/internal/sandbox/api"
)

func TestKubeconfigMergesWithTheCloudDownAndKeepsTheRest(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	w.server.Close()
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	w.check(os.WriteFile(target, []byte("apiVersion: v1\nkind: Config\nusers: [{name: mine, user: {client-key: keys/mine.pem}}]\n"), 0o600))
	w.check(os.Symlink(target, link))
	w.env["KUBECONFIG"] = link

	w.kcl("kubeconfig", "--merge").is(t, 0, "kcl-demo")
	merged, err := clientcmd.LoadFromFile(target)
	w.check(err)
	if merged.AuthInfos["mine"].ClientKey != "keys/mine.pem" || !strings.HasPrefix(merged.Clusters[merged.CurrentContext].Server, "https://203.0.113.") {
		t.Errorf("merged: %+v", merged)
	}

	w.check(os.WriteFile(target, []byte("{broken"), 0o600))
	w.kcl("kubeconfig", "--merge").is(t, 1, "That file is unchanged")
	if text, _ := os.ReadFile(target); string(text) != "{broken" {
		t.Errorf("the file is now %q", text)
	}
	w.kcl("status").is(t, 0, "unknown", "could not log in")
}

func TestChoosingAmongClusters(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.kcl("status").is(t, 2, "there is no cluster on this machine")
	w.create(minimal).is(t, 0)
	w.create(strings.Replace(minimal, "demo", "second", 1)).is(t, 0)

	w.kcl("list").is(t, 0, "demo ", "second ", "unfinished")
	w.kcl("status").is(t, 2, "several clusters")
	w.kcl("status", "-c", "secnd").is(t, 2, `Did you mean "second"?`)
	w.kcl("status", "-c", "second", "--os-cloud", api.OtherCloud).is(t, 3)
	w.kcl("logs", "second-node-1", "--console").is(t, 0)
	w.env["KCL_CLUSTER"] = "second"
	w.kcl("status").is(t, 0, "second (ID")
	w.kcl("logs", "demo-node-1", "--console").is(t, 2, "KCL_CLUSTER", "select different clusters")
	w.kcl("logs", "demo-node-1", "--console", "-c", "demo").is(t, 0)
	w.kcl("logs", "node-7").is(t, 2, "node-0 to node-2")
}

func TestStatusRefusesAnEntryThatLeadsElsewhereNow(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "trust").is(t, 0)
	w.editClouds(strings.NewReplacer(" sandbox:", " old:", " sandbox-other:", " sandbox:").Replace)
	w.kcl("status").is(t, 3, "that entry now leads to")
}
