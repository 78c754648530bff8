package executable

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
)

func write(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// build compiles an empty program that has kcl's package path.
func build(t *testing.T) []byte {
	t.Helper()
	dir := filepath.Dir(write(t, "go.mod", []byte("module "+mainPackage+"\n")))
	cmd := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", "kcl")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, _ := cmd.CombinedOutput()
	binary, err := os.ReadFile(filepath.Join(dir, "kcl"))
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

func archive(name string, content []byte) []byte {
	var buffer bytes.Buffer
	zipped := gzip.NewWriter(&buffer)
	files := tar.NewWriter(zipped)
	_ = files.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
	_, _ = files.Write(content)
	files.Close()
	zipped.Close()
	return buffer.Bytes()
}

func TestABinaryAndAReleasesArchiveGiveTheSameFile(t *testing.T) {
	binary := build(t)
	for _, path := range []string{write(t, "kcl", binary), write(t, "kcl.tar.gz", archive("kcl-1.0/kcl", binary))} {
		if file, err := Read(t.Context(), path); err != nil || !bytes.Equal(file.Content, binary) || file.Arch == "" {
			t.Errorf("%s gives %d bytes for %q: %v", path, len(file.Content), file.Arch, err)
		}
	}
}

func TestOtherFilesAreRefusedWithTheReason(t *testing.T) {
	own, _ := os.Executable()
	for path, want := range map[string]string{
		own: "not a kcl binary",
		write(t, "kcl", []byte("<html>Not found</html>")): "not a kcl binary",
		write(t, "kcl.tar.gz", []byte("<html></html>")):   "not the archive of a kcl release",
		write(t, "kcl.tar.gz", archive("README.md", nil)): "holds no file named kcl",
	} {
		if _, err := Read(t.Context(), path); !failure.Is(err, failure.BadInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q in %v", path, want, err)
		}
	}
}
