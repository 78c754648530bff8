package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// CheckBootstrap lints one node of each pool, so that every fault shows before
// anything is created. Warnings are added to the file's.
func CheckBootstrap(file *clusterfile.Resolved, choices state.Choices, in inputs) error {
	// Where the system is not known, Debian stands in for what they all share.
	unknown := map[string]bool{}
	choices.Images = maps.Collect(maps.All(choices.Images))
	for _, n := range file.Nodes() {
		image := choices.Images[n.Image]
		if _, err := distro.Lookup(image.OS); err != nil {
			unknown[n.Image] = true
			image.OS, image.Arch = distro.Debian, cmp.Or(image.Arch, "amd64")
			choices.Images[n.Image] = image
		}
	}
	store, all, err := keygen.Placeholders(file, choices)
	if err != nil {
		return err
	}
	l := &Linter{File: file, Store: store}
	err = store.Update(in.Save)
	for i, m := range all {
		if err == nil && (i == 0 || m.Pool != all[i-1].Pool) {
			err = cmp.Or(l.Node(m, m.OS != "" || !unknown[m.Image]), l.size(m))
		}
	}
	return cmp.Or(err, l.Err())
}

// Linter places findings at the fields that cause them.
type Linter struct {
	// Store is that of a cluster that is never saved.
	Store    *state.Store
	File     *clusterfile.Resolved
	problems clusterfile.Problems
}

func (l *Linter) Err() error {
	if len(l.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(l.problems, func(a, b clusterfile.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return failure.New(failure.BadInput, "%w", l.problems)
}

func (l *Linter) add(m inventory.Node, f bootstrap.Finding) {
	field := f.Origin + ".name"
	switch i := slices.IndexFunc(m.Files, func(file spec.File) bool { return file.Field == f.Origin }); {
	case f.Origin == "":
		field = "files"
	case i >= 0 && !f.InContent:
		field = f.Origin + ".path"
	case i >= 0 && m.Files[i].From != "":
		field = f.Origin + ".from"
	case f.InContent:
		field = f.Origin + ".content"
	}
	if problem := l.File.Problem(field, f.Cause, f.Fix); f.Warning {
		l.File.Warnings = l.File.Warnings.With(problem)
	} else {
		l.problems = l.problems.With(problem)
	}
}

func (l *Linter) Node(m inventory.Node, systemKnown bool) error {
	config, err := keygen.Render(l.Store, m, nodeconfig.Files)
	if err != nil {
		return err
	}
	facts := bootstrap.Facts{Scripted: len(m.PreBootstrap) > 0}
	for _, command := range slices.Concat(m.PreBootstrap, m.PostBootstrap) {
		facts.Commands = append(facts.Commands, command.Run)
	}
	for _, u := range nodeconfig.UserUnits(m) {
		if u.Enable && !config.Owns(u.Name) {
			facts.Enabled = append(facts.Enabled, u.Name)
		}
		if u.Disable && (config.Owns(u.Name) || slices.Contains([]string{"ssh.service", "ssh.socket", "sshd.service", "sshd.socket"}, u.Name)) {
			l.problems = l.problems.With(l.File.Problem(u.Field+".enabled", "the cluster cannot be made without "+u.Name, "Remove it."))
		}
	}
	found := config.Findings(facts)
	for _, f := range nodeconfig.UserFiles(m) {
		if systemKnown {
			found = append(found, misplacedFile(m, f, facts)...)
		}
	}
	for _, f := range found {
		l.add(m, f)
	}
	return nil
}

// misplacedFile finds what the node's system would make of a file at that path.
func misplacedFile(m inventory.Node, f bootstrap.File, facts bootstrap.Facts) []bootstrap.Finding {
	finding := bootstrap.Finding{Origin: f.Origin, Warning: true}
	runs := func(program string) bool {
		return slices.ContainsFunc(facts.Commands, func(text string) bool { return strings.Contains(text, program) })
	}
	// Only Ignition writes a file before the system reads its settings.
	late := !m.Distro.Ignition || !f.InUserData()
	switch inStore := bootstrap.Under(f.Path, m.Distro.CADir); {
	case m.Distro.ReadOnly(f.Path):
		finding.Warning, finding.Cause = false, fmt.Sprintf("%s is read-only on %s", path.Dir(f.Path), m.Distro.Name)
		finding.Fix = fmt.Sprintf("Use /etc, /opt or /var; programs go in %s and certificates in %s. A pool can have files of its own.", m.Distro.LinkDir, m.Distro.CADir)
	case inStore && !strings.HasSuffix(f.Path, m.Distro.CASuffix):
		finding.Cause, finding.Fix = m.Distro.Name+"'s trust store passes over a file of this name", "End the name in "+m.Distro.CASuffix+"."
	case inStore && m.Distro.CAOneEach && strings.Count(f.Content, "-BEGIN CERTIFICATE-") > 1:
		finding.Cause, finding.Fix = m.Distro.Name+"'s trust store takes one certificate from each file", "Give each a file of its own."
	case !inStore && bootstrap.Under(f.Path, "/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"):
		finding.Cause, finding.Fix = m.Distro.Name+"'s trust store does not read this folder", "Use "+m.Distro.CADir+" there. A pool can have files of its own."
	case f.Path == "/home/"+m.Distro.User+"/.ssh/authorized_keys":
		finding.Cause, finding.Fix = "this replaces the key that kcl logs in with", "Use access.sshKeys."
	case kubeadm.IsKubeletArgsFile(f.Path) && !m.Cluster.Swarm() && !kubeadm.KubeletTakesExtraArgs(m.Cluster):
		finding.Cause = "this cluster's kubelet does not read this file"
		finding.Fix = "Use the `kubelet` key, or turn on security.harden, reliability.reserveResources or reliability.gracefulShutdown."
	case late && bootstrap.Under(f.Path, "/etc/sysctl.d") && !runs("sysctl"):
		finding.Cause, finding.Fix = "this arrives after the first boot has read its folder", "Add `sysctl --system` to preBootstrap."
	case late && bootstrap.Under(f.Path, "/etc/modules-load.d") && !runs("modprobe") && !runs("modules-load"):
		finding.Cause, finding.Fix = "this arrives after the first boot has read its folder", "Add `systemctl restart systemd-modules-load` to preBootstrap."
	default:
		return nil
	}
	return []bootstrap.Finding{finding}
}

// size holds the node's user-data to Nova's limit, and blames the largest of the user's files.
func (l *Linter) size(m inventory.Node) error {
	boot, err := keygen.FirstBoot(l.Store, m)
	if err != nil {
		return err
	}
	// What lint refuses has been reported, and must not hide the size.
	boot.Config = boot.Config.WithoutInvalidFiles()
	_, err = m.Distro.UserData(boot)
	if err == nil || !errors.Is(err, distro.ErrTooLarge) && len(l.problems) > 0 {
		return nil
	}
	finding := bootstrap.Finding{InContent: true, Cause: err.Error(), Fix: "Keep to plain paths and small files."}
	if errors.Is(err, distro.ErrTooLarge) {
		finding.Fix = "Keep large content in a local file, and name it in files with `from:`; that goes over SSH."
		largest := 0
		for _, f := range nodeconfig.UserFiles(m) {
			if f.InUserData() && len(f.Content) > largest {
				finding.Origin, largest = f.Origin, len(f.Content)
			}
		}
	}
	l.add(m, finding)
	return nil
}
