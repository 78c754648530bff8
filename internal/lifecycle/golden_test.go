package lifecycle

import (
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const goldenDir = "../../testdata/golden"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func goldenMachines(t *testing.T, name string) []machine {
	t.Helper()
	file := must(os.Open(filepath.Join(goldenDir, name+".yaml")))
	defer file.Close()
	resolved := must(clusterfile.Resolve(spec.Defaults(), nil, must(clusterfile.Parse(name, file))))
	return settle(t, must(placeholders(resolved, guessChoices(resolved, "amd64"))))
}

// settle gives placeholders what a create would have by the time it boots them.
func settle(t *testing.T, all []machine) []machine {
	t.Helper()
	if err := all[0].store.Update(func(c *state.Cluster) { c.ID, c.ProxyPassword = "0123456789abcdef", `p@ss "$word"` }); err != nil {
		t.Fatal(err)
	}
	must(0, all[0].store.Update(func(c *state.Cluster) {
		if c.Encryption.Active != "" {
			c.Encryption = state.Encryption{Active: "NAME", Keys: []state.EncryptionKey{{Name: "NAME", Secret: "<ENCRYPTION KEY>"}}}
		}
	}))
	return must(all, addSigningKey(all[0].store))
}

// golden compares text with a file, apart from its keys, which are random.
func golden(t *testing.T, name, text string) {
	t.Helper()
	text = regexp.MustCompile(`(?s)-----BEGIN ([A-Z ]+)-----.*?-----END [A-Z ]+-----`).ReplaceAllString(text, "<$1>")
	compareGolden(t, name, regexp.MustCompile(`ssh-ed25519 \S+`).ReplaceAllString(text, "<SSH PUBLIC KEY>"))
}

func compareGolden(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join(goldenDir, name)
	if *update {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, _ := os.ReadFile(path)
	if diff := cmp.Diff(string(want), text); diff != "" {
		t.Errorf("%s differs; if that is meant, run `make golden`:\n%s", name, diff)
	}
}

// listing shows the files of a config that differ from those of another.
func listing(config, except bootstrap.Config) string {
	same := map[bootstrap.File]bool{}
	for _, f := range except.AllFiles() {
		same[f] = true
	}
	var text strings.Builder
	for _, f := range config.AllFiles() {
		if !same[f] {
			fmt.Fprintf(&text, "==> %s %04o secret=%t restart=%s\n%s\n", f.Path, uint32(f.Mode), f.Secret, f.Restart, f.Content)
		}
	}
	return text.String()
}

func wholeBootstrap(t *testing.T, m machine) bootstrap.Config {
	t.Helper()
	if err := m.saveServerID("00000000-0000-4000-8000-000000000000"); err != nil {
		t.Fatal(err)
	}
	return bootstrap.Merge(must(m.bootstrap()), must(m.flannelKeeper()))
}

func secondOfThree(t *testing.T, endpoint string) machine {
	t.Helper()
	m := goldenMachines(t, "failover")[1]
	return must(m, m.store.Update(func(c *state.Cluster) {
		c.Choices.Endpoint, c.VirtualIP, c.Choices.Addons.CloudController = endpoint, netip.MustParseAddr("10.0.0.200"), true
	}))
}

func TestGoldenBootstrap(t *testing.T) {
	plain, custom := goldenMachines(t, "plain"), goldenMachines(t, "custom")
	// Each listing holds only what the one before it, or a worker's user-data, does not.
	controlPlane := wholeBootstrap(t, plain[0])
	golden(t, "plain-control-plane.txt", listing(controlPlane, must(plain[1].earlyBootstrap())))
	golden(t, "custom-control-plane.txt", listing(wholeBootstrap(t, custom[0]), controlPlane))
	golden(t, "failover-control-plane.txt", listing(wholeBootstrap(t, secondOfThree(t, spec.EndpointKeepalived)), controlPlane))
	behindOctavia := wholeBootstrap(t, secondOfThree(t, spec.EndpointOctavia)).Public()
	golden(t, "octavia-control-plane.txt", listing(behindOctavia, wholeBootstrap(t, secondOfThree(t, spec.EndpointKeepalived))))
}

func TestEveryAssetIsPartOfAGoldenBootstrap(t *testing.T) {
	// These are sent when they are needed, and the end-to-end suite runs them.
	used := map[string]bool{
		"../node/assets/sync.sh": true, "../kube/verify/assets/verify.sh": true, "../swarm/assets/verify.sh": true, "../doctor/assets/vitals.sh": true,
		"../kube/assets/check-settings.sh":        true,
		"../snapshot/assets/kcl-snapshot-send.sh": true, "../snapshot/assets/kcl-snapshot-store.sh": true,
		"../node/assets/keep-copy.sh":       true,
		"../node/assets/audit-log.sh":       true,
		"../node/assets/login-key.sh":       true,
		"../snapshot/assets/kcl-restore.sh": true,
	}
	installed := map[string]bool{}
	others := []machine{goldenMachines(t, "custom")[0], secondOfThree(t, spec.EndpointKeepalived), secondOfThree(t, spec.EndpointOctavia)}
	bare := goldenMachines(t, "plain")[0]
	bare.file.Security, bare.file.Reliability, bare.file.Components.Crictl = spec.Security{}, spec.Reliability{}, spec.Release{}
	others = append(others, bare)
	for _, m := range slices.AppendSeq(others, maps.Values(everySystem(t))) {
		for _, f := range wholeBootstrap(t, m).AllFiles() {
			installed[f.Content] = true
		}
	}
	for _, f := range goldenSnapshotTimer(t).AllFiles() {
		installed[f.Content] = true
	}
	assets := append(must(filepath.Glob("../*/assets/*")), must(filepath.Glob("../*/*/assets/*"))...)
	for _, asset := range assets {
		// The settings of an optional feature are appended to a unit's file.
		text := string(must(os.ReadFile(asset)))
		found := slices.ContainsFunc(slices.Collect(maps.Keys(installed)), func(file string) bool { return strings.Contains(file, text) })
		if !used[filepath.ToSlash(asset)] && !found {
			t.Errorf("nothing puts %s on a node", asset)
		}
	}
	if len(assets) <= len(used) {
		t.Errorf("found only %v", assets)
	}
}

func TestRepeatedServerRequestKeepsItsKeyAndANewServerDoesNot(t *testing.T) {
	m := goldenMachines(t, "plain")[1]
	first := must(m.firstBoot()).OneTimeKey
	if must(m.firstBoot()).OneTimeKey != first {
		t.Error("a repeated request has another key, though the first may have made a server")
	}
	if err := m.saveServerID("gone"); err != nil {
		t.Fatal(err)
	}
	if must(m.firstBoot()).OneTimeKey == first {
		t.Error("a new server has the key of the one that it replaces")
	}
}
