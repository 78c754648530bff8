// The post-quantum key share would be made for each connection, and no fake server accepts it.
//
//go:debug tlsmlkem=0
package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	sequences = flag.Uint64("sequences", 0, "how many sequences to run (default 200, or 8 with -short or -race)")
	steps     = flag.Bool("steps", false, "print each change and wait of every command")
)

func sequenceCount() uint64 {
	build, _ := debug.ReadBuildInfo() // A test binary has it.
	switch {
	case *sequences > 0:
		return *sequences
	case testing.Short(), slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}):
		return 8
	}
	return 200
}

func TestRandomSequences(t *testing.T) {
	// The sequences make much garbage and keep little.
	previous := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(previous) })
	for i := range sequenceCount() {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			log, dir := &history{}, stateDir(t)
			synctest.Test(t, func(t *testing.T) {
				s, err := newSite(dir, log)
				if err != nil {
					t.Fatal(err)
				}
				defer s.close()
				(&sequence{history: log, site: s, random: rand.New(rand.NewPCG(seed, 0)), verbose: *steps}).play()
			})
			if t.Log("\n" + strings.Join(log.lines, "\n")); log.failed {
				t.Errorf("seed %d failed. To see its steps: go test ./internal/testkit/sim -v -seed %[1]d -sequences 1 -steps", seed)
			}
		})
	}
}

// stateDir is in memory where the system has such a directory, because kcl syncs every file of its state to the disk.
func stateDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "kcl-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
