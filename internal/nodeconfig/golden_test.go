package nodeconfig_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/fixture"
)

func TestGoldenBootstrap(t *testing.T) {
	plain, custom := fixture.GoldenMachines(t, "plain"), fixture.GoldenMachines(t, "custom")
	// Each listing holds only what the one before it, or a worker's user-data, does not.
	controlPlane := fixture.WholeBootstrap(t, plain[0])
	fixture.Golden(t, "plain-control-plane.txt", fixture.Listing(controlPlane, fixture.Render(plain[1], nodeconfig.EarlyFiles)))
	fixture.Golden(t, "custom-control-plane.txt", fixture.Listing(fixture.WholeBootstrap(t, custom[0]), controlPlane))
	fixture.Golden(t, "failover-control-plane.txt", fixture.Listing(fixture.WholeBootstrap(t, fixture.SecondOfThree(t, spec.EndpointKeepalived)), controlPlane))
	behindOctavia := fixture.WholeBootstrap(t, fixture.SecondOfThree(t, spec.EndpointOctavia)).Public()
	fixture.Golden(t, "octavia-control-plane.txt", fixture.Listing(behindOctavia, fixture.WholeBootstrap(t, fixture.SecondOfThree(t, spec.EndpointKeepalived))))
}

func TestEveryAssetIsPartOfAGoldenBootstrap(t *testing.T) {
	// These are sent when they are needed, and the end-to-end suite runs them.
	used := map[string]bool{
		"../node/assets/sync.sh": true, "../kube/verify/assets/verify.sh": true, "../swarm/assets/verify.sh": true, "../doctor/assets/vitals.sh": true,
		"../doctor/assets/host.sh":                true,
		"../kube/assets/check-settings.sh":        true,
		"../snapshot/assets/kcl-snapshot-send.sh": true, "../snapshot/assets/kcl-snapshot-store.sh": true,
		"../node/assets/keep-copy.sh":         true,
		"../node/assets/audit-log.sh":         true,
		"../node/assets/pod-log.sh":           true,
		"../node/assets/vitals.sh":            true,
		"../install/assets/download-sizes.sh": true,
		"../node/assets/login-key.sh":         true,
		"../snapshot/assets/kcl-restore.sh":   true,
	}
	installed := map[string]bool{}
	others := []inventory.Node{fixture.GoldenMachines(t, "custom")[0], fixture.SecondOfThree(t, spec.EndpointKeepalived), fixture.SecondOfThree(t, spec.EndpointOctavia)}
	bare := fixture.GoldenMachines(t, "plain")[0]
	bare.Cluster.Security, bare.Cluster.Reliability, bare.Cluster.Components.Crictl = spec.Security{}, spec.Reliability{}, spec.Release{}
	others = append(others, bare)
	for _, n := range slices.AppendSeq(others, maps.Values(everyOS(t))) {
		for _, f := range fixture.WholeBootstrap(t, n).AllFiles() {
			installed[f.Content] = true
		}
	}
	timer := nodeconfig.SnapshotOwner(bare).Timer(spec.Backup{}, snapshot.Destination{Prefix: "https://swift.example.org/", Query: "q"})
	for _, f := range append(timer.AllFiles(), kubeagent.Files(bare.Name, false).AllFiles()...) {
		installed[f.Content] = true
	}
	assets := append(fixture.Must(filepath.Glob("../*/assets/*")), fixture.Must(filepath.Glob("../*/*/assets/*"))...)
	for _, asset := range assets {
		// The settings of an optional feature are appended to a unit's file.
		text := string(fixture.Must(os.ReadFile(asset)))
		found := slices.ContainsFunc(slices.Collect(maps.Keys(installed)), func(file string) bool { return strings.Contains(file, text) })
		if !used[filepath.ToSlash(asset)] && !found {
			t.Errorf("nothing puts %s on a node", asset)
		}
	}
	if len(assets) <= len(used) {
		t.Errorf("found only %v", assets)
	}
}
