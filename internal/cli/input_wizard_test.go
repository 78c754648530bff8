//go:build unix

package cli

import (
	"slices"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestTheWizardsClusterGetsTheUsersDefaultSSHKey(t *testing.T) {
	w := newWorld(t, api.Options{})
	key := w.newHomeWithSSHKey()
	a := w.wizard()
	a.accept("Which cloud?")
	a.acceptFromName()
	a.Await(wizardPatience, "SSH key", "SHA256:")
	a.accept("Create cluster demo?")
	a.ends(0, "has passed the servers phase")
	if got := w.creator().store().Cluster().Spec.Access.SSHKeys; !slices.Equal(got, []string{key}) {
		t.Errorf("the cluster has the keys %q", got)
	}
}
