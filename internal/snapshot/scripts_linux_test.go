package snapshot

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// scriptTest runs the nodes' scripts in a temporary directory, with stand-ins for ssh and df.
type scriptTest struct {
	*testing.T
	dir string
}

func newScriptTest(t *testing.T) scriptTest {
	s := scriptTest{t, t.TempDir()}
	s.write("bin/store", storeScript)
	s.write("bin/send", sendScript)
	s.write("copies/.lock", "")
	// The disk has 1000 KiB, and each copy takes as much as the file "cost" says.
	s.write("cost", "0")
	s.write("bin/df", `#!/bin/sh
printf 'heading\ndisk 1000 0 %d\n' $((1000 - $(ls | wc -l) * $(cat ../cost)))`)
	s.write("bin/ssh", `#!/bin/sh
while [ $# -gt 2 ]; do shift; done
[ "$1" = kcl-snapshots@192.0.2.2 ] || { echo "No route to host" >&2; exit 255; }
SSH_ORIGINAL_COMMAND=$2 exec store copies 2`)
	return s
}

func (s scriptTest) write(name, content string) {
	s.Helper()
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		s.Fatal(err)
	}
}

func (s scriptTest) run(request, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(s.Context(), "sh", args...)
	cmd.Dir, cmd.Stdin = s.dir, strings.NewReader(input)
	cmd.Env = []string{"PATH=" + filepath.Join(s.dir, "bin") + ":" + os.Getenv("PATH"), "SSH_ORIGINAL_COMMAND=" + request}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s scriptTest) store(names ...string) {
	s.Helper()
	for _, name := range names {
		if out, err := s.run(name+" 4", "data", "bin/store", "copies", "2"); err != nil {
			s.Fatalf("%s: %v: %s", name, err, out)
		}
	}
}

func (s scriptTest) holds(want ...string) {
	s.Helper()
	entries, _ := os.ReadDir(filepath.Join(s.dir, "copies"))
	var got []string
	for _, entry := range entries {
		if entry.Name() != ".lock" {
			got = append(got, strings.TrimSuffix(entry.Name(), sealedSuffix))
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		s.Errorf("the worker has %q, want %q", got, want)
	}
}

func TestKclOpensWhatTheControlPlaneSendsPastAWorkerThatIsDown(t *testing.T) {
	s, keys, name, archive := newScriptTest(t), testKeys(t, "ours"), day(1, "timer"), nodeArchive(t)
	login, _ := DeriveLogin("ours")
	var recipients []Recipient
	for n := range byte(2) {
		recipients = append(recipients, Recipient{fmt.Sprint("node-", n+1), netip.AddrFrom4([4]byte{192, 0, 2, n + 1}), "ssh-ed25519 AAAA"})
	}
	for _, file := range SenderConfig(keys, login, recipients).Files {
		s.write("config/"+filepath.Base(file.Path), file.Content)
	}
	s.write("snapshots/"+name+plainSuffix, string(archive))
	out, err := s.run("", "", "bin/send", "config", "snapshots/"+name+plainSuffix)
	if err == nil || !strings.Contains(out, "could not copy the snapshot to node-1: No route to host") || !strings.Contains(out, "copied it to node-2") {
		t.Fatalf("got %v: %s", err, out)
	}
	content, _ := os.ReadFile(filepath.Join(s.dir, "copies", name+sealedSuffix))
	if plain, err := opened(keys, name, content); err != nil || !bytes.Equal(plain, archive) {
		t.Errorf("the copy does not open as the snapshot: %v", err)
	}
}

func TestTheLoginCanOnlyStoreAWholeSnapshot(t *testing.T) {
	s, name := newScriptTest(t), day(1, "timer")
	for _, request := range []string{"", "sh", name, name + " 0", name + " 4; id", name + " 4\nid", "../" + name + " 4", name + "/../../x 4", name + " 5"} {
		if out, err := s.run(request, "data", "bin/store", "copies", "2"); err == nil {
			t.Errorf("%q was accepted: %s", request, out)
		}
	}
	s.holds()
}

func TestAWorkerKeepsTheEssentialSnapshotsAndFewOthers(t *testing.T) {
	s, names := newScriptTest(t), []string{day(1, "checkpoint"), day(2, "checkpoint"), day(3, "timer"), day(4, "timer"), day(5, "timer")}
	for n := 6; n < 18; n++ {
		names = append(names, day(n, fmt.Sprint("before-upgrade-v", n/4)))
	}
	s.store(names...)
	s.holds(append(essential(names), day(2, "checkpoint"), day(4, "timer"))...)
}

func TestAWorkerThatIsShortOfSpaceKeepsItsNewestCopy(t *testing.T) {
	s := newScriptTest(t)
	s.store(day(1, "timer"), day(2, "timer"))
	s.write("cost", "450")
	s.store(day(3, "checkpoint"))
	s.holds(day(2, "timer"), day(3, "checkpoint"))
	if out, err := s.run(day(4, "timer")+" 4", "data", "bin/store", "copies", "2"); err == nil || !strings.Contains(out, "too little free space") {
		t.Errorf("got %v: %s", err, out)
	}
	s.holds(day(2, "timer"), day(3, "checkpoint"))
}
