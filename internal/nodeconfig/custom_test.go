package nodeconfig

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
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestUsersTextArrivesByteForByte(t *testing.T) {
	pieces := []string{"{{", "}}", "$(id)", "`", "%i", "%", "'", `"`, `\`, "\r", "\n", "\t", " ", "#", ": ", "- ", "+", "&", "集", "\x00", "\u2028", "---", "a"}
	for _, system := range []string{distro.Debian, distro.Flatcar} {
		property := func(picks []uint8) bool {
			text := ""
			for _, pick := range picks {
				text += pieces[int(pick)%len(pieces)]
			}
			unit := "[Service]\n#" + strings.ReplaceAll(text, "\n", "\n#")
			quoted := func(text string) []byte { return fixture.Must(json.Marshal(text)) }
			m := fixture.CustomMachines(system, fmt.Sprintf("files: [{path: /etc/a, content: %s}]\nunits: [{name: a.service, content: %s}]\npreBootstrap: [%s]",
				quoted(text), quoted(unit), quoted("x"+text)))[1]
			files := fixture.FirstBootFiles(t, m)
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
		m := fixture.CustomMachines(distro.Flatcar, "files: [{path: "+path+", content: mine}]")[1]
		files := fixture.FirstBootFiles(t, m)
		if _, early := files[path]; early || files[bootstrap.KeptDir+path] != "mine" || files[bootstrap.KeptDir+".list"] != path+"\n" {
			t.Errorf("%s is not left to a unit", path)
		}
		if !slices.Contains(fixture.Must(Files(m)).Enabled(), bootstrap.FilesUnit) {
			t.Errorf("nothing puts %s in place at boot", path)
		}
	}
}

func TestAUsersCertificateIsTakenInByTheBootedSystem(t *testing.T) {
	for _, system := range distro.Names() {
		os := fixture.CustomMachines(system, "")[0].Distro
		m := fixture.CustomMachines(system, "files: [{path: "+os.CADir+"/mine.crt, content: x}]")[0]
		if !strings.Contains(fixture.FirstBootFiles(t, m)[bootstrap.KeptDir+".env"], os.CAUpdate) || !slices.Contains(fixture.Must(Files(m)).Enabled(), bootstrap.FilesUnit) {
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
			m := fixture.CustomMachines(system, rest+"engine: "+engine)[1]
			files := fixture.FirstBootFiles(t, m)
			if all := fmt.Sprint(files); strings.Contains(all, "hush") || strings.Contains(all, "/etc/s.env") {
				t.Errorf("%s: user-data holds the secret, a command or a unit that reads it", system)
			}
			// A unit of the user's that could not be enabled would end the command that enables kcl's.
			if slices.Contains(fixture.Must(Files(m)).Enabled(), "mine.service") || !UserUnits(m)[1].Enable {
				t.Errorf("%s: the user's unit is not left for kcl to start", system)
			}
			for _, unit := range []string{"kcl-download@.service", "kcl-packages.service", RuntimeOf(m).Unit()} {
				if files["/etc/systemd/system/"+unit+".d/kcl-hold.conf"] == "" {
					t.Errorf("%s: %s does not wait", system, unit)
				}
			}
		}
	}
}

func TestAMendedFileTakesBackOnlyWhatAddedToTheSystem(t *testing.T) {
	store := fixture.CustomMachines(distro.Debian, `preBootstrap: [exit 1]
files: [{path: /etc/fstab}, {path: /etc/pam.d/sshd}, {path: /run/a}, {path: /run/kept}]
units: [{name: a.service, content: "[Service]"}]`)[0].State
	mend := func(rest string) []inventory.Node {
		if err := preflight.ReplaceFile(store, func(c *state.Cluster) { c.Spec = fixture.CustomFile(distro.Debian, rest).Cluster }); err != nil {
			t.Fatal(err)
		}
		return fixture.Must(inventory.Nodes(store))
	}
	withdrawn := func(m inventory.Node) (paths string) {
		for _, f := range WithdrawnFiles(m) {
			paths += f.Path + " "
		}
		return paths
	}
	if err := fixture.Must(inventory.Nodes(store))[0].saveServerID("a"); err != nil {
		t.Fatal(err)
	}
	all := mend("files: [{path: /run/kept, content: other}]")
	if got := withdrawn(all[0]); got != "/var/lib/kcl/files/run/a /run/a /etc/systemd/system/a.service " || !WaitsForUserBootstrap(all[0]) {
		t.Errorf("the server gives back %q, and its wait is ended: %t", got, WaitsForUserBootstrap(all[0]))
	}
	if withdrawn(all[1]) != "" || WaitsForUserBootstrap(all[1]) {
		t.Error("a node with no server has something to undo")
	}
	if got := withdrawn(mend("files: [{path: /run/kept}, {path: /run/a}]")[0]); got != "/etc/systemd/system/a.service " {
		t.Errorf("with a file put back, the server gives back %q", got)
	}
}

func TestABundleHoldsNoTextOfAnyPool(t *testing.T) {
	const own = `{files: [{path: /a, content: "USER=me\nWORD='hush-value'", secret: true}], preBootstrap: [hush], postBootstrap: [hush],
  units: [{name: a.service, content: hush, dropIns: [{name: a.conf, content: hush}]}]}`
	store := fixture.CustomMachines(distro.Debian, "controlPlane: "+own+"\nworkers: ["+own+"]")[0].State
	if shared := string(fixture.Must(json.Marshal(secrets.Shareable(*store.Cluster().Spec)))); strings.Contains(shared, "hush") || !strings.Contains(shared, "a.conf") {
		t.Error(shared)
	}
	if store.Cluster().Spec.Workers[0].Units[0].DropIns[0].Content != "hush" {
		t.Error("the state's own copy was changed")
	}
	if got := redact.New(secrets.Saved(store)...).Text("it said hush-value"); got != "it said "+redact.Placeholder {
		t.Error(got)
	}
}

func TestWhenUsersBootstrapIsFrozen(t *testing.T) {
	changed := fixture.CustomFile(distro.Debian, "postBootstrap: [a]\nworkers: [{taints: ['a:NoSchedule']}]")
	for want, record := range map[string]state.Cluster{
		"":                                {Milestones: map[state.Milestone]bool{"pre-bootstrap": true, "downloads": true}},
		"workers[0].taints":               {Milestones: map[state.Milestone]bool{"kubeadm": true}},
		"postBootstrap workers[0].taints": {Milestones: map[state.Milestone]bool{state.CreateFinished: true}},
	} {
		record.Spec = fixture.CustomFile(distro.Debian, "").Cluster
		frozen := slices.DeleteFunc(clusterfile.Changes(record.Spec, changed.Cluster), func(field string) bool {
			return !fixture.Must(preflight.usage{record: record}.reached(t.Context(), spec.RuleFor(field).Until, changed.Cluster))
		})
		if got := strings.Join(frozen, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
