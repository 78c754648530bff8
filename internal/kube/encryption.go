package kube

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
)

// secretsPerPage bounds one reply of etcd, as a Secret may take 1 MiB.
const secretsPerPage = 50

// storedWith reports whether a value in etcd is encrypted with that key or, if the name is empty, not at all.
func storedWith(value []byte, key string) bool {
	if key == "" {
		return !bytes.HasPrefix(value, []byte(kubeadm.EncryptedPrefix))
	}
	return bytes.HasPrefix(value, []byte(kubeadm.CiphertextPrefix+key+":"))
}

// StaleSecrets lists, as NAMESPACE/NAME, the Secrets that etcd does not store with the active key.
func StaleSecrets(ctx context.Context, kv clientv3.KV, cluster *spec.Cluster, active string) (stale []string, _ error) {
	root, _ := kubeadm.APIServer().Flags(cluster).Lookup("etcd-prefix")
	prefix := path.Join("/", cmp.Or(root, "/registry"), "secrets") + "/"
	for from := prefix; ; {
		page, err := kv.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(secretsPerPage))
		if err != nil {
			return nil, fmt.Errorf("list the Secrets in etcd: %w", err)
		}
		for _, stored := range page.Kvs {
			if from = string(stored.Key) + "\x00"; !storedWith(stored.Value, active) {
				stale = append(stale, strings.TrimPrefix(string(stored.Key), prefix))
			}
		}
		if !page.More {
			return stale, nil
		}
	}
}
