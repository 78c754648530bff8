package lifecycle

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	ignition "github.com/coreos/ignition/v2/config/v3_3"
	"github.com/vincent-petithory/dataurl"
	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

func customFile(system, rest string) *clusterfile.Resolved {
	text := "name: demo\nimage: any\nflavor: any\nos: " + system + "\n" + rest
	return must(clusterfile.Resolve(spec.Defaults(), nil, must(clusterfile.Parse("c.yaml", strings.NewReader(text)))))
}

func customMachines(system, rest string) []machine {
	file := customFile(system, rest)
	return must(placeholders(file, guessChoices(file, "amd64")))
}

// firstBootFiles reads a node's user-data back, by path.
func firstBootFiles(t *testing.T, m machine) map[string]string {
	t.Helper()
	data, files := must(m.os.Render(must(m.firstBoot()))), map[string]string{}
	if m.os.Ignition {
		config, report, err := ignition.Parse(data)
		if err != nil {
			t.Fatal(err, report)
		}
		for _, f := range config.Storage.Files {
			files[f.Path] = string(must(dataurl.DecodeString(*f.Contents.Source)).Data)
		}
		return files
	}
	var config struct {
		Files []struct{ Path, Encoding, Content string } `yaml:"write_files"`
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		t.Fatal(err)
	}
	for _, f := range config.Files {
		if files[f.Path] = f.Content; f.Encoding == "b64" {
			files[f.Path] = string(must(base64.StdEncoding.DecodeString(f.Content)))
		}
	}
	return files
}

