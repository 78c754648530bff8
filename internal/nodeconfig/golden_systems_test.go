package nodeconfig_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

// everyOS returns a control-plane node on amd64 and a worker on arm64 for
// each OS and engine, by the name of its golden files.
func everyOS(t *testing.T) map[string]inventory.Node {
	base := string(fixture.Must(os.ReadFile(filepath.Join(fixture.GoldenDir(), "systems.yaml"))))
	choices := state.Choices{Images: map[string]state.Image{"x86": {Arch: "amd64"}, "arm": {Arch: "arm64"}}}
	all := map[string]inventory.Node{}
	for _, osName := range distro.Names() {
		for _, engine := range []string{spec.EngineKubernetes, spec.EngineSwarm} {
			file := fixture.Must(clusterfile.Parse("systems.yaml", strings.NewReader(base+"os: "+osName+"\nengine: "+engine+"\n")))
			_, nodes, err := keygen.Placeholders(fixture.Must(clusterfile.Resolve(spec.Defaults(), nil, file)), choices)
			nodes = fixture.Settle(t, fixture.Must(nodes, err))
			all[osName+"-"+engine+"-control-plane"], all[osName+"-"+engine+"-worker"] = nodes[0], nodes[1]
		}
	}
	return all
}

// The suite in test/golden gives these files to the tools that read them.
func TestGoldenOSes(t *testing.T) {
	var written []string
	check := func(name, text string) {
		fixture.CompareGolden(t, "systems/"+name, text)
		written = append(written, filepath.Join(fixture.GoldenDir(), "systems", name))
	}
	for name, n := range everyOS(t) {
		boot := fixture.Must(keygen.FirstBoot(fixture.Store(n), n))
		boot.AuthorizedKey = "ssh-ed25519 KCL"
		boot.OneTimeKey = pki.SSHKey{Public: "ssh-ed25519 HOST", Private: "THE ONE-TIME HOST KEY\n"}
		check(name+map[bool]string{true: ".ign", false: ".cloud-config"}[n.Distro.Ignition], string(fixture.Must(n.Distro.Render(boot))))

		files, cluster := fixture.WholeBootstrap(t, n).Files, n.State.Cluster().Spec
		if i := slices.IndexFunc(files, func(f bootstrap.File) bool { return f.Path == "/etc/kubernetes/kubeadm.yaml" }); i >= 0 {
			check(name+".kubeadm.yaml", files[i].Content)
		} else if cluster.Engine == spec.EngineKubernetes {
			check(name+".kubeadm.yaml", fixture.Must(kubeadm.JoinConfig(cluster, nodeconfig.KubeHost(n))))
		}
	}
	for _, path := range fixture.Must(filepath.Glob(filepath.Join(fixture.GoldenDir(), "systems", "*"))) {
		if !slices.Contains(written, path) {
			t.Errorf("nothing makes %s", path)
		}
	}
}
