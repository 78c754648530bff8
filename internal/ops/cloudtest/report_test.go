package cloudtest

import (
	"slices"
	"testing"

	"example.com/kcl/internal/spec"
)

func TestTheHostOfEveryURLInTheFileIsFound(t *testing.T) {
	file := &spec.Cluster{}
	file.Components.Runc.URL, file.Backup.ObjectStorage.Endpoint = "https://files.example.org/runc", "https://swift.example.org:8080"
	if got := slices.Sorted(slices.Values(hostsIn(file))); !slices.Equal(got, []string{"files.example.org", "swift.example.org"}) {
		t.Errorf("got %q", got)
	}
}

func TestMaskHidesWholeWordsAndPublicAddresses(t *testing.T) {
	masks := map[string]string{"ana": "USER", "ana-lab": "PROJECT", "api.example.org": "CLOUD-HOST", "/home/ana": "~", "": "NOTHING"}
	const text = "ana manages ana-lab at https://api.example.org:5000 from 192.0.2.7, not 10.0.0.4 or 0.0.0.0/0; see /home/ana/.ssh"
	const want = "USER manages PROJECT at https://CLOUD-HOST:5000 from PUBLIC-IP, not 10.0.0.4 or 0.0.0.0/0; see ~/.ssh"
	if got := mask(text, masks); got != want {
		t.Errorf("got %q", got)
	}
}

func TestMaskFindsRepeatsAndIPv6Addresses(t *testing.T) {
	const want = "USER/USER at [PUBLIC-IP]:22 since 2026-01-01 10:20:30"
	if got := mask("demo/demo at [2001:db8::5]:22 since 2026-01-01 10:20:30", map[string]string{"demo": "USER"}); got != want {
		t.Errorf("got %q", got)
	}
}
