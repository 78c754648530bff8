package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox/api"
)

const minimal = "name: demo\nimage: debian-12\nflavor: m1.medium\n"

type result struct {
	exit           int
	stdout, stderr string
}

func (r result) String() string {
	return fmt.Sprintf("exit %d\nstdout: %s\nstderr: %s", r.exit, r.stdout, r.stderr)
}

// is demands an exit code, and each text somewhere in the output.
func (r result) is(t *testing.T, exit int, texts ...string) result {
	t.Helper()
	if r.exit != exit {
		t.Fatalf("want exit %d, got %s", exit, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			t.Fatalf("want %q in %s", text, r)
		}
	}
	return r
}

// lockedBuffer stands in for a file, which goroutines may share.
type lockedBuffer struct {
	sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.buffer.String()
}

// sharedSigningKey saves each of the many creates from generating an RSA key. The scripts run kcl without it.
var sharedSigningKey = sync.OnceValues(pki.NewSigningKey)

func runWith(p Process, env map[string]string) result {
	p.NewSigningKey = sharedSigningKey
	var stdout, stderr lockedBuffer
	p.Getenv, p.Stdout, p.Stderr = func(name string) string { return env[name] }, &stdout, &stderr
	return result{Run(p), stdout.String(), stderr.String()}
}

func run(env map[string]string, args ...string) result {
	return runWith(Process{Args: append([]string{}, args...)}, env)
}

// interceptor may answer a request in the cloud's place, or pass it on.
type interceptor func(w http.ResponseWriter, r *http.Request, cloud http.Handler)

// world is the sandbox's APIs with no machines, and a user with a clouds.yaml.
type world struct {
	*testing.T
	cloud   *api.Cloud
	server  *httptest.Server
	env     map[string]string
	signals chan os.Signal
	empty   []api.Resource

	mu sync.Mutex
	// writes holds each request that may change something, with its body.
	writes    []string
	intercept interceptor
}

func newWorld(t *testing.T, options api.Options) *world {
	t.Parallel()
	return startWorld(t, options)
}

// profile returns the options of the sandbox's named kinds of cloud.
func profile(t *testing.T, names ...string) api.Options {
	options, err := api.Profile(names...)
	if err != nil {
		t.Fatal(err)
	}
	return options
}

func startWorld(t *testing.T, options api.Options) *world {
	options.FilesDir = t.TempDir()
	w := &world{T: t, cloud: api.New(options), signals: make(chan os.Signal, 2)}
	w.server, w.empty = httptest.NewUnstartedServer(w), w.cloud.Resources()
	if w.server.TLS = w.cloud.TLSConfig(); w.server.TLS != nil {
		w.server.Config.ErrorLog = log.New(io.Discard, "", 0)
		w.server.StartTLS()
	} else {
		w.server.Start()
	}
	t.Cleanup(func() {
		w.server.Close()
		w.cloud.Close()
	})
	dir := t.TempDir()
	w.env = map[string]string{"KCL_HOME": filepath.Join(dir, "state"), "OS_CLIENT_CONFIG_FILE": filepath.Join(dir, "clouds.yaml"), "OS_CLOUD": api.MemberCloud}
	clouds, err := w.cloud.CloudsYAML(w.server.URL, map[string]any{
		"identity": map[string]any{"trusteeAdmin": api.TrusteeAdminCloud, "trusteeDomain": api.TrusteeDomain},
	})
	w.check(err)
	w.editClouds(func(string) string { return string(clouds) })
	return w
}

func (w *world) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	w.mu.Lock()
	if isWrite(r) {
		w.writes = append(w.writes, r.Method+" "+r.URL.Path+" "+string(body))
	}
	intercept := w.intercept
	w.mu.Unlock()
	if intercept == nil {
		w.cloud.ServeHTTP(rw, r)
		return
	}
	intercept(rw, r, w.cloud)
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/auth/tokens")
}

func (w *world) interceptWith(intercept interceptor) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.intercept = intercept
}

// answersWith gives that status to every request under a path.
func (w *world) answersWith(prefix string, status int) {
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if strings.HasPrefix(r.URL.Path, prefix) {
			rw.WriteHeader(status)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
}

// takeWrites returns the writes since the last call.
func (w *world) takeWrites() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	writes := w.writes
	w.writes = nil
	return writes
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) clouds() string {
	text, _ := os.ReadFile(w.env["OS_CLIENT_CONFIG_FILE"])
	return string(text)
}

func (w *world) editClouds(edit func(string) string) {
	w.check(os.WriteFile(w.env["OS_CLIENT_CONFIG_FILE"], []byte(edit(w.clouds())), 0o600))
}

func (w *world) kcl(args ...string) result { return run(w.env, args...) }

// create runs as far as a cloud with no machines can go.
func (w *world) create(file string, flags ...string) result {
	args := append([]string{"create", "-f", "-", "--yes", "--until", "servers"}, flags...)
	return runWith(Process{Args: args, Stdin: strings.NewReader(file), Signals: w.signals}, w.env)
}

// session logs in as someone who works beside kcl.
func (w *world) session(name string) *cloud.Session {
	config, err := cloud.LoadConfig(func(name string) string { return w.env[name] })
	w.check(err)
	entry, err := config.Entry(name, "")
	w.check(err)
	session, err := entry.Connect(w.Context(), slog.New(slog.DiscardHandler))
	w.check(err)
	return session
}

// added lists the resources of a kind that were not there at the start.
func (w *world) added(kind string) []api.Resource {
	return slices.DeleteFunc(w.cloud.Resources(), func(r api.Resource) bool { return r.Kind != kind || slices.Contains(w.empty, r) })
}

// get reads an API as the member does, and decodes the list that it answers with.
func get[T any](w *world, client *gophercloud.ServiceClient, key string, path ...string) []T {
	w.Helper()
	var body map[string]json.RawMessage
	response, err := client.Get(w.Context(), client.ServiceURL(path...), &body, nil)
	w.check(err)
	w.check(response.Body.Close())
	var items []T
	w.check(json.Unmarshal(body[key], &items))
	return items
}

// counts demands how many of each kind were added.
func (w *world) counts(want map[string]int) {
	w.Helper()
	for kind, count := range want {
		if got := w.added(kind); len(got) != count {
			w.Errorf("want %d of the kind %s, got %v", count, kind, got)
		}
	}
}

func (w *world) hasOnly(want []api.Resource) {
	w.Helper()
	if diff := cmp.Diff(want, w.cloud.Resources()); diff != "" {
		w.Fatalf("the cloud's resources differ:\n%s", diff)
	}
}

func (w *world) isUntouched() {
	w.Helper()
	if writes := w.takeWrites(); len(writes) > 0 {
		w.Errorf("the cloud was sent: %q", writes)
	}
	if _, err := os.Stat(filepath.Join(w.env["KCL_HOME"], "clusters")); err == nil {
		w.Error("state was written")
	}
}
