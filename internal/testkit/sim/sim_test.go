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

	"example.com/kcl/internal/sandbox/api"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	sequences = flag.Uint64("sequences", 30, "how many sequences to run; make test runs 200")
	steps     = flag.Bool("steps", false, "print each change and wait of every command")
)

func TestSimulatedSequences(t *testing.T) {
	// The sequences make much garbage and keep little.
	previous := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(previous) })
	for i := range *sequences {
		runRandomSequence(t, *firstSeed+i)
	}
}

// TestAFewSequences is for the race detector, under which scripts/unit.sh does not run the test above. Seed 5 resumes a restore
// on a server that kcl has not contacted yet, and seed 47 repairs a worker that has broken during its update.
func TestAFewSequences(t *testing.T) {
	for _, seed := range []uint64{1, 5, 47} {
		runRandomSequence(t, seed)
	}
}

func runRandomSequence(t *testing.T, seed uint64) {
	t.Run(fmt.Sprint(seed), func(t *testing.T) {
		passed := simulate(t, seed, func(q *sequence) {
			steps := slices.Repeat([]func(){q.step}, commandsPerSequence)
			if seed%4 == 0 {
				steps[0] = q.sharedClusterStep
			}
			q.play(randomFile(q.random), steps...)
		})
		if !passed {
			t.Errorf("To replay this sequence: go test ./internal/testkit/sim -run Simulated -v -seed %d -sequences 1 -steps", seed)
		}
	})
}

// simulate runs one sequence on a new site, in parallel with other tests, and logs its history.
func simulate(t *testing.T, seed uint64, play func(*sequence), profiles ...string) (passed bool) {
	return simulateOn(t, seed, func(*site, *api.Options) {}, play, profiles...)
}

// simulateOn is simulate on a site that differs from the usual one.
func simulateOn(t *testing.T, seed uint64, adjust func(*site, *api.Options), play func(*sequence), profiles ...string) (passed bool) {
	t.Parallel()
	log, dir := &history{}, stateDir(t)
	// This is deferred so that the history is also printed if synctest panics over a deadlock.
	defer func() {
		if t.Log("\n" + strings.Join(log.lines, "\n")); log.failed {
			t.Fail()
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		s, err := newSite(dir, log, profiles, adjust)
		if err != nil {
			t.Fatal(err)
		}
		defer s.close()
		play(&sequence{history: log, site: s, random: rand.New(rand.NewPCG(seed, 0)), surges: rand.New(rand.NewPCG(seed, 1)), verbose: *steps})
	})
	return !log.failed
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
