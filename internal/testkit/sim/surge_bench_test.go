//go:build bench

package sim

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/fakecluster"
)

// A public cloud, as it is seen from elsewhere, and pods that use Kubernetes' default grace period.
const (
	buildTime = 10 * time.Second
	bootTime  = 60 * time.Second
	drainTime = 30 * time.Second
)

func publicCloud(s *site, options *api.Options) {
	options.Quota = map[string]int{"instances": -1, "cores": -1, "ram": -1, "port": -1, "server_group_members": -1}
	options.RateLimit, options.BuildTime, options.DeleteTime = 20, buildTime, 3*time.Second
	s.world.Timing = fakecluster.Timing{Boot: bootTime - buildTime, PodStop: drainTime, Latency: 30 * time.Millisecond}
	s.latency = func(r *http.Request) time.Duration {
		if r.Method == http.MethodGet {
			return 100 * time.Millisecond
		}
		return 500 * time.Millisecond
	}
}

// TestBenchmarkSurge is a test only because a simulated clock needs a testing.T. All of its times are simulated.
func TestBenchmarkSurge(t *testing.T) {
	const workers, batches = 100, 4
	simulateOn(t, 1, publicCloud, func(q *sequence) {
		q.play(kubernetesFile(1, workers), func() {
			q.site.change(func() { q.site.world.Deploy(2 * workers) })
			seen := q.watchWorkers(func() { q.finish(replaceWorkersCommand("25%"), false) })
			least := batches * (bootTime + drainTime)
			fmt.Printf("BenchmarkSurge %.1f replace-s %.0f least-s %.3f replace-s/least-s %d least-in-service %d most-workers\n",
				q.lastRunTook.Seconds(), least.Seconds(), q.lastRunTook.Seconds()/least.Seconds(), seen.inService, seen.servers)
			q.checkAgreement()
		})
	})
}
