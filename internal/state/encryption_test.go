package state

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestAReleasedStateGetsTheNewFormatOnlyWithWhatAnOlderKclWouldDrop(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Cluster)
		want int
	}{
		"nothing new": {func(c *Cluster) { c.Verified = "again" }, firstFormat},
		"a roster":    {func(c *Cluster) { c.Roster = c.Nodes() }, rosterFormat},
		"a key":       {(*Cluster).AddEncryptionKey, Format},
		"a setting":   {func(c *Cluster) { c.Spec.Security.Audit = true }, Format},
		"an add-on":   {func(c *Cluster) { c.Spec.Addons.NetworkPolicy = true }, Format},
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS("../../testdata/released/format-1/clusters/released-32deacacb9aa")); err != nil {
			t.Fatal(err)
		}
		store, err := load(dir)
		if err != nil || store.Persist() != nil || store.Update(c.edit) != nil {
			t.Fatalf("%s: the state cannot be updated (%v)", name, err)
		}
		again, err := load(dir)
		if err != nil || again.CheckKeys() != nil {
			t.Fatalf("%s: the state cannot be read again (%v)", name, err)
		}
		if got := again.Cluster(); got.Format != c.want || spec.Digest(got) != spec.Digest(store.Cluster()) {
			t.Errorf("%s: format %d, want %d, or a field was lost", name, got.Format, c.want)
		}
	}
}

func TestTheFormatNeverGoesBack(t *testing.T) {
	store := Home(t.TempDir()).Draft(Cluster{ID: "1", Spec: spec.Defaults(), Defaults: spec.Defaults()})
	first := store.Cluster().Format
	if err := store.Update(func(c *Cluster) { c.Spec, c.Defaults = &spec.Cluster{}, &spec.Cluster{} }); err != nil || first != Format || store.Cluster().Format != Format {
		t.Errorf("format %d, then %d (%v)", first, store.Cluster().Format, err)
	}
}

func TestADamagedEncryptionKeyIsNamedAndNotShown(t *testing.T) {
	for text, want := range map[string]string{
		`{"keys": [{"name": "a", "secret": "c2hvcnQ="}]}`: "encryption.keys[0]",
		`{"active": "gone"}`:                              "active key gone",
	} {
		var e Encryption
		if err := json.Unmarshal([]byte(text), &e); err != nil {
			t.Fatal(err)
		}
		if err := e.check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "c2hvcnQ") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
