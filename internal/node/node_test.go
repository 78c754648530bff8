//go:build linux

package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
)

func hostile() []string {
	return []string{"", "a b", "it's", `"$(exit 1)"`, "`x`", "*", "~", "a=b", "=x", "{a,b}", "#", `\`, "集群", "a\nb", "-n"}
}

func TestQuotedWordsComeBackUnchanged(t *testing.T) {
	for _, word := range hostile() {
		if got, err := exec.Command("sh", "-c", Quote("printf", "[%s]", word)).Output(); err != nil || string(got) != "["+word+"]" {
			t.Errorf("%q came back as %q, error %v", word, got, err)
		}
	}
}

func shell(script string) error {
	cmd := exec.Command("sh", "-s")
	cmd.Stdin = strings.NewReader(script)
	return cmd.Run()
}

func TestPutWritesAnyNameAndContent(t *testing.T) {
	for _, text := range hostile() {
		file := bootstrap.Secret(filepath.Join(t.TempDir(), "new", "f"+text), text+"\x00\xff")
		if err := shell(braced(put(file))); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		content, _ := os.ReadFile(file.Path)
		if info, err := os.Stat(file.Path); err != nil || string(content) != file.Content || info.Mode() != 0o600 {
			t.Errorf("%q: content %q, error %v", text, content, err)
		}
	}
}

func TestDescribeKeepsTheOrderOfAnyNames(t *testing.T) {
	dir := t.TempDir()
	var paths, want []string
	for i, text := range hostile() {
		file := bootstrap.File{Path: filepath.Join(dir, "f"+text), Mode: os.FileMode(0o600 + i), Content: text}
		if err := shell(braced(put(file))); err != nil {
			t.Fatal(err)
		}
		paths, want = append(paths, file.Path, file.Path+"-not"), append(want, checksumOf(file).String(), "absent")
	}
	if out, err := exec.Command("sh", "-c", syncScript+"describe "+Quote(paths...)).Output(); err != nil || string(out) != strings.Join(want, "\n")+"\n" {
		t.Errorf("got %s, error %v", out, err)
	}
}

func TestPutThatIsCutShortKeepsTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	script := braced(put(bootstrap.Secret(path, "a new key")))
	// The last byte is the newline, without which the call is still whole.
	for end := len(syncScript); end < len(script)-1; end++ {
		_ = shell(script[:end]) // Most cuts are errors, and none may do harm.
		if content, _ := os.ReadFile(path); string(content) != "old" {
			t.Fatalf("%q left %q", script[len(syncScript):end], content)
		}
	}
}

func TestJournalFieldsInEveryForm(t *testing.T) {
	for value, want := range map[string]string{`"text"`: "text", `[27, 255, 104]`: "\x1b\xffh", `["first", "second"]`: "first", `null`: ""} {
		entry, ok := parseEntry("node-0", []byte(`{"__CURSOR": "c", "__REALTIME_TIMESTAMP": "2000000", "MESSAGE": `+value+`}`))
		if !ok || entry.Message != want || entry.Time.Unix() != 2 || entry.Priority != PriorityInfo {
			t.Errorf("%s gave %+v", value, entry)
		}
	}
	if _, ok := parseEntry("node-0", []byte(`{"__CURSOR": "c", "MESS`)); ok {
		t.Error("half a line was accepted")
	}
}

func TestAUnitThatWasNeverStartedHasFailed(t *testing.T) {
	for name, test := range map[string]struct {
		state, job, left, checked string
		failed                    bool
	}{
		"it requires a missing unit": {"inactive", "", "0", "0", true},
		"it exited badly":            {"failed", "", "5", "5", true},
		"it waits for its turn":      {"inactive", "7", "0", "0", false},
		"its condition is not met":   {"inactive", "", "0", "5", false},
		"it has run to its end":      {"inactive", "", "5", "5", false},
		"it runs":                    {"active", "", "0", "0", false},
	} {
		u := unitState(map[string]string{"ActiveState": test.state, "Job": test.job, "InactiveExitTimestampMonotonic": test.left, "ConditionTimestampMonotonic": test.checked})
		if u.failed() != test.failed {
			t.Errorf("%s: failed is %t", name, u.failed())
		}
	}
}

func TestOnlyAStartIsJoined(t *testing.T) {
	for state, joined := range map[string]bool{"inactive": true, "activating": true, "reloading": false, "active": false, "deactivating": false} {
		if (UnitState{ActiveState: state, HasJob: true}).starting() != joined || (UnitState{ActiveState: state}).starting() {
			t.Errorf("%s: want %t with a job, and false with none", state, joined)
		}
	}
}
