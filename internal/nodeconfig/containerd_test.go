package nodeconfig_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/testkit/fixture"
)

func TestARegistryPasswordGoesOverSSHAndContainerdWaitsForIt(t *testing.T) {
	const path = "/etc/containerd/config.toml"
	registry := func(settings string) string {
		return "containerd: {plugins: {io.containerd.cri.v1.images: {registry: " + settings + "}}}"
	}
	for _, osName := range []string{distro.Debian, distro.Flatcar} {
		for _, settings := range []string{
			"{configs: {a.test: {auth: {username: me, password: hush-hush}}}}", "{headers: {X-Own: [hush-hush]}}",
			"{config_path: '', mirrors: {docker.io: {endpoint: ['https://me:hush-hush@a.test']}}}",
		} {
			n := fixture.CustomMachines(osName, registry(settings))[1]
			userData := fixture.FirstBootFiles(t, n)
			if strings.Contains(fmt.Sprint(userData), "hush") || !strings.Contains(userData["/etc/systemd/system/containerd.service.d/kcl-config.conf"], "After=") {
				t.Errorf("%s, %s: user-data holds the password, or containerd does not wait for it", osName, settings)
			}
			sent := fixture.Render(n, nodeconfig.EarlyFiles)
			f := sent.Files[slices.IndexFunc(sent.Files, func(f bootstrap.File) bool { return f.Path == path })]
			if err := sent.Lint(); err != nil || f.Mode != 0o600 || !strings.Contains(f.Content, "hush-hush") || f.Restart != "containerd.service" {
				t.Errorf("%s, %s: the node is sent %+v: %v", osName, settings, f, err)
			}
			if logged := redact.New(secrets.Saved(fixture.Store(n))...).Text("it said hush-hush"); strings.Contains(logged, "hush") {
				t.Errorf("%s: a log would show %q", settings, logged)
			}
		}
		userData := fixture.FirstBootFiles(t, fixture.CustomMachines(osName, registry("{headers: {User-Agent: [mine]}}"))[1])
		if !strings.Contains(userData[path], "mine") || strings.Contains(fmt.Sprint(userData), "kcl-containerd-config") {
			t.Errorf("%s: settings with no credential have changed how the node is set up", osName)
		}
	}
}
