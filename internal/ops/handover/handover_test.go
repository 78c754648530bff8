package handover

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
	"example.com/kcl/internal/vault"
)

// The fixture must never be regenerated: it stands for the files that users have stored.
func TestReleasedExportOpensToTheStateThatItWasMadeFrom(t *testing.T) {
	key := vault.Identities{Passphrase: func(string) (string, error) { return "released", nil }}
	snapshot := fixture.Must(readExport("../../../testdata/released/export-1.age", key))
	home, place := state.Home(t.TempDir()), snapshot.Cluster().Cloud
	fixture.Must(0, fixture.Must(home.Preview(snapshot, place)).Replica().Install(snapshot))

	origin := t.TempDir()
	fixture.Must(0, os.CopyFS(origin, os.DirFS("../../../testdata/released/format-1")))
	got, want := fixture.Must(fixture.Must(home.Open("released", place)).Replica().Read()), fixture.Must(fixture.Must(state.Home(origin).Open("released", place)).Replica().Read())
	if got.Version() != want.Version() || len(got.Files) != len(want.Files) {
		t.Errorf("the export is version %s, of %s", got.Version(), want.Version())
	}
	for name, text := range want.Files {
		if diff := cmp.Diff(asTree(text), asTree(got.Files[name])); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func asTree(data []byte) (tree any) { return *fixture.Must(&tree, json.Unmarshal(data, &tree)) }
