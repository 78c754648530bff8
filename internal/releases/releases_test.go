package releases

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

func TestTableIsCompleteAndHasNoGaps(t *testing.T) {
	strict := yaml.NewDecoder(bytes.NewReader(tableText))
	strict.KnownFields(true)
	if err := strict.Decode(new([]Release)); err != nil {
		t.Fatal(err)
	}
	for i, r := range All() {
		if r.Minor() != Oldest().Minor()+i {
			t.Errorf("row %d is %s", i, r.Patch)
		}
		versions := []string{r.CoreDNS, r.Pause, r.CloudProvider, r.Crictl, r.MetricsServer, r.KubeRouter, r.MinContainerd}
		if slices.Contains(versions, "") || r.EndOfLife.IsZero() || len(r.CSISidecars) != len(Oldest().CSISidecars) {
			t.Errorf("a value is missing: %+v", r)
		}
		if MinorOf(r.CloudProvider) > r.Minor() {
			t.Errorf("the cloud provider %s is newer than the API server %s", r.CloudProvider, r.Patch)
		}
	}
}

func TestLookup(t *testing.T) {
	for version, want := range map[string]string{"1.36": "1.36", "1.36.2": "1.36", "1.33.0": "1.33", "1.32.9": "", "1.99.0": "", "2.36.0": "", "": ""} {
		release, known := Lookup(version)
		if known != (want != "") || known && release.Name() != want {
			t.Errorf("Lookup(%q) = %s, %t", version, release.Patch, known)
		}
	}
	if got := For("1.99.0"); got.Patch != Default().Patch {
		t.Errorf("an unknown release gets the components of %s", got.Patch)
	}
}

func TestReleaseEndsAfterItsLastDay(t *testing.T) {
	release := For("1.34")
	lastHour := time.Date(2026, 10, 27, 23, 0, 0, 0, time.UTC)
	if release.Ended(lastHour) || !release.Ended(lastHour.Add(time.Hour)) {
		t.Errorf("the end of life is %s", release.EndOfLife)
	}
}

func TestVersionsAreReadAsNumbers(t *testing.T) {
	for text, want := range map[string][2]uint{"12": {12, 0}, "9.10": {9, 10}, "22.04": {22, 4}, "3.6.17": {3, 6}, "1.7.24~ds1": {1, 7}, "latest": {}, "": {}} {
		if got := ParseVersion(text); got.Major() != want[0] || got.Minor() != want[1] {
			t.Errorf("ParseVersion(%q) = %s", text, got)
		}
	}
	for text, want := range map[string]int{"1.36": 36, "1.36.2": 36, "1": 0, "1.": 0, "1.-3": 0, "1.1000.0": 0, "2.36": 0} {
		if got := MinorOf(text); got != want {
			t.Errorf("MinorOf(%q) = %d, want %d", text, got, want)
		}
	}
}
