//go:build linux && bench

package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/figures"
)

// A public cloud, as it is seen from elsewhere.
const (
	rateLimit    = 20
	readLatency  = 100 * time.Millisecond
	writeLatency = 500 * time.Millisecond
	buildTime    = 10 * time.Second
	deleteTime   = 3 * time.Second
)

// distant delays the answers of a handler.
func distant(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&lateWriter{ResponseWriter: w, write: r.Method != http.MethodGet}, r)
	})
}

type lateWriter struct {
	http.ResponseWriter
	write, begun bool
}

func (w *lateWriter) WriteHeader(status int) {
	if w.begun = true; w.write && status != http.StatusTooManyRequests {
		time.Sleep(writeLatency)
	} else {
		time.Sleep(readLatency)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *lateWriter) Write(p []byte) (int, error) {
	if !w.begun {
		w.WriteHeader(http.StatusOK)
	}
	return w.ResponseWriter.Write(p)
}

// BenchmarkScale makes and removes the cloud's resources for many nodes.
func BenchmarkScale(b *testing.B) {
	t := figures.Set{}
	for _, nodes := range []int{100, 1000} {
		createAndDelete(b, t, nodes)
	}
	t.Report(b)
	for _, verb := range []string{"create", "delete"} {
		t.Ratio(b, verb+"-1000-s", verb+"-1000-least-s")
		for _, unit := range []string{"s", "requests", "MB"} {
			t.Ratio(b, verb+"-1000-"+unit, verb+"-100-"+unit)
		}
	}
}

func createAndDelete(b *testing.B, t figures.Set, nodes int) {
	cloud := api.New(api.Options{
		RateLimit: rateLimit, BuildTime: buildTime, DeleteTime: deleteTime,
		Quota: map[string]int{"instances": -1, "cores": -1, "ram": -1, "port": -1, "server_group_members": -1},
	})
	defer cloud.Close()
	var requests figures.Requests
	server := httptest.NewServer(requests.Around(distant(cloud)))
	defer server.Close()
	clouds, err := cloud.CloudsYAML(server.URL, nil)
	check(b, err)
	d, before := desk(b.TempDir()), cloud.Resources()
	d.write(b, "clouds.yaml", string(clouds))
	d.write(b, "spec.yaml", fmt.Sprintf("name: big\nimage: debian-12\nflavor: m1.medium\nnetwork: {subnet: 10.0.0.0/20}\n"+
		"flannel: {network: 10.128.0.0/13}\nworkers: [{count: %d}]\n", nodes-1))

	// Each server takes one request to Nova, beside what must come before the first and after the last.
	measure := func(beside time.Duration, args ...string) {
		took, name := d.kcl(b, args...), fmt.Sprint(args[0], "-", nodes)
		t.Add(name+"-s", took.seconds)
		t.Add(name+"-least-s", float64(nodes)/rateLimit+beside.Seconds())
		t.Add(name+"-cpu-s", took.cpuSeconds)
		t.Add(name+"-MB", took.megabytes)
		t.Add(name+"-requests", float64(len(requests.Take())))
	}
	// A login, the network, the subnet and a port; then the server.
	measure(5*writeLatency+buildTime, "create", "--yes", "--until", "servers", "-f", "spec.yaml")
	if made := slices.DeleteFunc(cloud.Resources(), func(r api.Resource) bool { return r.Kind != "server" }); len(made) != nodes {
		b.Fatalf("there are %d servers", len(made))
	}
	// A login; then the server, its port and the network.
	measure(4*writeLatency+deleteTime, "delete", "big", "--yes")
	if left := cloud.Resources(); len(left) != len(before) {
		b.Fatalf("delete left %v", left)
	}
}
