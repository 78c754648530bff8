//go:build unix

package cli

import (
	"os"
	"path/filepath"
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

func TestTheWizardAsksForAnSSHKeyThatHasNoDefaultName(t *testing.T) {
	w := newWorld(t, api.Options{})
	key := w.newHomeWithSSHKey()
	dir := filepath.Join(w.env["HOME"], ".ssh")
	for _, suffix := range []string{"", ".pub"} {
		w.check(os.Rename(filepath.Join(dir, "id_ed25519"+suffix), filepath.Join(dir, "work"+suffix)))
	}
	w.check(os.WriteFile(filepath.Join(dir, "broken.pub"), []byte("not a key"), 0o600))
	a := w.wizard()
	a.accept("Which cloud?", "cluster's name?", "Which engine?", "Which image?", "Which flavor?")
	a.accept("control-plane nodes?", "How many workers?", "Which external network?", "Who may reach")
	a.Await(wizardPatience, "Which SSH key?", "~/.ssh/work.pub", "2 of 2")
	a.accept("Which SSH key?", "Change anything else?", "Create cluster demo?")
	a.ends(0, "has passed the servers phase")
	if got := w.creator().store().Cluster().Spec.Access.SSHKeys; !slices.Equal(got, []string{key}) {
		t.Errorf("the cluster has the keys %q", got)
	}
}
