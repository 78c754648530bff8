package kube

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"example.com/kcl/internal/spec"
)

// pagedKV answers a range with one key at a time.
type pagedKV struct {
	clientv3.KV
	values map[string]string
}

func (kv pagedKV) Get(_ context.Context, from string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	end := string(clientv3.OpGet(from, opts...).RangeBytes())
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(kv.values)), func(key string) bool { return key < from || key >= end })
	if len(keys) == 0 {
		return &clientv3.GetResponse{}, nil
	}
	return &clientv3.GetResponse{Kvs: []*mvccpb.KeyValue{{Key: []byte(keys[0]), Value: []byte(kv.values[keys[0]])}}, More: len(keys) > 1}, nil
}

func TestStaleSecretsAreThoseNotStoredWithTheActiveKey(t *testing.T) {
	kv := pagedKV{values: map[string]string{
		"/registry/secrets/a/clear": "k8s\x00", "/registry/secrets/a/one": CiphertextPrefix + "k1:x", "/registry/secrets/b/ten": CiphertextPrefix + "k10:x",
		"/registry/secretstores/a/other": "k8s\x00", "/own/secrets/a/moved": "k8s\x00",
	}}
	for _, c := range []struct {
		cluster      *spec.Cluster
		active, want string
	}{{spec.Defaults(), "k1", "a/clear b/ten"}, {spec.Defaults(), "", "a/one b/ten"}, {withArguments(false, "etcd-prefix=own"), "k1", "a/moved"}} {
		if stale, err := StaleSecrets(t.Context(), kv, c.cluster, c.active); err != nil || strings.Join(stale, " ") != c.want {
			t.Errorf("with the key %q: %q and %v, want %s", c.active, stale, err, c.want)
		}
	}
}

func TestARewriteKeepsUnknownFieldsAndNamesTheSecretThatWasRejected(t *testing.T) {
	const stored = `{"kind":"Secret","fieldOfALaterRelease":1}`
	var written sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	defer server.Close()
	api := &API{kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})}
	if err := api.RewriteSecrets(t.Context(), []string{"a/gone", "a/changed"}); err != nil {
		t.Error(err)
	}
	err := api.RewriteSecrets(t.Context(), []string{"a/rejected", "a/plain"})
	if body, _ := written.Load("plain"); body != stored || err == nil || !strings.Contains(err.Error(), "a/rejected") {
		t.Errorf("wrote %v, and got %v", body, err)
	}
}
