package netcfg

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

// Config is flannel's network config, under flannel's own field names.
type Config struct {
	Network   string
	SubnetLen int
	Backend   struct{ Type string }
}

// NewConfig always names the backend: without one, flannel falls back to udp.
func NewConfig(f spec.Flannel) Config {
	config := Config{Network: f.Network.String(), SubnetLen: f.SubnetLen}
	config.Backend.Type = f.Backend
	return config
}

// String is the config as JSON.
func (c Config) String() string {
	text, _ := json.Marshal(c) // Strings and numbers always encode.
	return string(text)
}

// ConfigKey is where flannel reads its config.
func ConfigKey(prefix string) string { return prefix + "/config" }

// LeasesKey starts the key of every lease. flannel lists and watches it without
// a trailing slash.
func LeasesKey(prefix string) string { return prefix + "/subnets" }

// Seed checks that etcd holds the config. It puts one that is absent, accepts
// one that is equal, and never overwrites one that differs.
func Seed(ctx context.Context, kv clientv3.KV, prefix string, config Config) (engine.Verdict, error) {
	key := ConfigKey(prefix)
	reply, err := kv.Get(ctx, key)
	switch {
	case err != nil:
		return engine.Verdict{}, fmt.Errorf("read %s: %w", key, err)
	case len(reply.Kvs) == 0:
		return engine.Change("put flannel's config at "+key, func(ctx context.Context) error {
			absent := clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
			_, err := kv.Txn(ctx).If(absent).Then(clientv3.OpPut(key, config.String())).Commit()
			return err
		}), nil
	case !sameJSON(reply.Kvs[0].Value, []byte(config.String())):
		return engine.Verdict{}, failure.New(failure.Failed, "%s holds another config, and changing a live network would cut pods off", key).
			WithEvidence([]string{"- in etcd: " + string(reply.Kvs[0].Value), "+ wanted:  " + config.String()}).
			WithFix("If the one in etcd is a mistake, delete that key with etcdctl and run the same command again.")
	}
	return engine.Done(key), nil
}

func sameJSON(a, b []byte) bool {
	var left, right any
	return json.Unmarshal(a, &left) == nil && json.Unmarshal(b, &right) == nil && reflect.DeepEqual(left, right)
}
