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
	"strings"
	"testing"
	"testing/synctest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	sequences = flag.Uint64("sequences", 200, "how many sequences to run")
	steps     = flag.Bool("steps", false, "print each change and wait of every command")
)

func TestSimulatedSequences(t *testing.T) {
	// The sequences make much garbage and keep little.
	previous := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(previous) })
	for i := range *sequences {
		runSequence(t, *firstSeed+i)
	}
}

// TestAFewSequences is for the race detector, under which scripts/unit.sh does not run the test above.
func TestAFewSequences(t *testing.T) {
	for _, seed := range []uint64{1, 5, 6, 12} {
		runSequence(t, seed)
	}
}

func runSequence(t *testing.T, seed uint64) {
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		t.Parallel()
		log, dir := &history{}, stateDir(t)
		// This is deferred so that the sequence is also printed if synctest panics over a deadlock.
		defer func() {
			if t.Log("\n" + strings.Join(log.lines, "\n")); log.failed {
				t.Errorf("Seed %d failed. To replay it: go test ./internal/testkit/sim -run Simulated -v -seed %[1]d -sequences 1 -steps", seed)
			}
		}()
		synctest.Test(t, func(t *testing.T) {
			s, err := newSite(dir, log)
			if err != nil {
				t.Fatal(err)
			}
			defer s.close()
			(&sequence{history: log, site: s, random: rand.New(rand.NewPCG(seed, 0)), verbose: *steps}).play()
		})
	})
}

// stateDir is in memory where the OS has such a directory, because kcl syncs every file of its state to the disk.
func stateDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "kcl-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
