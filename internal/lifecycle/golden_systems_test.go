package lifecycle

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// everySystem returns a control-plane node on amd64 and a worker on arm64 for
// each system and engine, by the name of its golden files.
func everySystem(t *testing.T) map[string]machine {
	base := string(must(os.ReadFile(filepath.Join(goldenDir, "systems.yaml"))))
	choices := state.Choices{Images: map[string]state.Image{"x86": {Arch: "amd64"}, "arm": {Arch: "arm64"}}}
	all := map[string]machine{}
	for _, system := range distro.Names() {
		for _, engine := range []string{spec.EngineKubernetes, spec.EngineSwarm} {
			file := must(clusterfile.Parse("systems.yaml", strings.NewReader(base+"os: "+system+"\nengine: "+engine+"\n")))
			nodes := settle(t, must(placeholders(must(clusterfile.Resolve(spec.Defaults(), nil, file)), choices)))
			all[system+"-"+engine+"-control-plane"], all[system+"-"+engine+"-worker"] = nodes[0], nodes[1]
		}
	}
	return all
}

// The suite in test/golden gives these files to the programs that read them.
func TestGoldenSystems(t *testing.T) {
	var written []string
	check := func(name, text string) {
		compareGolden(t, "systems/"+name, text)
		written = append(written, filepath.Join(goldenDir, "systems", name))
	}
	for name, m := range everySystem(t) {
		boot := must(m.firstBoot())
		boot.AuthorizedKey = "ssh-ed25519 KCL"
		boot.OneTimeKey = pki.SSHKey{Public: "ssh-ed25519 HOST", Private: "THE ONE-TIME HOST KEY\n"}
		check(name+map[bool]string{true: ".ign", false: ".cloud-config"}[m.os.Ignition], string(must(m.os.Render(boot))))

		files, cluster := wholeBootstrap(t, m).Files, m.store.Cluster().Spec
		if i := slices.IndexFunc(files, func(f bootstrap.File) bool { return f.Path == "/etc/kubernetes/kubeadm.yaml" }); i >= 0 {
			check(name+".kubeadm.yaml", files[i].Content)
		} else if cluster.Engine == spec.EngineKubernetes {
			check(name+".kubeadm.yaml", must(kubeadm.JoinConfig(cluster, m.host())))
		}
	}
	for _, path := range must(filepath.Glob(filepath.Join(goldenDir, "systems", "*"))) {
		if !slices.Contains(written, path) {
			t.Errorf("nothing makes %s", path)
		}
	}
}
