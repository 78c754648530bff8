package netcfg

import (
	"context"
	"fmt"
	"path"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// ConfigKey is where flannel reads its config.
func ConfigKey(prefix string) string { return path.Join(prefix, "config") }

// LeasesKey is the prefix of every lease's key. flannel lists and watches it without a trailing slash.
func LeasesKey(prefix string) string { return path.Join(prefix, "subnets") }

// Read returns the config's text, and whether there is one.
func Read(ctx context.Context, kv clientv3.KV, prefix string) (text []byte, found bool, err error) {
	reply, err := kv.Get(ctx, ConfigKey(prefix))
	if err != nil {
		return nil, false, fmt.Errorf("read %s: %w", ConfigKey(prefix), err)
	}
	if len(reply.Kvs) == 0 {
		return nil, false, nil
	}
	return reply.Kvs[0].Value, true, nil
}

// Seed checks that etcd holds the config. It writes a missing config, accepts an equivalent one, and never overwrites one that
// differs.
func Seed(ctx context.Context, kv clientv3.KV, prefix string, config Config) (engine.Verdict, error) {
	key := ConfigKey(prefix)
	text, found, err := Read(ctx, kv, prefix)
	switch {
	case err != nil:
		return engine.Verdict{}, err
	case !found:
		return engine.Change("put flannel's config at "+key, func(ctx context.Context) error {
			_, err := Put(ctx, kv, prefix, config)
			return err
		}), nil
	}
	return engine.Done(key), config.agrees(key, text)
}

// Put writes the config if there is none, and reports whether it did. It uses one transaction, so exactly one of several concurrent
// callers writes, and the others compare their configs with the result.
func Put(ctx context.Context, kv clientv3.KV, prefix string, config Config) (written bool, err error) {
	key := ConfigKey(prefix)
	absent := clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
	reply, err := kv.Txn(ctx).If(absent).Then(clientv3.OpPut(key, config.String())).Else(clientv3.OpGet(key)).Commit()
	if err != nil {
		return false, fmt.Errorf("write %s: %w", key, err)
	}
	if reply.Succeeded {
		return true, nil
	}
	return false, config.agrees(key, reply.Responses[0].GetResponseRange().Kvs[0].Value)
}

// agrees fails unless flannel would read the text as the same config. The error has a diff as its evidence.
func (c Config) agrees(key string, text []byte) error {
	wanted, err := Parse([]byte(c.String()))
	if err != nil {
		return fmt.Errorf("flannel would refuse %s: %w", c, err)
	}
	var refusal *failure.Error
	if found, err := Parse(text); err != nil {
		refusal = failure.New(failure.Failed, "%s holds another config, which flannel refuses: %w", key, err)
	} else if names := differences(found, wanted); len(names) > 0 {
		refusal = failure.New(failure.Failed, "%s holds another config (it differs in %s), and changing a live network would cut pods off", key, strings.Join(names, ", "))
	} else {
		return nil
	}
	return refusal.WithEvidence([]string{"- in etcd: " + Printable(text), "+ wanted:  " + c.String()}).
		WithFix("If the one in etcd is a mistake, delete that key with etcdctl and run the same command again.")
}
