//go:build linux && bench

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.com/kcl/internal/testkit/figures"
)

// BenchmarkStartUp runs where there is no network, and fails unless each command succeeds. It also reports the size of the released binary.
func BenchmarkStartUp(b *testing.B) {
	d, t := desk(b.TempDir()), figures.Set{}
	d.write(b, "spec.yaml", "name: demo\nimage: debian-12\nflavor: m1.medium\n")
	d.write(b, "clouds.yaml", "clouds: {sandbox: {auth: {auth_url: 'http://127.0.0.1:1/v3', token: t}}}\n")
	for range 50 {
		for _, args := range [][]string{{"version"}, {"--help"}, {"validate", "-f", "spec.yaml"}} {
			t.Add(args[0]+"-ms", 1000*d.kcl(b, args...).seconds)
		}
	}
	t.Add("binary-MB", strippedSize(b))
	t.Report(b)
}

// strippedSize builds kcl as scripts/dist.sh does, and returns its size in megabytes.
func strippedSize(b *testing.B) float64 {
	binary := filepath.Join(b.TempDir(), "kcl")
	build := exec.CommandContext(b.Context(), "go", "build", "-trimpath", "-ldflags", "-s -w", "-o", binary, "example.com/kcl/cmd/kcl")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", build, err, output)
	}
	info, err := os.Stat(binary)
	check(b, err)
	return float64(info.Size()) / 1e6
}
