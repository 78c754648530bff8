package kube

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"example.com/kcl/internal/engine"
)

// store is an API server that keeps JSON by path.
type store struct {
	*testing.T
	*API
	mu      sync.Mutex
	objects map[string]string
	writes  []string
	// refuse, if set, may answer an eviction.
	refuse func(pod string, dryRun bool) *apierrors.StatusError
}

func newStore(t *testing.T, objects map[string]string) *store {
	s := &store{T: t, objects: objects}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	client, err := kubernetes.NewForConfig(&rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	if err != nil {
		t.Fatal(err)
	}
	s.API = &API{Interface: client}
	return s
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	reply, refusal := s.answer(r)
	if refusal != nil {
		refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.Header().Set("Retry-After", "10")
		w.WriteHeader(int(refusal.ErrStatus.Code))
		data, _ := json.Marshal(refusal.ErrStatus)
		reply = string(data)
	}
	_, _ = io.WriteString(w, reply)
}

func (s *store) answer(r *http.Request) (string, *apierrors.StatusError) {
	at, evicting := strings.CutSuffix(r.URL.Path, "/eviction")
	at = strings.TrimSuffix(at, "/approval")
	body, _ := io.ReadAll(r.Body)
	held, found := s.objects[at]
	switch kind := path.Base(at); {
	case !found && slices.Contains([]string{"pods", "nodes", "volumeattachments", "persistentvolumes", "ingresses", "services", "poddisruptionbudgets", "networkpolicies", "certificatesigningrequests"}, kind):
		return s.list(kind), nil
	case !found:
		return "", apierrors.NewNotFound(schema.GroupResource{}, at)
	case r.Method == http.MethodGet:
		return held, nil
	case evicting:
		var eviction policyv1.Eviction
		_ = json.Unmarshal(body, &eviction)
		dryRun := len(eviction.DeleteOptions.DryRun) > 0
		if s.refuse != nil {
			if refusal := s.refuse(kind, dryRun); refusal != nil {
				return "", refusal
			}
		}
		if dryRun {
			return held, nil
		}
	}
	s.writes = append(s.writes, r.Method+" "+path.Base(at))
	if delete(s.objects, at); r.Method == http.MethodPatch {
		patched, _ := jsonpatch.MergePatch([]byte(held), body)
		s.objects[at] = string(patched)
	}
	return held, nil
}

func (s *store) list(kind string) string {
	var items []string
	for at, item := range s.objects {
		if path.Base(path.Dir(at)) == kind {
			items = append(items, item)
		}
	}
	slices.Sort(items)
	return `{"items": [` + strings.Join(items, ",") + `]}`
}

// converge runs a check until it is done, waits or fails, and returns the reason for waiting or the error.
func (s *store) converge(check engine.Check) string {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Second)
	defer cancel()
	graph, waiting, stop := &engine.Graph{}, "", make(chan struct{})
	graph.Add(engine.Step{ID: "step", Check: check})
	err := engine.Run(ctx, graph, engine.Options{Stop: stop, Events: func(e engine.Event) {
		if e.Kind == engine.StepWaiting && waiting == "" {
			waiting = e.Message
			close(stop)
		}
	}})
	if err != nil && waiting == "" {
		return err.Error()
	}
	return waiting
}

// expect demands how a check ends, where "" is done, and all that it writes.
func (s *store) expect(check engine.Check, end string, writes ...string) {
	s.Helper()
	got := s.converge(check)
	s.mu.Lock()
	defer s.mu.Unlock()
	if (got == "") != (end == "") || !strings.Contains(got, end) || !slices.Equal(s.writes, writes) {
		s.Fatalf("got %q after %q, want %q after %q", got, s.writes, end, writes)
	}
	s.writes = nil
}
