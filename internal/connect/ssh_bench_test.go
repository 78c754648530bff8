package connect_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/ops/logs"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/figures"
	"example.com/kcl/internal/testkit/fixture"
)

const (
	slowHost  = "node-1"
	slowDelay = 3 * time.Second
	followFor = 5 * time.Second
)

// BenchmarkSSH gives hosts their keys and files, and then follows all their journals. The memory includes the hosts' own.
func BenchmarkSSH(b *testing.B) {
	t := figures.Set{}
	for range 3 {
		for _, run := range []sshRun{{"100", 100, commandTime}, {"500", 500, commandTime}, {"500-one-slow", 500, slowDelay}} {
			run.measure(b, t)
		}
	}
	t.Report(b)
	for _, figure := range []string{"deliver-s", "MB"} {
		t.Ratio(b, "500-"+figure, "100-"+figure)
	}
	for _, figure := range []string{"deliver-s", "lines"} {
		t.Ratio(b, "500-one-slow-"+figure, "500-"+figure)
	}
}

type sshRun struct {
	name  string
	hosts int
	// delay is that of slowHost, which no figure covers.
	delay time.Duration
}

func (r sshRun) measure(b *testing.B, t figures.Set) {
	defer awaitGoroutines(b, runtime.NumGoroutine())
	before := liveMegabytes()
	store, hosts := r.cluster(b)
	defer hosts.listener.Close()
	env := session.Env{Getenv: func(string) string { return "" }, Log: slog.New(slog.DiscardHandler)}
	nodes := env.Clients(store)
	defer nodes.Close()
	t.Add(r.name+"-deliver-s", deliver(b, nodes).Seconds())
	t.Add(r.name+"-logins-at-once", hosts.loggingIn.peak())

	ctx, cancel := context.WithTimeout(b.Context(), followFor)
	defer cancel()
	lines, megabytes := map[string]int{}, make(chan float64, 1)
	time.AfterFunc(followFor-time.Second, func() { megabytes <- liveMegabytes() })
	_ = logs.Read(ctx, (&existing.Cluster{Store: nodes.Store, Clients: nodes, Env: env}), logs.Request{ // It ends with its context's error.
		Query: node.Query{Follow: true}, Note: func(note string) { b.Error(note) },
		Line: func(entry node.Entry) error { lines[entry.Node]++; return nil },
	})
	delete(lines, slowHost)
	if len(lines) != r.hosts-1 {
		b.Fatalf("%d hosts were heard", len(lines))
	}
	t.Add(r.name+"-lines", float64(slices.Min(slices.Collect(maps.Values(lines)))))
	t.Add(r.name+"-MB", <-megabytes-before)
	t.Add(r.name+"-connections", hosts.connections.peak())
	t.Add(r.name+"-tcp", hosts.direct.peak())
}

// deliver returns when the last host but the slow one had its secrets.
func deliver(b *testing.B, nodes *connect.Clients) (took time.Duration) {
	c, began := converge.NewHosts(nodes), time.Now()
	booted := c.Graph.Add(engine.Step{ID: "booted", Check: engine.Nothing})
	for i, contact := range c.Contact(slices.Repeat([]*engine.Step{booted}, len(c.Clients.Nodes)), nil) {
		c.Secrets(c.Clients.Nodes[i]).After(contact)
	}
	fixture.Must(0, engine.Run(b.Context(), c.Graph, engine.Options{Events: func(e engine.Event) {
		if e.Kind == engine.StepDone && e.Node != slowHost {
			took = e.Time.Sub(began)
		}
	}}))
	return took
}

// cluster saves a state whose servers have booted, behind a bastion, which is the only host with a port.
func (r sshRun) cluster(b *testing.B) (*state.Store, *mockNetwork) {
	hosts, dir, key := &mockNetwork{hosts: map[string]*mockHost{}}, b.TempDir(), fixture.Must(pki.NewSSHKey())
	listener, bastion := fixture.Must(net.Listen("tcp", "127.0.0.1:0")), hosts.add("bastion", key.Private)
	hosts.listener = listener
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer hosts.direct.open()()
				bastion.serve(conn)
			}()
		}
	}()
	fixture.Must(0, os.WriteFile(filepath.Join(dir, "key"), []byte(key.Private), 0o600))
	file := fixture.Must(clusterfile.Resolve(spec.Defaults(), nil, fixture.Must(clusterfile.Parse("file", strings.NewReader(fmt.Sprintf(
		"name: big\nimage: debian-12\nflavor: f\nnetwork: {subnet: 10.0.0.0/20}\nflannel: {network: 10.128.0.0/13}\nworkers: [{count: %d}]\n"+
			"access: {bastion: {host: 127.0.0.1, port: %d, user: me, identityFile: %q, hostKey: %q}}",
		r.hosts-1, listener.Addr().(*net.TCPAddr).Port, filepath.Join(dir, "key"), key.Public))))))
	all := fixture.Placeholders(file)
	fixture.Must(0, keygen.AddSigningKey(fixture.Store(all[0]), pki.NewSigningKey))
	store := state.Home(dir).Draft(fixture.Store(all[0]).Cluster())
	for _, m := range all {
		record := state.Node{Address: m.Record().Address, ServerID: m.Name, OneTimeKey: fixture.Must(pki.NewSSHKey())}
		fixture.Must(0, store.UpdateNode(m.Name, func(n *state.Node) { *n = record }))
		if host := hosts.add(m.DialAddress().String(), record.OneTimeKey.Private); m.Name == slowHost {
			host.delay = r.delay
		}
	}
	return fixture.Must(store, store.Persist()), hosts
}

// awaitGoroutines keeps one run's memory out of the next one's, and shows that nothing is left running.
func awaitGoroutines(b *testing.B, count int) {
	for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > count; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%d goroutines are left over", runtime.NumGoroutine()-count)
		}
	}
}

func liveMegabytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc+stats.StackInuse) / 1e6
}
