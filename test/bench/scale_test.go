//go:build linux && bench

package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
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

// BenchmarkScaleOfFile measures kcl's own work for a very large cluster file, on a cloud that answers at once.
func BenchmarkScaleOfFile(b *testing.B) {
	const pools, nodesPerPool, files = 200, 9, 500
	var file strings.Builder
	file.WriteString(largeCluster + "workers:\n")
	for i := range pools {
		fmt.Fprintf(&file, "- {name: pool-%d, count: %d}\n", i, nodesPerPool)
	}
	file.WriteString("files:\n")
	for i := range files {
		fmt.Fprintf(&file, "- {path: /etc/example/%d.conf, content: \"setting = %[1]d\\n\"}\n", i)
	}
	cloud := api.New(api.Options{Quota: noQuotas()})
	defer cloud.Close()
	took := serve(b, cloud, cloud, file.String()).kcl(b, "create", "--yes", "--until", "servers", "-f", "spec.yaml")
	expectServers(b, cloud, 1+pools*nodesPerPool)
	figures.Set{"create-s": {took.seconds}, "create-cpu-s": {took.cpuSeconds}, "create-MB": {took.megabytes}}.Report(b)
}

// largeCluster starts a cluster file whose CIDRs have room for 2,000 nodes.
const largeCluster = "name: big\nimage: debian-12\nflavor: m1.medium\nnetwork: {subnet: 10.0.0.0/20}\nflannel: {network: 10.128.0.0/13}\n"

func noQuotas() map[string]int {
	return map[string]int{"instances": -1, "cores": -1, "ram": -1, "port": -1, "server_groups": -1, "server_group_members": -1}
}

// serve serves the cloud through a handler, and returns a directory with its clouds.yaml and the cluster file.
func serve(b *testing.B, cloud *api.Cloud, handler http.Handler, file string) desk {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	clouds, err := cloud.CloudsYAML(server.URL, nil)
	check(b, err)
	d := desk(b.TempDir())
	d.write(b, "clouds.yaml", string(clouds))
	d.write(b, "spec.yaml", file)
	return d
}

func expectServers(b *testing.B, cloud *api.Cloud, count int) {
	if made := slices.DeleteFunc(cloud.Resources(), func(r api.Resource) bool { return r.Kind != "server" }); len(made) != count {
		b.Fatalf("there are %d servers", len(made))
	}
}

func createAndDelete(b *testing.B, t figures.Set, nodes int) {
	cloud := api.New(api.Options{RateLimit: rateLimit, BuildTime: buildTime, DeleteTime: deleteTime, Quota: noQuotas()})
	defer cloud.Close()
	var requests figures.Requests
	d := serve(b, cloud, requests.Around(distant(cloud)), fmt.Sprintf("%sworkers: [{count: %d}]\n", largeCluster, nodes-1))
	before := cloud.Resources()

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
	expectServers(b, cloud, nodes)
	// A login; then the server, its port and the network.
	measure(4*writeLatency+deleteTime, "delete", "big", "--yes")
	if left := cloud.Resources(); len(left) != len(before) {
		b.Fatalf("delete left %v", left)
	}
}
