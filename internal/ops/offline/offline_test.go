package offline

import (
	"slices"
	"testing"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/testkit/fixture"
)

func TestEachWarningIsGivenOnce(t *testing.T) {
	env := session.Env{Getenv: func(string) string { return "" }}
	doc := fixture.Document("api: {extraArgs: {anonymous-auth: true}}")
	file, validated, err := Validate(env, doc)
	fixture.Must(0, err)
	_, rendered, err := Render(env, doc, "node-0", "")
	fixture.Must(0, err)
	want := kubeadm.SecurityWarnings(file.Cluster)
	if len(want) == 0 || !slices.Equal(validated, want) || !slices.Equal(rendered, want) {
		t.Errorf("validate warns %q and render %q, want %q", validated, rendered, want)
	}
}
