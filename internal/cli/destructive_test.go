package cli

import (
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

func TestCreateWithAnOlderFileRemovesNoProtectionUnlessAllowedTo(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINmP/ueSR5asZXy623BzunULtce31txMqgHbLmjy1BiN"
	w := newWorld(t, api.Options{})
	w.create(minimal+"access: {allowedCIDRs: [192.0.2.0/24], sshKeys: ['"+key+"']}\n").is(t, 0)
	before := w.cloud.Resources()
	for file, text := range map[string]string{
		"access: {sshKeys: ['" + key + "']}\n":                            "SSH and the API are opened to every address",
		"access: {allowedCIDRs: [0.0.0.0/0], sshKeys: ['" + key + "']}\n": "SSH and the API are opened to every address",
		"access: {allowedCIDRs: [192.0.2.0/24], sshKeys: []}\n":           "the last key with which `kcl recover` can log in is removed",
	} {
		w.create(minimal+file, "--dry-run").is(t, 0, text+" (destructive)")
		w.create(minimal+file).is(t, 3, text, "--allow-destroy")
		w.hasOnly(before)
	}
	if saved := w.creator().store().Cluster().Spec.Access; len(saved.AllowedCIDRs) != 1 || len(saved.SSHKeys) != 1 {
		t.Errorf("the state now has %+v", saved)
	}
	w.create(minimal, "--allow-destroy").is(t, 0)
}

func TestCreateAndApplyNeverEachPointToTheOther(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"kubelet: {serverTLSBootstrap: true}").is(t, 0)
	w.editRecord(func(c *state.Cluster) {
		c.Milestones[state.KubeadmStarted], c.Milestones[state.KubeadmConfigUploaded] = true, true
	})
	runWith(Process{Args: []string{"apply", "-f", "-", "--yes"}, Stdin: strings.NewReader(minimal)}, w.env).is(t, 3, "run `kcl create` with its file")
	w.create(minimal).is(t, 0)
	if record := w.creator().store().Cluster(); record.Spec.Kubelet["serverTLSBootstrap"] != nil || !record.Milestones[state.SettingsChanged] {
		t.Errorf("the state has %v, and has used %v", record.Spec.Kubelet, record.Milestones)
	}
	if r := w.create(minimal+"workers: [{count: 1}]").is(t, 3, "`kcl delete demo`"); strings.Contains(r.stderr, "kcl apply") {
		t.Errorf("create points to apply: %s", r)
	}
}
