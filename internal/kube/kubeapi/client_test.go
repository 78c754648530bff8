package kubeapi

import (
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/testkit/kubefake"
)

func TestAnAnswerThatBreaksOffIsTransient(t *testing.T) {
	api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		w.WriteHeader(http.StatusOK)
	}))
	if err := Classify(api.Core.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()); !failure.Is(err, failure.Transient) {
		t.Errorf("got %v", err)
	}
	if end := kubefake.Converge(t, Connector(func() (*Client, error) { return api, nil }).Check(ServerReady)); !strings.HasPrefix(end, "the API server (") {
		t.Errorf("the wait for the API server ends with %q", end)
	}
}

func TestAWriteThatAFullEtcdRefusesAdvisesRepair(t *testing.T) {
	err := Classify(apierrors.NewInternalError(errors.New("etcdserver: mvcc: database space exceeded")))
	if failure.Is(err, failure.Transient) || !strings.Contains(failure.Describe(err).Fix, "`kcl repair`") {
		t.Errorf("got %+v", failure.Describe(err))
	}
}

func TestDeprecatedAPIsAreReadFromTheMetrics(t *testing.T) {
	api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="networking.k8s.io",removed_release="1.37",resource="servicecidrs",subresource="status",version="v1beta1"} 1
apiserver_request_total{group="",resource="pods",version="v1"} 7
`)
	}))
	want := []DeprecatedAPI{{Name: "v1 endpoints"}, {Name: "networking.k8s.io/v1beta1 servicecidrs/status", RemovedIn: "1.37"}}
	if got, err := api.DeprecatedAPIs(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestARewriteKeepsUnknownFieldsAndNamesTheSecretThatWasRejected(t *testing.T) {
	const stored = `{"kind":"Secret","fieldOfALaterRelease":1}`
	var written sync.Map
	api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		switch status := map[string]int{"gone": http.StatusNotFound, "changed": http.StatusConflict, "rejected": http.StatusForbidden}[name]; {
		case r.Method == http.MethodPut && status != 0:
			w.WriteHeader(status)
			return
		case r.Method == http.MethodPut:
			written.Store(name, string(body))
		}
		_, _ = io.WriteString(w, stored)
	}))
	if err := api.RewriteSecrets(t.Context(), []string{"a/gone", "a/changed"}); err != nil {
		t.Error(err)
	}
	err := api.RewriteSecrets(t.Context(), []string{"a/rejected", "a/plain"})
	if body, _ := written.Load("plain"); body != stored || err == nil || !strings.Contains(err.Error(), "a/rejected") {
		t.Errorf("wrote %v, and got %v", body, err)
	}
}
