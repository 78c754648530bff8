package nodeconfig_test

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/fixture"
)

func TestUsersTextArrivesByteForByte(t *testing.T) {
	pieces := []string{"{{", "}}", "$(id)", "`", "%i", "%", "'", `"`, `\`, "\r", "\n", "\t", " ", "#", ": ", "- ", "+", "&", "集", "\x00", "\u2028", "---", "a"}
	for _, osName := range []string{distro.Debian, distro.Flatcar} {
		property := func(picks []uint8) bool {
			text := ""
			for _, pick := range picks {
				text += pieces[int(pick)%len(pieces)]
			}
			unit := "[Service]\n#" + strings.ReplaceAll(text, "\n", "\n#")
			quoted := func(text string) []byte { return fixture.Must(json.Marshal(text)) }
			n := fixture.CustomMachines(osName, fmt.Sprintf("files: [{path: /etc/a, content: %s}]\nunits: [{name: a.service, content: %s}]\npreBootstrap: [%s]",
				quoted(text), quoted(unit), quoted("x"+text)))[1]
			files := fixture.FirstBootFiles(t, n)
			got, written := files["/etc/a"]
			return written && got == text && files["/etc/systemd/system/a.service"] == unit && n.PreBootstrap[0].Run == "x"+text
		}
		if err := quick.Check(property, &quick.Config{MaxCount: 40, Rand: rand.New(rand.NewSource(1))}); err != nil {
			t.Error(osName, err)
		}
	}
}

func TestIgnitionWritesNothingThatTheBootedOSMountsOver(t *testing.T) {
	for _, path := range []string{"/run/a/b", "/var/run/a", "/tmp/a", "/dev/shm/a", "/media/a"} {
		n := fixture.CustomMachines(distro.Flatcar, "files: [{path: "+path+", content: mine}]")[1]
		files := fixture.FirstBootFiles(t, n)
		if _, early := files[path]; early || files[bootstrap.StagingDir+path] != "mine" || files[bootstrap.StagingDir+".list"] != path+"\n" {
			t.Errorf("%s is not left to a unit", path)
		}
		if !slices.Contains(fixture.Render(n, nodeconfig.Files).Enabled(), bootstrap.FilesUnit) {
			t.Errorf("nothing puts %s in place at boot", path)
		}
	}
}

func TestAUsersCertificateIsTrustedByTheBootedOS(t *testing.T) {
	for _, osName := range distro.Names() {
		os := fixture.CustomMachines(osName, "")[0].Distro
		n := fixture.CustomMachines(osName, "files: [{path: "+os.CADir+"/mine.crt, content: x}]")[0]
		if !strings.Contains(fixture.FirstBootFiles(t, n)[bootstrap.StagingDir+".env"], os.CAUpdate) || !slices.Contains(fixture.Render(n, nodeconfig.Files).Enabled(), bootstrap.FilesUnit) {
			t.Errorf("no unit runs %s on %s", os.CAUpdate, osName)
		}
	}
}

func TestNoUnitCanStartBeforeItsSecretFile(t *testing.T) {
	const rest = `files: [{path: /etc/s.env, content: hush-hush, secret: true}]
units:
  - {name: sshd.service, dropIns: [{name: a.conf, content: "[Service]\nEnvironmentFile=/etc/s.env"}]}
  - {name: mine.service, content: "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target"}
preBootstrap: [echo hush-hush]
`
	for _, osName := range []string{distro.Rocky, distro.FedoraCoreOS} {
		for _, engine := range []string{spec.EngineKubernetes, spec.EngineSwarm} {
			n := fixture.CustomMachines(osName, rest+"engine: "+engine)[1]
			files := fixture.FirstBootFiles(t, n)
			if all := fmt.Sprint(files); strings.Contains(all, "hush") || strings.Contains(all, "/etc/s.env") {
				t.Errorf("%s: user-data holds the secret, a command or a unit that reads it", osName)
			}
			// A unit of the user's that could not be enabled would end the command that enables kcl's.
			if slices.Contains(fixture.Render(n, nodeconfig.Files).Enabled(), "mine.service") || !nodeconfig.UserUnits(n)[1].Enable {
				t.Errorf("%s: the user's unit is not left for kcl to start", osName)
			}
			for _, unit := range []string{"kcl-download@.service", "kcl-packages.service", nodeconfig.RuntimeOf(n).Unit} {
				if files["/etc/systemd/system/"+unit+".d/kcl-hold.conf"] == "" {
					t.Errorf("%s: %s does not wait", osName, unit)
				}
			}
		}
	}
}
