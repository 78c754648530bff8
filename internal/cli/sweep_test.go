package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"example.com/kcl/internal/sandbox/api"
)

// cut is where a run ends, as if its process had died.
type cut struct {
	// write is a mutating request, as writeNames calls it.
	write string
	// handled lets the cloud carry the request out, and loses the reply.
	handled bool
}

// writeNames names requests so that every run has the same ones, in whatever order it sends them.
type writeNames map[string]int

func (seen writeNames) next(write string) string {
	fields := strings.Fields(write)
	kind := fields[0] + " " + regexp.MustCompile(`[0-9a-f-]{32,36}`).ReplaceAllString(fields[1], "ID")
	seen[kind]++
	return fmt.Sprintf("%s #%d", kind, seen[kind])
}

// cutsOf returns both cuts at each write since the last call.
func (w *world) cutsOf() (cuts []cut) {
	names := writeNames{}
	for _, write := range w.takeWrites() {
		name := names.next(write)
		cuts = append(cuts, cut{name, false}, cut{name, true})
	}
	return cuts
}

// runUntil ends a command at the cut. Nothing that it sends after that is heard.
func (w *world) runUntil(at cut, stdin string, args ...string) {
	var (
		mu         sync.Mutex
		dead, over bool
		tokens     = map[string]bool{}
		names      = writeNames{}
		signals    = make(chan os.Signal, 2)
	)
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		// A request of the dead run may arrive while the next one is under way.
		token := r.Header.Get("X-Auth-Token")
		switch {
		case over && (token == "" || !tokens[token]):
			cloud.ServeHTTP(rw, r)
			return
		case dead:
			panic(http.ErrAbortHandler)
		}
		tokens[token] = true
		if dead = isWrite(r) && names.next(r.Method+" "+r.URL.Path) == at.write; !dead {
			cloud.ServeHTTP(rw, r)
			return
		}
		if at.handled {
			cloud.ServeHTTP(httptest.NewRecorder(), r)
		}
		signals <- os.Interrupt
		signals <- os.Interrupt
		panic(http.ErrAbortHandler)
	})
	r := runWith(Process{Args: args, Stdin: strings.NewReader(stdin), Signals: signals}, w.env)
	mu.Lock()
	defer mu.Unlock()
	if over = true; !dead || r.exit == 0 {
		w.Fatalf("the run was not cut: %s", r)
	}
}

// withLookAlikes starts a cloud whose project holds things that a careless kcl would take for demo's.
func withLookAlikes(t *testing.T, profiles []string, rest string) *world {
	options := profile(t, profiles...)
	options.BuildTime, options.DeleteTime = time.Millisecond, time.Millisecond
	w := startWorld(t, options)
	w.create(strings.Replace(minimal, "demo", "demo-2", 1)+rest).is(t, 0)
	w.check(networks.Create(t.Context(), w.session(api.MemberCloud).Network, networks.CreateOpts{Name: "demo"}).Err)
	w.empty = w.cloud.Resources()
	w.takeWrites()
	return w
}

// census counts what was added, by kind, and demands that all else is still there.
func (w *world) census() map[string]int {
	now, counts := w.cloud.Resources(), map[string]int{}
	for _, r := range w.empty {
		if !slices.Contains(now, r) {
			w.Fatalf("%v, which is not the cluster's, is gone", r)
		}
	}
	for _, r := range now {
		if !slices.Contains(w.empty, r) {
			counts[r.Kind]++
		}
	}
	return counts
}

// sparesOthers demands that no write was aimed at a look-alike.
func (w *world) sparesOthers() {
	for _, write := range w.takeWrites() {
		path := strings.Fields(write)[1]
		for _, r := range w.empty {
			// The cluster's credential lives under its user.
			if r.Kind != "user" && strings.Contains(path, r.ID) {
				w.Errorf("%.100s touches %v", write, r)
			}
		}
	}
}

func TestACrashAtAnyWriteLeavesNoDuplicateAndNoLeak(t *testing.T) {
	t.Parallel()
	const oneWorker = "workers: [{count: 1}]\n"
	sweep(t, "own network, a trustee, and a pool with addresses, rules and a disk", nil,
		"workers: [{count: 1, floatingIPs: true, firewall: [{port: 80, from: 0.0.0.0/0}], volumes: [{name: images, size: 5, mount: /var/lib/containerd}]}]\n")
	sweep(t, "borrowed networks, volumes and an application credential", []string{"existing-network", "zero-disk"},
		oneWorker+"identity: {mode: application-credential}\nnetwork: {existing: office, additional: [storage]}")
}

func sweep(t *testing.T, name string, profiles []string, rest string) {
	file, clean := minimal+rest, withLookAlikes(t, profiles, rest)
	clean.create(file).is(t, 0)
	whole, createCuts := clean.census(), clean.cutsOf()
	clean.kcl("delete", "demo", "--yes").is(t, 0)
	deleteCuts := clean.cutsOf()
	t.Logf("%s: %d writes in a create, %d in a delete", name, len(createCuts)/2, len(deleteCuts)/2)

	create := []string{"create", "-f", "-", "--yes", "--until", "servers"}
	cases := map[string]func(*world){}
	for i := range max(len(createCuts), len(deleteCuts)) {
		inCreate, inDelete := createCuts[i%len(createCuts)], deleteCuts[i%len(deleteCuts)]
		cases[fmt.Sprint("again ", inCreate, inDelete)] = func(w *world) {
			w.runUntil(inCreate, file, create...)
			w.create(file).is(w.T, 0)
			if diff := cmp.Diff(whole, w.census()); diff != "" {
				w.Fatalf("the cluster differs from one made in one go:\n%s", diff)
			}
			w.runUntil(inDelete, "", "delete", "demo", "--yes")
			if i%4 >= 2 {
				w.env["KCL_HOME"] = w.TempDir()
			}
		}
		if inCreate.handled {
			cases[fmt.Sprint("half made, no state ", inCreate)] = func(w *world) {
				w.runUntil(inCreate, file, create...)
				w.env["KCL_HOME"] = w.TempDir()
			}
		}
	}
	// Runs spend most of their time waiting, so more go at once than there are CPUs.
	var workers sync.WaitGroup
	slots := make(chan *world, 6)
	for range cap(slots) {
		slots <- withLookAlikes(t, profiles, rest)
	}
	for title, play := range cases {
		w := <-slots
		workers.Go(func() {
			defer func() { slots <- w }()
			t.Run(title, func(t *testing.T) {
				w.T, w.env["KCL_HOME"] = t, t.TempDir()
				play(w)
				// A delete that was cut after its last write, and whose home is lost, has left no trace of the cluster.
				_, noHistory := os.Stat(filepath.Join(w.env["KCL_HOME"], "clusters"))
				w.kcl("delete", "demo", "--yes", fmt.Sprint("--ignore-not-found=", noHistory != nil && len(w.census()) == 0)).is(t, 0)
				w.hasOnly(w.empty)
				w.sparesOthers()
			})
		})
	}
	workers.Wait()
}
