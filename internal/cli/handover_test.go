package cli

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// member is someone else in the world, with an empty home.
type member struct {
	*world
	env map[string]string
}

func (w *world) member(cloud string) member {
	env := maps.Clone(w.env)
	env["KCL_HOME"], env["OS_CLOUD"] = filepath.Join(w.TempDir(), "state"), cloud
	return member{w, env}
}

func (w *world) creator() member { return member{w, w.env} }

func (m member) kcl(args ...string) result { return run(m.env, args...) }

func (m member) createUntil(phase string, flags ...string) result {
	args := append([]string{"create", "-f", "-", "--yes", "--until", phase}, flags...)
	return runWith(Process{Args: args, Stdin: strings.NewReader(loneNode)}, m.env)
}

func (m member) store() *state.Store { return sure(state.Home(m.env["KCL_HOME"]).List("demo"))[0] }

// note changes the member's state.
func (m member) note(text string) {
	store := m.store()
	m.check(store.Persist())
	m.check(store.Update(func(c *state.Cluster) { c.Milestones[state.Milestone(text)] = true }))
}

// exports is a directory with an age key, which is quicker than a passphrase.
type exports struct{ dir, recipient string }

func newExports(w *world) exports {
	key := sure(age.GenerateX25519Identity())
	e := exports{w.TempDir(), key.Recipient().String()}
	w.check(os.WriteFile(e.path("key"), []byte(key.String()), 0o600))
	return e
}

func (e exports) path(name string) string { return filepath.Join(e.dir, name) }

func (e exports) write(m member, name string) {
	m.kcl("export", e.path(name), "-r", e.recipient).is(m.T, 0, "is exported")
}

func (e exports) read(m member, name string, flags ...string) result {
	return m.kcl(append([]string{"import", e.path(name), "-i", e.path("key")}, flags...)...)
}

func TestImportGivesAColleagueTheClusterUnderTheirOwnEntry(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.env["KCL_PASSPHRASE"] = "correct horse"
	w.create(loneNode).is(t, 0)
	file, colleague := filepath.Join(t.TempDir(), "demo.age"), w.member(api.ColleagueCloud)
	w.kcl("export", file, "--dry-run").is(t, 0, "every key of the cluster")
	w.kcl("export", file).is(t, 0, "is exported")
	w.kcl("export", file).is(t, 3, "exists")
	if text := string(sure(os.ReadFile(file))); !strings.HasPrefix(text, "age-encryption.org/v1") || strings.Contains(text, "PRIVATE KEY") {
		t.Error("the export is not encrypted")
	}

	w.takeWrites()
	colleague.kcl("import", file).is(t, 0, "as colleague", "is imported")
	got, want := colleague.store().Cluster(), w.creator().store().Cluster()
	if got.Cloud.Entry != api.ColleagueCloud || got.SSHKey != want.SSHKey || colleague.store().Node("node-0").OneTimeKey.Private == "" {
		t.Errorf("the colleague's state is on %s, or lacks a key", got.Cloud)
	}
	if writes := w.takeWrites(); len(writes) > 0 {
		t.Errorf("an import sent %q", writes)
	}
	colleague.createUntil("servers", "--dry-run").is(t, 0, "Nothing to change")
}

func TestImportReplacesOnlyAnEarlierStateOfTheSameCluster(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(loneNode).is(t, 0)
	e, creator, colleague := newExports(w), w.creator(), w.member(api.ColleagueCloud)
	e.write(creator, "old")
	creator.note("first")
	e.write(creator, "new")

	e.read(colleague, "old", "--dry-run").is(t, 0, "import version 1")
	colleague.kcl("list", "-o", "json").is(t, 0, "[]")
	e.read(colleague, "old").is(t, 0, "is imported")
	e.read(colleague, "new").is(t, 0, "import version 2")
	e.read(colleague, "old").is(t, 0, "is kept")

	creator.note("second")
	creator.note("third")
	e.write(creator, "newest")
	colleague.note("own")
	e.read(colleague, "newest", "--yes").is(t, 3, "each have changes that the other lacks")
	if used := colleague.store().Cluster().Milestones; !used["first"] || !used["own"] || used["second"] {
		t.Errorf("the colleague's state has %v", used)
	}

	w.kcl("delete", "demo", "--yes").is(t, 0)
	e.read(w.member(api.ColleagueCloud), "new").is(t, 3, "has no resources of cluster demo")
	w.create(loneNode).is(t, 0)
	e.write(creator, "namesake")
	e.read(colleague, "namesake", "--yes").is(t, 3, "another cluster named demo")
}

