// Package kubefake is a minimal Kubernetes API server for unit tests. It keeps each object as JSON, by its API path.
package kubefake

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"example.com/kcl/internal/engine"
)

// These are API paths, and fragments of a pod's metadata and status.
const (
	NodePath   = "/api/v1/nodes/n"
	SystemCore = "/api/v1/namespaces/kube-system/"
	SystemApps = "/apis/apps/v1/namespaces/kube-system/"

	OwnedByReplicaSet = `, "ownerReferences": [{"kind": "ReplicaSet", "controller": true}]`
	OwnedByDaemonSet  = `, "ownerReferences": [{"kind": "DaemonSet", "controller": true}]`

	PodReady    = `"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [{"name": "main", "image": "the/image", "ready": true}]`
	PodStarting = `"containerStatuses": [{"name": "main", "image": "the/image", "state": {"running": {}}}]`
)

// Node returns the node at NodePath, with that status of its Ready condition.
func Node(ready, nodeSpec string) string {
	return fmt.Sprintf(`{"metadata": {"name": "n"}, "spec": {%s}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}`, nodeSpec, ready)
}

// kindOf returns the kind of a resource that the server can list, or "".
func kindOf(resource string) string {
	return map[string]string{
		"pods": "Pod", "nodes": "Node", "services": "Service", "configmaps": "ConfigMap", "secrets": "Secret", "persistentvolumes": "PersistentVolume",
		"daemonsets": "DaemonSet", "deployments": "Deployment", "poddisruptionbudgets": "PodDisruptionBudget", "apiservices": "APIService",
		"volumeattachments": "VolumeAttachment", "csidrivers": "CSIDriver", "storageclasses": "StorageClass",
		"persistentvolumeclaims": "PersistentVolumeClaim", "events": "Event",
		"ingresses": "Ingress", "networkpolicies": "NetworkPolicy", "certificatesigningrequests": "CertificateSigningRequest",
	}[resource]
}

// Server is the API server of one test. Its lists ignore namespaces and selectors.
type Server struct {
	*testing.T
	Config *rest.Config
	// JSON holds the objects by path. The apiVersion and kind of an object may be left out.
	JSON map[string]string
	// RefuseEviction, if set, may answer an eviction with an error.
	RefuseEviction func(pod string, dryRun bool) *apierrors.StatusError

	mu     sync.Mutex
	writes []string
}

// New starts a server that has those objects.
func New(t *testing.T, objects map[string]string) *Server {
	s := &Server{T: t, JSON: objects}
	s.Config = Serve(t, s.ServeHTTP)
	return s
}

// Serve runs a handler until the test ends, and returns the config of a client that sends JSON to it.
func Serve(t *testing.T, handler http.HandlerFunc) *rest.Config {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
}

// AddDNSPod adds one of CoreDNS's pods, and returns it.
func (s *Server) AddDNSPod(name, node, status string) (pod corev1.Pod) {
	text := fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}%s}, "spec": {"nodeName": %q}, "status": {%s}}`,
		name, OwnedByReplicaSet, node, status)
	if s.JSON[SystemCore+"pods/"+name] = text; json.Unmarshal([]byte(text), &pod) != nil {
		s.Fatalf("%s is not a pod", text)
	}
	return pod
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply, refusal := s.answer(r)
	if refusal != nil {
		Refuse(w, refusal)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, reply)
}

// Refuse answers with an error, as an API server does.
func Refuse(w http.ResponseWriter, refusal *apierrors.StatusError) {
	refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	if apierrors.IsTooManyRequests(refusal) {
		w.Header().Set("Retry-After", "10")
	}
	w.WriteHeader(int(refusal.ErrStatus.Code))
	_ = json.NewEncoder(w).Encode(refusal.ErrStatus)
}

func (s *Server) answer(r *http.Request) (string, *apierrors.StatusError) {
	at, evicting := strings.CutSuffix(r.URL.Path, "/eviction")
	at = strings.TrimSuffix(at, "/approval")
	body, _ := io.ReadAll(r.Body)
	held, found := s.JSON[at]
	name, kind := path.Base(at), kindOf(path.Base(path.Dir(at)))
	switch {
	case r.Header.Get("Content-Type") == string(types.ApplyYAMLPatchType):
		s.JSON[at], s.writes = string(body), append(s.writes, "APPLY "+name+"?"+r.URL.RawQuery)
		return string(body), nil
	case !found && kindOf(name) != "":
		return withKind(s.list(name), at, kindOf(name)+"List"), nil
	case !found:
		return "", apierrors.NewNotFound(schema.GroupResource{}, at)
	case r.Method == http.MethodGet:
		return withKind(held, at, kind), nil
	case evicting:
		var eviction policyv1.Eviction
		_ = json.Unmarshal(body, &eviction)
		dryRun := len(eviction.DeleteOptions.DryRun) > 0
		if s.RefuseEviction != nil {
			if refusal := s.RefuseEviction(name, dryRun); refusal != nil {
				return "", refusal
			}
		}
		if dryRun {
			return held, nil
		}
	}
	s.writes = append(s.writes, r.Method+" "+name)
	if delete(s.JSON, at); r.Method == http.MethodPatch {
		patched, _ := jsonpatch.MergePatch([]byte(held), body)
		s.JSON[at] = string(patched)
	}
	return held, nil
}

// withKind adds the apiVersion and the kind, without which the dynamic client decodes no object.
func withKind(object, at, kind string) string {
	if kind == "" {
		return object
	}
	version := regexp.MustCompile(`^/apis?/((?:[^/]+/)??v1)/`).FindStringSubmatch(at)[1]
	typed, _ := jsonpatch.MergePatch([]byte(object), fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q}`, version, kind))
	return string(typed)
}

func (s *Server) list(resource string) string {
	var items []string
	for at, item := range s.JSON {
		if path.Base(path.Dir(at)) == resource {
			items = append(items, item)
		}
	}
	slices.Sort(items)
	return `{"items": [` + strings.Join(items, ",") + `]}`
}

// Converge runs a check until it is done, waits or fails. It returns "", the reason for waiting, or the error.
func Converge(t *testing.T, check engine.Check) string {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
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

// Expect fails the test unless the check ends as given, where "" means done, and makes exactly those writes.
func (s *Server) Expect(check engine.Check, end string, writes ...string) {
	s.Helper()
	got := Converge(s.T, check)
	s.mu.Lock()
	defer s.mu.Unlock()
	if (got == "") != (end == "") || !strings.Contains(got, end) || !slices.Equal(s.writes, writes) {
		s.Fatalf("got %q after %q, want %q after %q", got, s.writes, end, writes)
	}
	s.writes = nil
}
