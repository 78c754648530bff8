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
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Offline runs the checks that need no cloud and no state. It returns the fields that must stay out of user-data.
func Offline(env session.Env, file *clusterfile.Resolved) (withheld []string, err error) {
	found := findings{file: file}
	inputs, inputsErr := ReadInputs(env, file, nil, true, false)
	_, manifestsErr := ReadManifests(env, file, state.Cluster{})
	_, chartsErr := ReadCharts(env, file, state.Cluster{})
	_, _, loginErr := ReadLogin(env, locateTLSFiles(file), etcd.Login{})
	return inputs.Withheld, cmp.Or(
		found.collect("files", inputsErr),
		found.collect("addons.manifests", manifestsErr),
		found.collect("addons.charts", chartsErr),
		found.collect("files", lintPools(file, keygen.GuessChoices(file, ""), inputs)),
		found.collect("flannel.etcdEndpoints", loginErr),
		found.err(),
	)
}

// LintNode checks the bootstrap of one node of a placeholder cluster, and adds the local files to that cluster's state.
func LintNode(env session.Env, file *clusterfile.Resolved, store *state.Store, n inventory.Node) error {
	l := linter{findings{file: file}, store}
	// No local file is in user-data, but a secret one decides what else must stay out of it.
	inputs, err := ReadInputs(env, file, nil, false, false)
	return cmp.Or(err, store.Update(inputs.save), l.checkFiles(n, true), l.sortedErr())
}

// lintPools checks the bootstrap of one node of each pool, so that every mistake shows before anything is created.
func lintPools(file *clusterfile.Resolved, choices state.Choices, inputs Inputs) error {
	// Where the operating system is not known, Debian stands in for what all of them share.
	unknown := map[string]bool{}
	choices.Images = maps.Collect(maps.All(choices.Images))
	for _, n := range file.WithEveryPool().Nodes() {
		image := choices.Images[n.Image]
		if _, err := distro.Lookup(image.OS); err != nil {
			unknown[n.Image] = true
			image.OS, image.Arch = distro.Debian, cmp.Or(image.Arch, "amd64")
			choices.Images[n.Image] = image
		}
	}
	store, nodes, err := keygen.Placeholders(file, choices)
	if err != nil {
		return err
	}
	l := linter{findings{file: file}, store}
	err = store.Update(inputs.save)
	for i, n := range nodes {
		if err == nil && (i == 0 || n.Pool != nodes[i-1].Pool) {
			err = cmp.Or(l.checkFiles(n, n.OS != "" || !unknown[n.Image]), l.checkSize(n))
		}
	}
	return cmp.Or(err, l.sortedErr())
}

// linter reports the mistakes in a node's bootstrap at the fields that cause them.
type linter struct {
	findings
	// store is that of a placeholder cluster, which is never saved.
	store *state.Store
}

