package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/kcl/internal/kube/kubeadm"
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
		"/registry/secrets/a/clear": "k8s\x00", "/registry/secrets/a/one": kubeadm.CiphertextPrefix + "k1:x", "/registry/secrets/b/ten": kubeadm.CiphertextPrefix + "k10:x",
		"/registry/secretstores/a/other": "k8s\x00", "/own/secrets/a/moved": "k8s\x00",
	}}
	moved := spec.Defaults()
	moved.API.ExtraArgs = map[string]string{"etcd-prefix": "own"}
	for _, c := range []struct {
		cluster      *spec.Cluster
		active, want string
	}{{spec.Defaults(), "k1", "a/clear b/ten"}, {spec.Defaults(), "", "a/one b/ten"}, {moved, "k1", "a/moved"}} {
		if stale, err := StaleSecrets(t.Context(), kv, c.cluster, c.active); err != nil || strings.Join(stale, " ") != c.want {
			t.Errorf("with the key %q: %q and %v, want %s", c.active, stale, err, c.want)
		}
	}
}
