package maintenance

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

const ownEncryption = "api: {extraArgs: {encryption-provider-config: /etc/own/keys.yaml}}"

func TestANewClustersKeyReachesOnlyTheControlPlaneAndOnlyOverSSH(t *testing.T) {
	all := fixture.FinishedCluster(t, "")
	record := all[0].State.Cluster()
	record.Encryption = state.Encryption{}
	encryption.StartEncrypted(&record)
	fixture.Must(0, all[0].State.Update(func(c *state.Cluster) { *c = record }))
	secret := record.Encryption.Keys[0].Secret
	for _, m := range all {
		holders := 0
		for _, f := range fixture.Must(nodeconfig.Files(m)).AllFiles() {
			if strings.Contains(f.Content, secret) {
				if holders++; f.InUserData() || f.AtContact || f.Mode != 0o600 {
					t.Errorf("%s on %s is not private", f.Path, m.Name)
				}
			}
		}
		if (holders == 1) != m.ControlPlane {
			t.Errorf("%s has the key in %d files", m.Name, holders)
		}
	}
	if scrubbed := redact.New(secrets.Saved(all[0].State)...).Text("it printed " + secret); strings.Contains(scrubbed, secret) || encryption.IsDue(record) {
		t.Errorf("the key is in %q, or a new cluster has work left", scrubbed)
	}
}

func TestNoKeyIsMadeWhereKclDoesNotEncrypt(t *testing.T) {
	for file, refusal := range map[string]string{ownEncryption: "your own", "security: {encryptSecrets: false}": "does not encrypt", "engine: swarm": "is a swarm"} {
		record := fixture.FinishedCluster(t, file)[0].State.Cluster()
		if err := rotate.refuseWithoutEncryption(record); len(record.Encryption.Keys) > 0 || encryption.IsDue(record) || err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: %d keys, and a rotation gives %v", file, len(record.Encryption.Keys), err)
		}
	}
}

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
	store := fixture.FinishedCluster(t, "security: {encryptSecrets: false}")[0].State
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
	store := fixture.FinishedCluster(t, "")[0].State
	fixture.Must(0, store.Update((*state.Cluster).AddEncryptionKey))
	c := &Task{Operation: &operation.Operation{Store: store}, Down: map[string]rollout.NodeFault{"node-2": {Skipped: true}}}
	if _, err := encryptionWork(c, encryptionSteps()[1]); err == nil || !strings.Contains(err.Error(), "node-2 is not in service") {
		t.Error(err)
	}
}

func TestAUsersOwnEncryptionCannotReplaceKeysThatAreInUse(t *testing.T) {
	record, own := fixture.FinishedCluster(t, "")[0].State.Cluster(), fixture.FinishedCluster(t, ownEncryption)[0].Cluster
	for _, c := range []struct {
		active              string
		rewriteDue, refused bool
	}{{"key", false, true}, {"", true, true}, {"", false, false}} {
		record.Encryption.Active, record.Encryption.RewriteDue = c.active, c.rewriteDue
		if err := encryption.RefuseOwnConfig(record, own); (err != nil) != c.refused {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestAnUnfinishedCreateChangesItsEncryptionOnlyBeforeTheFirstSecret(t *testing.T) {
	m := fixture.FinishedCluster(t, "security: {encryptSecrets: false}")[0]
	setEncryption(m.State, true)
	if err := encryption.FollowInCreate(m.State, m.Cluster); err != nil || m.State.Cluster().Encryption.Active == "" || encryption.IsDue(m.State.Cluster()) {
		t.Fatalf("no key is active (%v)", err)
	}
	former := m.State.Cluster().Spec
	setEncryption(m.State, false)
	fixture.Must(0, m.State.Update(func(c *state.Cluster) { c.Milestones[state.KubeadmConfigUploaded] = true }))
	if err := encryption.FollowInCreate(m.State, former); err == nil || m.State.Cluster().Encryption.Active == "" {
		t.Errorf("the key was given up (%v)", err)
	}
}

func TestASnapshotThatNeedsAnUnknownKeyIsRefused(t *testing.T) {
	older, other := state.Cluster{ID: "0123456789abcdef"}, state.Cluster{ID: "fedcba9876543210"}
	older.AddEncryptionKey()
	other.AddEncryptionKey()
	newer := older
	newer.AddEncryptionKey()
	var database []byte
	for _, key := range slices.Concat(newer.Encryption.Keys, other.Encryption.Keys) {
		database = append(database, "\x00\x01"+kubeadm.CiphertextPrefix+key.Name+":ciphertext"...)
	}
	for size := 1; size <= len(database); size++ {
		finder := encryption.NewKeyFinder(older)
		for chunk := range slices.Chunk(database, size) {
			fixture.Must(finder.Write(chunk))
		}
		err := finder.RefuseUnknown("it", older.Encryption)
		if err == nil || !strings.HasSuffix(err.Error(), `"`+newer.Encryption.Newest()+`"`) || finder.RefuseUnknown("it", newer.Encryption) != nil {
			t.Fatalf("in writes of %d bytes, it finds %v: %v", size, finder.Names, err)
		}
	}
}

func TestTurningAProtectionOffIsDestructive(t *testing.T) {
	enforcing := spec.Security{PodSecurity: spec.PodSecurityRestricted}
	for _, c := range []struct {
		from, to spec.Security
		want     string
	}{
		{spec.Defaults().Security, spec.Security{}, "encryptSecrets audit restrictAnonymous verifyKubelets harden"},
		{spec.Security{}, spec.Defaults().Security, ""},
		{enforcing, spec.Security{PodSecurity: spec.PodSecurityBaseline}, "podSecurity"},
		{spec.Security{PodSecurity: spec.PodSecurityBaseline}, enforcing, ""},
	} {
		var keys []string
		for _, lost := range preflight.lostProtections(&spec.Cluster{Security: c.from}, &spec.Cluster{Security: c.to}) {
			keys = append(keys, strings.TrimPrefix(lost.Subject, "security."))
		}
		if strings.Join(keys, " ") != c.want {
			t.Errorf("from %+v to %+v loses %q", c.from, c.to, keys)
		}
	}
}

func TestKeepingTheLocalStateKeepsTheOtherStatesKeys(t *testing.T) {
	store := fixture.FinishedCluster(t, "")[0].State
	// The state is written to disk, and its home is the working directory.
	t.Chdir(t.TempDir())
	other := store.Cluster()
	fixture.Must(0, encryption.KeepKeys(store, other.Encryption))
	if encryption.IsDue(store.Cluster()) {
		t.Error("the same keys left work to do")
	}
	// Both sides have begun a rotation, and the other has finished it.
	fixture.Must(0, store.Update((*state.Cluster).AddEncryptionKey))
	own := store.Cluster().Encryption.Newest()
	other.AddEncryptionKey()
	encryption.ActivateKey(&other)
	fixture.Must(0, encryption.KeepKeys(store, other.Encryption))
	if e := store.Cluster().Encryption; len(e.Keys) != 3 || !e.Has(own) || e.Active != other.Encryption.Active || encryption.SwitchesKey(store.Cluster()) {
		t.Errorf("%d keys are left, and %s is active in place of %s", len(e.Keys), e.Active, other.Encryption.Active)
	}
}
