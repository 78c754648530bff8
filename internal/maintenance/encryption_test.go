package maintenance

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

// workUntil takes the steps that edit the state, and lists those that have work on the nodes. It stops before the step stopAt.
func workUntil(store *state.Store, stopAt string) (work []string) {
	for _, step := range encryptionSteps() {
		switch {
		case step.id == stopAt:
			return work
		case !step.due(store.Cluster()):
		case step.edit != nil:
			fixture.Must(0, store.Update(step.edit))
		default:
			work = append(work, step.id)
		}
	}
	return work
}

func setEncryption(store *state.Store, on bool) {
	fixture.Must(0, store.Update(func(c *state.Cluster) {
		file := *c.Spec
		file.Security.EncryptSecrets = on
		c.Spec = &file
	}))
}

func TestEveryChangeOfEncryptionResumesAndKeepsItsKeys(t *testing.T) {
	store := fixture.Store(fixture.FinishedCluster(t, "security: {encryptSecrets: false}")[0])
	expect := func(stopAt, want string, keys, active int) {
		t.Helper()
		work, e := workUntil(store, stopAt), store.Cluster().Encryption
		index := slices.IndexFunc(e.Keys, func(key state.EncryptionKey) bool { return key.Name == e.Active })
		if strings.Join(work, " ") != want || len(e.Keys) != keys || index != active || encryption.IsDue(store.Cluster()) != (stopAt != "") {
			t.Fatalf("until %q: did %q, and key %d of %d is active", stopAt, work, index, len(e.Keys))
		}
	}
	expect("", "", 0, -1)
	setEncryption(store, true)
	// No key is active until a run has seen every API server read with it.
	expect("read", "", 1, -1)
	expect("switch", "read", 1, -1)
	expect("rewrite", "read write", 1, 0)
	expect("purge", "write rewrite", 1, 0)
	expect("", "purge", 1, 0)
	expect("", "", 1, 0)

	fixture.Must(0, store.Update((*state.Cluster).AddEncryptionKey))
	expect("switch", "read", 2, 0)
	expect("", "read write rewrite purge", 2, 1)

	setEncryption(store, false)
	expect("", "write rewrite", 2, -1)
	setEncryption(store, true)
	expect("", "read write rewrite purge", 2, 1)
}

func TestNoKeyIsActivatedWhileAnAPIServerIsLeftOut(t *testing.T) {
	store := fixture.Store(fixture.FinishedCluster(t, "")[0])
	fixture.Must(0, store.Update((*state.Cluster).AddEncryptionKey))
	task := &Task{Operation: &operation.Operation{}, Store: store, Health: Health{Down: map[string]rollout.NodeFault{"node-2": {Skipped: true}}}}
	if _, err := encryptionSteps()[1].graph(task); err == nil || !strings.Contains(err.Error(), "node-2 is not in service") {
		t.Error(err)
	}
}
