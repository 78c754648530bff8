package gobuild

import (
	"path/filepath"
	"strings"
	"testing"
)

const repinAdvice = "run: go run ./internal/sandbox/content/gobuild/repin"

func mustRead(t *testing.T, goMod string) versions {
	t.Helper()
	required, err := readVersions(goMod)
	if err != nil || len(required) == 0 {
		t.Fatalf("no requirements in %s: %v", goMod, err)
	}
	return required
}

// One differing version makes Go compile everything that imports it twice.
func TestPinsMatchKcl(t *testing.T) {
	pins, kcl := mustRead(t, filepath.Join(moduleDir, pinsMod)), mustRead(t, "../../../../go.mod")
	if differing := drift(pins, kcl); len(differing) > 0 {
		t.Errorf("kcl's go.mod has other versions of %s; %s", strings.Join(differing, ", "), repinAdvice)
	}
}

func TestBinariesAreServedUnderTheirTrueVersions(t *testing.T) {
	pins := mustRead(t, filepath.Join(moduleDir, pinsMod))
	for module, want := range binaryVersions() {
		if pins[module] != want {
			t.Errorf("%s is pinned at %q but served as %s; %s", module, pins[module], want, repinAdvice)
		}
	}
}

func TestDriftIgnoresModulesOfOneSide(t *testing.T) {
	got := drift(versions{"same": "v1", "moved": "v2", "ours": "v1"}, versions{"same": "v1", "moved": "v3", "theirs": "v1"})
	if len(got) != 1 || got[0] != "moved@v2" {
		t.Errorf("got %q, want only moved@v2", got)
	}
}
