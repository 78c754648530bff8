//go:build linux && bench

package bench

import (
	"testing"

	"example.com/kcl/internal/testkit/figures"
)

// BenchmarkStartUp runs where there is no network, and fails unless each command succeeds.
func BenchmarkStartUp(b *testing.B) {
	d, t := desk(b.TempDir()), figures.Set{}
	d.write(b, "spec.yaml", "name: demo\nimage: debian-12\nflavor: m1.medium\n")
	d.write(b, "clouds.yaml", "clouds: {sandbox: {auth: {auth_url: 'http://127.0.0.1:1/v3', token: t}}}\n")
	for range 50 {
		for _, args := range [][]string{{"version"}, {"--help"}, {"validate", "-f", "spec.yaml"}} {
			t.Add(args[0]+"-ms", 1000*d.kcl(b, args...).seconds)
		}
	}
	t.Report(b)
}
