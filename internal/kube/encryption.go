package kube

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	// EncryptionFlag names the API server's EncryptionConfiguration.
	EncryptionFlag = "encryption-provider-config"
	// CiphertextPrefix starts a Secret in etcd that one of kcl's keys has encrypted. The key's name and a colon follow.
	CiphertextPrefix = encryptedPrefix + "secretbox:v1:"

	encryptedPrefix      = "k8s:enc:"
	encryptionConfigFile = apiServerConfigDir + "/encryption.yaml"
	// secretsPerPage bounds one reply of etcd, as a Secret may take 1 MiB.
	secretsPerPage = 50
	rewritesAtOnce = 8
)

// HasOwnEncryption reports whether the cluster file gives the API server an EncryptionConfiguration. kcl then adds none.
func HasOwnEncryption(cluster *spec.Cluster) bool { return userFlags(cluster).has(EncryptionFlag) }

// encryptionAtRest depends on the state alone, so that no rollback of a setting can take a key away. The API server reads with
// every key and reads unencrypted Secrets too, which lets it start from any snapshot. It writes with the first key of the first provider.
func encryptionAtRest(cluster *spec.Cluster, encryption state.Encryption) additions {
	if len(encryption.Keys) == 0 || HasOwnEncryption(cluster) {
		return additions{}
	}
	var active, others []any
	for _, key := range encryption.Keys {
		if entry := (object{"name": key.Name, "secret": key.Secret}); key.Name == encryption.Active {
			active = append(active, entry)
		} else {
			others = append(others, entry)
		}
	}
	providers := []any{object{"secretbox": object{"keys": slices.Concat(active, others)}}, object{"identity": object{}}}
	if encryption.Active == "" {
		slices.Reverse(providers)
	}
	text, _ := yaml.Marshal(object{ // It holds only text, lists and maps.
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []any{object{"resources": []any{"secrets"}, "providers": providers}},
	})
	return configFile(EncryptionFlag, encryptionConfigFile, string(text))
}

// storedWith reports whether a value in etcd is encrypted with that key or, if the name is empty, not at all.
func storedWith(value []byte, key string) bool {
	if key == "" {
		return !bytes.HasPrefix(value, []byte(encryptedPrefix))
	}
	return bytes.HasPrefix(value, []byte(CiphertextPrefix+key+":"))
}

// StaleSecrets lists, as NAMESPACE/NAME, the Secrets that etcd holds in another way than with the active key.
func StaleSecrets(ctx context.Context, kv clientv3.KV, cluster *spec.Cluster, active string) (stale []string, _ error) {
	root, _ := userFlags(cluster).lookup("etcd-prefix")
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

// RewriteSecrets has the API server store each Secret again, with its active key. One that fails does not keep the others from it.
func (a *API) RewriteSecrets(ctx context.Context, secrets []string) error {
	var group errgroup.Group
	group.SetLimit(rewritesAtOnce)
	for _, secret := range secrets {
		group.Go(failure.Guarded(func() error { return a.rewriteSecret(ctx, secret) }))
	}
	return group.Wait()
}

// rewriteSecret sends back the very bytes that it got, so that fields which this client does not know survive.
func (a *API) rewriteSecret(ctx context.Context, secret string) error {
	namespace, name, _ := strings.Cut(secret, "/")
	call := func(verb string, body []byte) ([]byte, error) {
		result := a.CoreV1().RESTClient().Verb(verb).Namespace(namespace).Resource("secrets").Name(name).
			SetHeader("Accept", "application/json").SetHeader("Content-Type", "application/json").Body(body).Do(ctx)
		reply, _ := result.Raw() // Error has the server's message, which Raw's error lacks.
		return reply, result.Error()
	}
	body, err := call(http.MethodGet, nil)
	if err == nil {
		_, err = call(http.MethodPut, body)
	}
	// Whoever has changed or deleted it meanwhile has done the work.
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("rewrite the Secret %s: %w", secret, classify(err))
}
