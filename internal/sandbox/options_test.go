package sandbox

import (
	"strings"
	"testing"

	"example.com/kcl/internal/releases"
)

func resolved(t *testing.T, o Options, versions ...string) Options {
	t.Helper()
	for _, version := range versions {
		if err := o.Kubernetes.Set(version); err != nil {
			t.Fatal(err)
		}
	}
	o, err := o.resolve()
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestOptionsHaveOneSpelling(t *testing.T) {
	for want, options := range map[string]Options{
		"--containerd debian":        resolved(t, Options{}, "1.34.3"),
		"--full --containerd debian": resolved(t, Options{Full: true, Containerd: DebianContainerd}),
		"--full --containerd upstream --kubernetes 1.34.3 --kubernetes " + releases.For("1.35").Patch + " --kubernetes 1.99.0": resolved(t,
			Options{Full: true}, "1.99.0", "1.35", "v1.34.3", "1.34.3", releases.Default().Name()),
		"--no-nodes": resolved(t, Options{NoNodes: true, Full: true}, "1.35"),
	} {
		if got := options.flags(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKubernetesFlagRefusesWhatCannotBeServed(t *testing.T) {
	for version, want := range map[string]string{
		"latest": "use a version such as", "": "use a version such as", "1.36.x": "use a version such as", "1.036": "use a version such as",
		"1.20.1": "use 1.33 or newer", "1.99": "such as 1.99.0",
	} {
		if err := new(Kubernetes).Set(version); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", version, err, want)
		}
	}
}

func TestRunningSandboxMustServeWhatIsAskedFor(t *testing.T) {
	running := resolved(t, Options{Full: true}, "1.35", "1.36")
	if !resolved(t, Options{Full: true}, "1.36").metBy(running) {
		t.Error("a sandbox that serves more releases was refused")
	}
	for _, other := range []Options{resolved(t, Options{Full: true}, "1.34.3"), resolved(t, Options{Containerd: UpstreamContainerd})} {
		if other.metBy(running) {
			t.Errorf("%s was taken for %s", running.flags(), other.flags())
		}
	}
}
