package kubeadm

import (
	"slices"

	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	// EncryptionFlag names the API server's EncryptionConfiguration.
	EncryptionFlag = "encryption-provider-config"
	// EncryptedPrefix starts every encrypted value in etcd.
	EncryptedPrefix = "k8s:enc:"
	// CiphertextPrefix starts a Secret in etcd that one of kcl's keys has encrypted. The key's name and a colon follow.
	CiphertextPrefix = EncryptedPrefix + "secretbox:v1:"

	encryptionConfigFile = apiServerConfigDir + "/encryption.yaml"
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
