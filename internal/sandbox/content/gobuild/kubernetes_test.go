package gobuild

import (
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
)

func kubernetesFixture(t *testing.T) *modfile.File {
	t.Helper()
	file, err := modfile.Parse("go.mod", []byte(`module k8s.io/kubernetes
require k8s.io/api v0.0.0
require example.com/shared v1.0.0
replace k8s.io/api => ./staging/src/k8s.io/api
replace example.com/shared => example.com/fork v1.0.0
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestStagingModulesAreReplacedByTheirReleases(t *testing.T) {
	want := "module example.com/kubernetes\ngo " + goVersion + "\nrequire k8s.io/kubernetes v1.36.8\nreplace k8s.io/api => k8s.io/api v0.36.8\n"
	if got := kubernetesGoMod("1.36.8", kubernetesFixture(t)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestIncludedModuleCannotRaiseKubernetesDependencies(t *testing.T) {
	got, err := withoutShared([]byte(`module m
go 1.99.0
require k8s.io/api v0.29.2
require example.com/shared v1.9.0 // indirect
require example.com/own v1.0.0
`), kubernetesFixture(t))
	want := "module m go " + goVersion + " require example.com/own v1.0.0"
	if err != nil || strings.Join(strings.Fields(string(got)), " ") != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
