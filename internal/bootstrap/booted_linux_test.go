package bootstrap

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The unit's real script runs here, with a temporary directory as the volatile one.
func TestOneFailedCopyEndsNoOtherAndTheTrustStoreIsRebuilt(t *testing.T) {
	kept, volatile := t.TempDir(), t.TempDir()
	files := []File{
		Text(volatile+"/blocked/a", "a"), Secret(volatile+"/new/ it's $(a) *\\n", "\r\x00%s"), Secret(volatile+"/not-sent-yet", ""),
	}
	list := Text("/list", files[0].Path+"\n"+files[1].Path+"\n"+files[2].Path+"\n")
	for _, f := range []File{files[0], files[1], list} {
		if err := os.MkdirAll(filepath.Dir(kept+f.Path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(kept+f.Path, []byte(f.Content), f.Mode); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(volatile+"/blocked", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	script := exec.Command("sh", "-c", filesScript)
	script.Env = append(os.Environ(), "KCL_KEPT="+kept, "KCL_LIST="+kept+"/list", "KCL_CA_UPDATE=echo trust rebuilt")
	if out, err := script.CombinedOutput(); err == nil || !strings.Contains(string(out), "trust rebuilt") || strings.Contains(string(out), "not-sent-yet") {
		t.Errorf("error %v, output %s", err, out)
	}
	content, _ := os.ReadFile(files[1].Path)
	if info, err := os.Stat(files[1].Path); err != nil || info.Mode() != 0o600 || string(content) != files[1].Content {
		t.Errorf("content %q, error %v", content, err)
	}
}
