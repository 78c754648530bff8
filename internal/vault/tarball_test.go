package vault

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.com/kcl/internal/failure"
)

func TestTarballSparesAFileThatAppearsMeanwhile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "b.tar.gz")
	tarball, err := NewTarball(path, "b", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("theirs"), 0o600); err != nil {
		t.Fatal(err)
	}
	err = tarball.Finish()
	tarball.Close()
	content, _ := os.ReadFile(path)
	left, _ := os.ReadDir(dir)
	if !failure.Is(err, failure.Refused) || string(content) != "theirs" || len(left) != 1 {
		t.Errorf("got %v, %q, and the files %v", err, content, left)
	}
}