func TestUsersTextArrivesByteForByte(t *testing.T) {
	pieces := []string{"{{", "}}", "$(id)", "`", "%i", "%", "'", `"`, `\`, "\r", "\n", "\t", " ", "#", ": ", "- ", "+", "&", "集", "\x00", "\u2028", "---", "a"}
	for _, system := range []string{distro.Debian, distro.Flatcar} {
		property := func(picks []uint8) bool {
			text := ""
			for _, pick := range picks {
				text += pieces[int(pick)%len(pieces)]
			}
			unit := "[Service]\n#" + strings.ReplaceAll(text, "\n", "\n#")
			quoted := func(text string) []byte { return must(json.Marshal(text)) }
			m := customMachines(system, fmt.Sprintf("files: [{path: /etc/a, content: %s}]\nunits: [{name: a.service, content: %s}]\npreBootstrap: [%s]",
				quoted(text), quoted(unit), quoted("x"+text)))[1]
			files := firstBootFiles(t, m)
			got, written := files["/etc/a"]
			return written && got == text && files["/etc/systemd/system/a.service"] == unit && m.PreBootstrap[0].Run == "x"+text
		}
		if err := quick.Check(property, &quick.Config{MaxCount: 40, Rand: rand.New(rand.NewSource(1))}); err != nil {
			t.Error(system, err)
		}
	}
}

func TestIgnitionWritesNothingThatTheBootedSystemMountsOver(t *testing.T) {
	for _, path := range []string{"/run/a/b", "/var/run/a", "/tmp/a", "/dev/shm/a", "/media/a"} {
		m := customMachines(distro.Flatcar, "files: [{path: "+path+", content: mine}]")[1]
		files := firstBootFiles(t, m)
		if _, early := files[path]; early || files[bootstrap.KeptDir+path] != "mine" || files[bootstrap.KeptDir+".list"] != path+"\n" {
			t.Errorf("%s is not left to a unit", path)
		}
		if !slices.Contains(must(m.bootstrap()).Enabled(), bootstrap.FilesUnit) {
			t.Errorf("nothing puts %s in place at boot", path)
		}
	}
}

func TestAUsersCertificateIsTakenInByTheBootedSystem(t *testing.T) {
	for _, system := range distro.Names() {
		os := customMachines(system, "")[0].os
		m := customMachines(system, "files: [{path: "+os.CADir+"/mine.crt, content: x}]")[0]
		if !strings.Contains(firstBootFiles(t, m)[bootstrap.KeptDir+".env"], os.CAUpdate) || !slices.Contains(must(m.bootstrap()).Enabled(), bootstrap.FilesUnit) {
			t.Errorf("no unit runs %s on %s", os.CAUpdate, system)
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
	for _, system := range []string{distro.Rocky, distro.FedoraCoreOS} {
		for _, engine := range []string{spec.EngineKubernetes, spec.EngineSwarm} {
			m := customMachines(system, rest+"engine: "+engine)[1]
			files := firstBootFiles(t, m)
			if all := fmt.Sprint(files); strings.Contains(all, "hush") || strings.Contains(all, "/etc/s.env") {
				t.Errorf("%s: user-data holds the secret, a command or a unit that reads it", system)
			}
			// A unit of the user's that could not be enabled would end the command that enables kcl's.
			if slices.Contains(must(m.bootstrap()).Enabled(), "mine.service") || !m.userUnits()[1].Enable {
				t.Errorf("%s: the user's unit is not left for kcl to start", system)
			}
			for _, unit := range []string{"kcl-download@.service", "kcl-packages.service", m.orchestrator().runtimeUnit()} {
				if files["/etc/systemd/system/"+unit+".d/kcl-hold.conf"] == "" {
					t.Errorf("%s: %s does not wait", system, unit)
				}
			}
		}
	}
}

func TestAMendedFileTakesBackOnlyWhatAddedToTheSystem(t *testing.T) {
	store := customMachines(distro.Debian, `preBootstrap: [exit 1]
files: [{path: /etc/fstab}, {path: /etc/pam.d/sshd}, {path: /run/a}, {path: /run/kept}]
units: [{name: a.service, content: "[Service]"}]`)[0].store
	mend := func(rest string) []machine {
		if err := replaceFile(store, func(c *state.Cluster) { c.Spec = customFile(distro.Debian, rest).Cluster }); err != nil {
			t.Fatal(err)
		}
		return must(machines(store))
	}
	withdrawn := func(m machine) (paths string) {
		for _, f := range m.withdrawn() {
			paths += f.Path + " "
		}
		return paths
	}
	if err := must(machines(store))[0].saveServerID("a"); err != nil {
		t.Fatal(err)
	}
	all := mend("files: [{path: /run/kept, content: other}]")
	if got := withdrawn(all[0]); got != "/var/lib/kcl/files/run/a /run/a /etc/systemd/system/a.service " || !all[0].held() {
		t.Errorf("the server gives back %q, and its wait is ended: %t", got, all[0].held())
	}
	if withdrawn(all[1]) != "" || all[1].held() {
		t.Error("a node with no server has something to undo")
	}
	if got := withdrawn(mend("files: [{path: /run/kept}, {path: /run/a}]")[0]); got != "/etc/systemd/system/a.service " {
		t.Errorf("with a file put back, the server gives back %q", got)
	}
}

func TestABundleHoldsNoTextOfAnyPool(t *testing.T) {
	const own = `{files: [{path: /a, content: "USER=me\nWORD='hush-value'", secret: true}], preBootstrap: [hush], postBootstrap: [hush],
  units: [{name: a.service, content: hush, dropIns: [{name: a.conf, content: hush}]}]}`
	store := customMachines(distro.Debian, "controlPlane: "+own+"\nworkers: ["+own+"]")[0].store
	if shared := string(must(json.Marshal(shareable(*store.Cluster().Spec)))); strings.Contains(shared, "hush") || !strings.Contains(shared, "a.conf") {
		t.Error(shared)
	}
	if store.Cluster().Spec.Workers[0].Units[0].DropIns[0].Content != "hush" {
		t.Error("the state's own copy was changed")
	}
	if got := redact.New(savedSecrets(store)...).Text("it said hush-value"); got != "it said "+redact.Placeholder {
		t.Error(got)
	}
}

func TestWhenUsersBootstrapIsFrozen(t *testing.T) {
	changed := customFile(distro.Debian, "postBootstrap: [a]\nworkers: [{taints: ['a:NoSchedule']}]")
	for want, record := range map[string]state.Cluster{
		"":                                {Used: map[string]bool{"pre-bootstrap": true, "downloads": true}},
		"workers[0].taints":               {Used: map[string]bool{"kubeadm": true}},
		"postBootstrap workers[0].taints": {Verified: "yes"},
	} {
		record.Spec = customFile(distro.Debian, "").Cluster
		frozen := slices.DeleteFunc(clusterfile.Changes(record.Spec, changed.Cluster), func(field string) bool {
			return !must(usage{record: record}.reached(t.Context(), spec.RuleFor(field).Until, changed.Cluster))
		})
		if got := strings.Join(frozen, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