func TestImportRefusesABadFileOrAnotherPlaceAndWritesNothing(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(loneNode).is(t, 0)
	e, colleague := newExports(w), w.member(api.ColleagueCloud)
	e.write(w.creator(), "good")
	good := sure(os.ReadFile(e.path("good")))
	flipped := append([]byte{}, good...)
	flipped[len(good)/2] ^= 1
	for name, content := range map[string][]byte{"empty": nil, "text": []byte(minimal), "cut": good[:len(good)-1], "half": good[:len(good)/2], "flipped": flipped} {
		w.check(os.WriteFile(e.path(name), content, 0o600))
		if r := e.read(colleague, name); r.exit != 2 && r.exit != 3 {
			t.Errorf("%s: %s", name, r)
		}
	}
	colleague.kcl("import", e.path("good"), "-i", newExports(w).path("key")).is(t, 2)
	e.read(colleague, "good", "--os-cloud", api.OtherCloud).is(t, 3, "is on cloud", "of any name and user")
	if _, err := os.Stat(filepath.Join(colleague.env["KCL_HOME"], "clusters")); err == nil {
		t.Error("state was written")
	}
}

func TestRecoverRefusesBadInputBeforeItDials(t *testing.T) {
	w := newWorld(t, api.Options{})
	colleague := w.member(api.ColleagueCloud)
	colleague.kcl("recover", "demo").is(t, 2, "has no cluster named demo")
	w.creator().createUntil("network").is(t, 0)
	colleague.kcl("recover", "demo", "--fingerprint", "aa:bb").is(t, 2, "is not a fingerprint")
	colleague.kcl("recover", "demo", "--bastion", "host/path").is(t, 2, "[USER@]HOST")
	colleague.kcl("recover", "demo", "-i", w.env["OS_CLIENT_CONFIG_FILE"]).is(t, 2, "the SSH key")
	colleague.kcl("recover", "demo", "--keep-local").is(t, 2, "no state of cluster demo on this machine")
	colleague.kcl("recover", "demo").is(t, 3, "no control-plane server")
}

func TestImportAndKeepLocalSayWhatAnOldStateLacks(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"workers: [{count: 1}]\n").is(t, 0)
	w.editRecord(func(c *state.Cluster) { c.Milestones[state.CreateFinished], c.Spec.Workers[0].Count = true, 0 })
	e, colleague := newExports(w), w.member(api.ColleagueCloud)
	e.write(w.creator(), "old")
	w.lockAs("theirs")
	w.check(w.clusterLock().Release(t.Context(), "theirs", state.Version{Serial: 7, Digest: "0123456789abcdef"}))
	e.read(colleague, "old", "--dry-run").is(t, 0, "fetches the newer state from the control plane")

	first := w.creator().store().Node("node-0").ServerID
	w.check(servers.Delete(t.Context(), w.session(api.MemberCloud).Compute, first).Err)
	for deadline := time.Now().Add(time.Minute); len(w.added("server")) > 1 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	e.read(colleague, "old").is(t, 0, "No control-plane server is left", "--keep-local")
	colleague.kcl("recover", "demo", "--keep-local", "--yes").is(t, 0, "Server demo-node-1", "is not in the local state")
	if next := colleague.store().Cluster().Nodes().Next; next != 2 {
		t.Errorf("the next node is number %d", next)
	}
}
