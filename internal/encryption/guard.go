package encryption

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// RefuseOwnConfig keeps a user's EncryptionConfiguration from replacing kcl's while Secrets depend on kcl's keys.
func RefuseOwnConfig(record state.Cluster, file *spec.Cluster) error {
	if e := record.Encryption; !kubeadm.HasOwnEncryption(file) || kubeadm.HasOwnEncryption(record.Spec) || e.Active == "" && !e.RewriteDue {
		return nil
	}
	return failure.New(failure.Refused, "Secrets are encrypted with kcl's key, which an API server with your own %s could not read; nothing was changed", kubeadm.EncryptionFlag).
		WithFix("First apply a file without that flag and with security.encryptSecrets set to false, which decrypts them. Then add the flag.")
}

// KeepKeys adds the keys of a state that is being discarded, since the cluster's Secrets and snapshots may need them.
func KeepKeys(local *state.Store, other state.Encryption) error {
	if !slices.ContainsFunc(other.Keys, func(key state.EncryptionKey) bool { return !local.Cluster().Encryption.Has(key.Name) }) {
		return nil
	}
	return cmp.Or(local.Persist(), local.Update(func(record *state.Cluster) {
		e := &record.Encryption
		own := slices.DeleteFunc(slices.Clone(e.Keys), func(key state.EncryptionKey) bool { return other.Has(key.Name) })
		// The API servers write with the other state's active key, and are not known to read with a key that only this one has.
		e.Keys, e.Active, e.RewriteDue = slices.Concat(own, other.Keys), other.Active, true
	}))
}

// FollowInCreate lets the file of an unfinished create change its encryption, until the first Secret is written.
func FollowInCreate(store *state.Store, former *spec.Cluster) error {
	switch record := store.Cluster(); {
	case IsWanted(former) == IsWanted(record.Spec):
		return nil
	case record.Reached(state.KubeadmConfigUploaded):
		return failure.New(failure.Refused, "cluster %s holds Secrets already, so `kcl create` cannot change how they are encrypted", record.Name).
			WithFix("Finish the create with security.encryptSecrets and %s as they were. Then change them with `kcl apply`.", kubeadm.EncryptionFlag)
	}
	return store.Update(func(record *state.Cluster) {
		// A running API server does not restart in a create if only its file changes. The next apply restarts it.
		record.Encryption.RewriteDue = record.Reached(state.KubeadmStarted) && len(record.Encryption.Keys) > 0 && !kubeadm.HasOwnEncryption(former)
		StartEncrypted(record)
	})
}

// KeyFinder is a writer that notes which of a cluster's encryption keys an etcd database names.
type KeyFinder struct {
	prefix string
	// tail is the end of what was written before, since a name may span two writes.
	tail  []byte
	Names map[string]bool
}

// keySuffixLength is the number of hexadecimal digits that end a key's name.
const keySuffixLength = 8

// NewKeyFinder returns a KeyFinder for a cluster's keys.
func NewKeyFinder(record state.Cluster) *KeyFinder {
	return &KeyFinder{prefix: record.EncryptionKeyPrefix(), Names: map[string]bool{}}
}

func (f *KeyFinder) Write(p []byte) (int, error) {
	marker, data := []byte(kubeadm.CiphertextPrefix+f.prefix), append(f.tail, p...)
	for rest, found := data, true; found; {
		if _, rest, found = bytes.Cut(rest, marker); len(rest) > keySuffixLength && rest[keySuffixLength] == ':' {
			f.Names[f.prefix+string(rest[:keySuffixLength])] = true
		}
	}
	f.tail = append(data[:0], data[max(len(data)-len(marker)-keySuffixLength, 0):]...)
	return len(p), nil
}

// RefuseUnknown fails if the database has Secrets that none of the state's keys can read. what names the database.
func (f *KeyFinder) RefuseUnknown(what string, known state.Encryption) error {
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(f.Names)), known.Has)
	if len(unknown) == 0 {
		return nil
	}
	return failure.New(failure.Refused, "%s has Secrets that are encrypted with a key which the local state lacks: %q", what, strings.Join(unknown, ", ")).
		WithFix("The local state is older than that key. Get a newer one with `kcl recover`, or with `kcl import` from a later export or backup. Nothing was changed.")
}