func (l *linter) sortedErr() error {
	slices.SortStableFunc(l.problems, func(a, b clusterfile.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return l.err()
}

func (l *linter) add(n inventory.Node, f bootstrap.Finding) {
	field := f.Origin + ".name"
	switch i := slices.IndexFunc(n.Files, func(file spec.File) bool { return file.Field == f.Origin }); {
	case f.Origin == "":
		field = "files"
	case i >= 0 && !f.InContent:
		field = f.Origin + ".path"
	case i >= 0 && n.Files[i].From != "":
		field = f.Origin + ".from"
	case f.InContent:
		field = f.Origin + ".content"
	}
	if f.Warning {
		l.warn(field, f.Cause, f.Fix)
	} else {
		l.invalid(field, f.Cause, f.Fix)
	}
}

func (l *linter) checkFiles(n inventory.Node, osKnown bool) error {
	config, err := keygen.Render(l.store, n, nodeconfig.Files)
	if err != nil {
		return err
	}
	facts := bootstrap.Facts{Scripted: len(n.PreBootstrap) > 0}
	for _, command := range slices.Concat(n.PreBootstrap, n.PostBootstrap) {
		facts.Commands = append(facts.Commands, command.Run)
	}
	for _, u := range nodeconfig.UserUnits(n) {
		if u.Enable && !config.Owns(u.Name) {
			facts.Enabled = append(facts.Enabled, u.Name)
		}
		if u.Disable && (config.Owns(u.Name) || slices.Contains([]string{"ssh.service", "ssh.socket", "sshd.service", "sshd.socket"}, u.Name)) {
			l.invalid(u.Field+".enabled", "the cluster cannot be created without "+u.Name, "Remove it.")
		}
	}
	found := config.Findings(facts)
	for _, f := range nodeconfig.UserFiles(n) {
		if osKnown {
			found = append(found, misplacedFile(n, f, facts)...)
		}
	}
	for _, f := range found {
		l.add(n, f)
	}
	return nil
}

// misplacedFile reports a file that would not have the intended effect at its path, on the node's operating system.
func misplacedFile(n inventory.Node, f bootstrap.File, facts bootstrap.Facts) []bootstrap.Finding {
	finding := bootstrap.Finding{Origin: f.Origin, Warning: true}
	runs := func(binary string) bool {
		return slices.ContainsFunc(facts.Commands, func(text string) bool { return strings.Contains(text, binary) })
	}
	// Only Ignition writes a file before the operating system reads its settings.
	late := !n.Distro.Ignition || !f.InUserData()
	switch inStore := bootstrap.Under(f.Path, n.Distro.CADir); {
	case n.Distro.ReadOnly(f.Path):
		finding.Warning, finding.Cause = false, fmt.Sprintf("%s is read-only on %s", path.Dir(f.Path), n.Distro.Name)
		finding.Fix = fmt.Sprintf("Use /etc, /opt or /var; binaries go in %s and certificates in %s. A pool can have files of its own.", n.Distro.LinkDir, n.Distro.CADir)
	case inStore && !strings.HasSuffix(f.Path, n.Distro.CASuffix):
		finding.Cause, finding.Fix = n.Distro.Name+"'s trust store ignores a file of this name", "End the name in "+n.Distro.CASuffix+"."
	case inStore && n.Distro.CAOneEach && strings.Count(f.Content, "-BEGIN CERTIFICATE-") > 1:
		finding.Cause, finding.Fix = n.Distro.Name+"'s trust store takes one certificate from each file", "Put each certificate in its own file."
	case !inStore && bootstrap.Under(f.Path, "/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"):
		finding.Cause, finding.Fix = n.Distro.Name+"'s trust store does not read this directory", "Use "+n.Distro.CADir+" there. A pool can have files of its own."
	case f.Path == "/home/"+n.Distro.User+"/.ssh/authorized_keys":
		finding.Cause, finding.Fix = "this replaces the key with which kcl logs in", "Use access.sshKeys."
	case kubeadm.IsKubeletArgsFile(f.Path) && !n.Cluster.Swarm() && !kubeadm.KubeletTakesExtraArgs(n.Cluster):
		finding.Cause = "this cluster's kubelet does not read this file"
		finding.Fix = "Use the `kubelet` key, or turn on security.harden, reliability.reserveResources or reliability.gracefulShutdown."
	case late && bootstrap.Under(f.Path, "/etc/sysctl.d") && !runs("sysctl"):
		finding.Cause, finding.Fix = "this file is written after the first boot has read its directory", "Add `sysctl --system` to preBootstrap."
	case late && bootstrap.Under(f.Path, "/etc/modules-load.d") && !runs("modprobe") && !runs("modules-load"):
		finding.Cause, finding.Fix = "this file is written after the first boot has read its directory", "Add `systemctl restart systemd-modules-load` to preBootstrap."
	default:
		return nil
	}
	return []bootstrap.Finding{finding}
}

// checkSize checks the node's user-data against Nova's limit, and reports an excess at the largest of the user's files.
func (l *linter) checkSize(n inventory.Node) error {
	boot, err := keygen.FirstBoot(l.store, n)
	if err != nil {
		return err
	}
	// Invalid files have been reported already, and must not hide the size.
	boot.Config = boot.Config.WithoutInvalidFiles()
	_, err = n.Distro.UserData(boot)
	if err == nil || !errors.Is(err, distro.ErrTooLarge) && len(l.problems) > 0 {
		return nil
	}
	finding := bootstrap.Finding{InContent: true, Cause: err.Error(), Fix: "Use only plain paths and small files."}
	if errors.Is(err, distro.ErrTooLarge) {
		finding.Fix = "Keep large content in a local file, and name it in files with `from:`; that goes over SSH."
		largest := 0
		for _, f := range nodeconfig.UserFiles(n) {
			if f.InUserData() && len(f.Content) > largest {
				finding.Origin, largest = f.Origin, len(f.Content)
			}
		}
	}
	l.add(n, finding)
	return nil
}
