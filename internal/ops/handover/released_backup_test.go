package handover

import (
	"bytes"
	"io"
	"os"
	"testing"

	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
	"example.com/kcl/internal/vault"
)

// The fixture must never be regenerated: it stands for what users have on their disks.
func TestAReleasedBackupOpensWithItsState(t *testing.T) {
	const path = "../../../testdata/released/backup-1/backup.age"
	key := vault.Identities{Passphrase: func(string) (string, error) { return "correct horse", nil }}
	archive := fixture.Must(snapshot.Read(bytes.NewReader(fixture.Must(os.ReadFile(path))), path, key, io.Discard))
	record := fixture.Must(readExport(path, key)).Cluster()
	if archive.ClusterID != "5a998dec42352b5f" || record.ID != archive.ClusterID || archive.Kubernetes != "1.34.3" || archive.Etcd != "3.6.17" ||
		snapshots.FormatTime(archive.Taken) != "2026-12-25T20:15:55Z" || record.Keys[state.KubernetesCA].Key == "" {
		t.Errorf("got %+v, with the state of %s", archive.Info, record.ID)
	}
}
