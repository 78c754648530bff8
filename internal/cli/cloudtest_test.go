package cli

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// testCloud runs the test, and returns its report too. A cloud without machines cannot pass it.
func (w *world) testCloud(flags ...string) (result, string) {
	path := filepath.Join(w.TempDir(), "report.txt")
	r := runWith(Process{Args: append([]string{"cloud", "test", "--yes", "--report", path}, flags...), Signals: w.signals}, w.env)
	text, _ := os.ReadFile(path)
	return r, string(text)
}

func (w *world) failServers() {
	w.check(w.cloud.Inject(api.Fault{Kind: api.FaultServerError}))
}

func TestCloudTestShowsItsPlanAndQuotaFirst(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.env["KCL_CLUSTER"] = "production"
	w.kcl("cloud", "test", "--dry-run").is(t, 0, "create cluster kcl-test-", "2 × m1.medium, debian-12", "NEEDED")
	w.kcl("cloud", "test", "--dry-run", "-f", dirWith(t, "c.yaml", minimal+"workers: []\ndeletionProtection: true\n"), "--flavor", "m1.large").
		is(t, 0, "create cluster kcl-test-", "2 × m1.large")
	w.kcl("cloud", "test").is(t, 2, "--yes")
	w.kcl("cloud", "test", "-c", "demo").is(t, 2, "its own cluster")
	w.kcl("cloud", "test", "--yes", "--report", w.env["OS_CLIENT_CONFIG_FILE"]).is(t, 2, "could not create the report")
	w.isUntouched()
}

func TestCloudTestNamesTheCauseOfAFailureAndCleansUp(t *testing.T) {
	w := newWorld(t, quickProfile(t, ""))
	w.failServers()
	r, text := w.testCloud()
	r.is(t, 1, "the test failed at create", api.ServerFault)
	w.hasOnly(w.empty)
	for _, want := range []string{": failed\n", strings.Replace(api.ServerFault, api.MemberCloud, "CLOUD", 1), "delete passed", "no leaks passed", "volume skipped"} {
		if !strings.Contains(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' }), " "), want) {
			t.Errorf("the report lacks %q:\n%s", want, text)
		}
	}
	for _, private := range []string{"127.0.0.1", "demo", w.session(api.MemberCloud).Project.ID} {
		if strings.Contains(text, private) {
			t.Errorf("the report has %q:\n%s", private, text)
		}
	}
}

func TestCloudTestCleansUpAfterAnInterrupt(t *testing.T) {
	w := newWorld(t, quickProfile(t, ""))
	// No server ever runs, so kcl dials no address.
	w.failServers()
	interrupt := sync.OnceFunc(func() { w.signals <- os.Interrupt })
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/routers") {
			interrupt()
		}
		cloud.ServeHTTP(rw, r)
	})
	r, text := w.testCloud()
	if r.is(t, 130); !strings.Contains(text, "interrupted") {
		t.Errorf("the report is:\n%s", text)
	}
	w.hasOnly(w.empty)
}

func TestCloudTestKeepsAFailedClusterOnRequestAndReportsAFailedDelete(t *testing.T) {
	w := newWorld(t, quickProfile(t, ""))
	w.failServers()
	r, _ := w.testCloud("--keep")
	_, command, _ := strings.Cut(r.is(t, 1, "The cluster is kept").stderr, "To delete it, run `kcl ")
	command, _, _ = strings.Cut(command, "`")
	w.kcl(append(strings.Fields(command), "--yes")...).is(t, 0, "is deleted")
	w.hasOnly(w.empty)

	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/os-server-groups/") {
			rw.WriteHeader(http.StatusNoContent)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	r, _ = w.testCloud()
	r.is(t, 1, "could not delete the test's cluster", "the cloud still shows server group", "still exists")
}

func TestCloudTestLeavesOutWhatARunningClusterMayUse(t *testing.T) {
	w := newWorld(t, api.Options{})
	const inUse = "addons: {manifests: [absent.yaml]}\nbackup: {objectStorage: {container: production}}\nflannel: {etcdEndpoints: ['https://etcd.invalid:2379']}\n"
	r := w.kcl("cloud", "test", "--dry-run", "-f", dirWith(t, "c.yaml", minimal+inUse)).is(t, 0)
	if strings.Contains(r.String(), "production") || strings.Contains(r.String(), "etcd.invalid") {
		t.Errorf("the test would use the other cluster's storage: %s", r)
	}
}

// The request that created the network takes effect a second time, once the delete has erased the state.
func TestCloudTestReportsALeak(t *testing.T) {
	w := newWorld(t, quickProfile(t, ""))
	w.failServers()
	var (
		creation atomic.Pointer[http.Request]
		replay   sync.Once
	)
	home := state.Home(w.env["KCL_HOME"])
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/networks") {
			body, again := sure(io.ReadAll(r.Body)), r.Clone(context.WithoutCancel(r.Context()))
			r.Body, again.Body = io.NopCloser(bytes.NewReader(body)), io.NopCloser(bytes.NewReader(body))
			creation.Store(again)
		} else if stores, err := home.List(""); err == nil && len(stores) == 0 && creation.Load() != nil {
			replay.Do(func() { cloud.ServeHTTP(httptest.NewRecorder(), creation.Load()) })
		}
		cloud.ServeHTTP(rw, r)
	})
	_, text := w.testCloud()
	for _, want := range []string{"delete passed", "no leaks failed", "network " + w.added("network")[0].ID} {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("the report lacks %q:\n%s", want, text)
		}
	}
}
