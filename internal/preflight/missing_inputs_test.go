package preflight_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestOnlyAFileThatTheUserNamesNowMustBeOnThisMachine(t *testing.T) {
	env, store := session.Env{Getenv: func(string) string { return "" }}, fixture.Store(fixture.CustomMachines(distro.Debian, "")[0])
	given := fixture.CustomFile(distro.Debian, "files: [{path: /a, from: absent.conf}]\naddons: {manifests: [absent.yaml]}")
	err := errors.Join(store.UpdateInventory(func(*state.Inventory) {}), store.Update(func(c *state.Cluster) {
		c.Spec, c.Milestones[state.CreateFinished], c.Local = given.Cluster, true, map[string]state.LocalFile{nodeconfig.LocalKey(given.Files[0]): {SHA256: "1"}}
	}))
	if err != nil {
		t.Fatal(err)
	}
	read := func(file *clusterfile.Resolved) error {
		_, filesErr := preflight.ReadInputs(env, file, store, true, true)
		_, manifestsErr := preflight.ReadManifests(env, file, store.Cluster())
		return errors.Join(filesErr, manifestsErr)
	}
	stored := fixture.Must(clusterfile.Revise(given.Cluster, given.Defaults, t.TempDir(), func(*spec.Cluster) {}))
	givenErr, storedErr := read(given), read(stored)
	for _, name := range []string{"absent.conf", "absent.yaml"} {
		if givenErr == nil || !strings.Contains(givenErr.Error(), name+" cannot be read") {
			t.Errorf("the user's file gives %v", givenErr)
		}
		if warnings := fmt.Sprint(preflight.WarningsOf(stored)); storedErr != nil || !strings.Contains(warnings, name) || strings.Count(warnings, "not compared") != 2 {
			t.Errorf("the stored file gives %v, and the warnings %s", storedErr, warnings)
		}
	}
}
