// Package encryption decides what is left to do to encrypt a cluster's Secrets, and refuses changes that would leave them unreadable.
package encryption

import (
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// IsWanted reports whether the file asks for encryption with kcl's keys.
func IsWanted(file *spec.Cluster) bool {
	return file.Security.EncryptSecrets && !kubeadm.HasOwnEncryption(file)
}

// wantedKey names the key that should be active. It is empty if none should be, and also until the first has been made.
func wantedKey(record state.Cluster) string {
	if !IsWanted(record.Spec) {
		return ""
	}
	return record.Encryption.Newest()
}

// LacksKey reports whether the file asks for encryption, and the state has no key yet.
func LacksKey(record state.Cluster) bool {
	return IsWanted(record.Spec) && len(record.Encryption.Keys) == 0
}

// SwitchesKey is true until the state has the active key that the file asks for.
func SwitchesKey(record state.Cluster) bool {
	return LacksKey(record) || record.Encryption.Active != wantedKey(record)
}

// HasKeysInUse reports whether the API servers have kcl's keys, for writing or only for reading.
func HasKeysInUse(record state.Cluster) bool {
	return len(record.Encryption.Keys) > 0 && !kubeadm.HasOwnEncryption(record.Spec)
}

// IsDue reports whether a key must be switched, Secrets rewritten or etcd purged.
func IsDue(record state.Cluster) bool {
	return !kubeadm.HasOwnEncryption(record.Spec) && (SwitchesKey(record) || record.Encryption.RewriteDue || record.Encryption.PurgeDue)
}

// StartEncrypted sets up the encryption of a cluster that has no Secret yet.
func StartEncrypted(record *state.Cluster) {
	if LacksKey(*record) {
		record.AddEncryptionKey()
	}
	record.Encryption.Active = wantedKey(*record)
}

// ActivateKey switches to the key that the file asks for, and records the work that must follow.
func ActivateKey(record *state.Cluster) {
	e := &record.Encryption
	e.Active, e.RewriteDue = wantedKey(*record), true
	e.PurgeDue = e.Active != ""
}

// Describe says what is left to do.
func Describe(record state.Cluster) plan.Change {
	text, restarts := "encrypt each with the newest key, then compact and defragment etcd", "twice"
	if !IsWanted(record.Spec) {
		text, restarts = "store each unencrypted; the keys are kept, for restoring older snapshots", "once"
	}
	change := plan.Change{Sign: plan.Alters, Subject: "Secrets", Text: text}
	if SwitchesKey(record) {
		change.Details = []string{"The API servers restart " + restarts + ", one at a time. With only one, the API is unavailable meanwhile, and pods keep running."}
	}
	return change
}
