package state

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

// A damaged state is either usable, or refused with advice.
func FuzzClusterRecord(f *testing.F) {
	whole, _ := json.Marshal(Cluster{Format: Format, ID: "1", Spec: spec.Defaults(), Defaults: spec.Defaults()})
	for _, data := range [][]byte{whole, whole[:len(whole)/2], []byte(`{"format":2}`), []byte("null"), nil} {
		f.Add(data)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(filepath.Join(dir, clusterFile), data, 0o600); err != nil {
			t.Fatal(err)
		}
		store, err := load(dir)
		if err != nil && failure.Describe(err).Fix == "" || err == nil && (store.Cluster().ID == "" || store.Cluster().Spec == nil) {
			t.Errorf("%q gave %v", data, err)
		}
	})
}
