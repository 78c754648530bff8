package encryption_test

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

const ownEncryption = "api: {extraArgs: {encryption-provider-config: /etc/own/keys.yaml}}"

func TestANewClustersKeyReachesOnlyTheControlPlaneAndOnlyOverSSH(t *testing.T) {
	all := fixture.FinishedCluster(t, "")
	record := fixture.Store(all[0]).Cluster()
	record.Encryption = state.Encryption{}
	encryption.StartEncrypted(&record)
	fixture.Must(0, fixture.Store(all[0]).Update(func(c *state.Cluster) { *c = record }))
	secret := record.Encryption.Keys[0].Secret
	for _, m := range all {
		holders := 0
		for _, f := range fixture.Render(m, nodeconfig.Files).AllFiles() {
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
	if scrubbed := redact.New(secrets.Saved(fixture.Store(all[0]))...).Text("it printed " + secret); strings.Contains(scrubbed, secret) || encryption.IsDue(record) {
		t.Errorf("the key is in %q, or a new cluster has work left", scrubbed)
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
	setEncryption(fixture.Store(m), true)
	if err := encryption.FollowInCreate(fixture.Store(m), m.Cluster); err != nil || fixture.Store(m).Cluster().Encryption.Active == "" || encryption.IsDue(fixture.Store(m).Cluster()) {
		t.Fatalf("no key is active (%v)", err)
	}
	former := fixture.Store(m).Cluster().Spec
	setEncryption(fixture.Store(m), false)
	fixture.Must(0, fixture.Store(m).Update(func(c *state.Cluster) { c.Milestones[state.KubeadmConfigUploaded] = true }))
	if err := encryption.FollowInCreate(fixture.Store(m), former); err == nil || fixture.Store(m).Cluster().Encryption.Active == "" {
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

func TestKeepingTheLocalStateKeepsTheOtherStatesKeys(t *testing.T) {
	store := fixture.Store(fixture.FinishedCluster(t, "")[0])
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

func setEncryption(store *state.Store, on bool) {
	fixture.Must(0, store.Update(func(c *state.Cluster) {
		file := *c.Spec
		file.Security.EncryptSecrets = on
		c.Spec = &file
	}))
}
