package lifecycle

import (
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// kubeletServingKey names a kubelet's serving certificate in its node's state.
const kubeletServingKey = "kubelet-serving"

// hasKubeletCertificate is true from when the file turns security.verifyKubelets on, until the last API server has turned it off.
// A certificate stays on its node after that, where it does no harm.
func (m machine) hasKubeletCertificate() bool {
	record := m.store.Cluster()
	if record.Spec.VerifiesKubelets() || record.Roster == nil {
		return record.Spec.VerifiesKubelets()
	}
	return slices.ContainsFunc(record.Roster.Members, func(member state.Member) bool {
		if !member.ControlPlane() {
			return false
		}
		software := record.Roster.Software[member.Software]
		return software.Security.VerifyKubelets && record.Spec.WithSoftware(software).VerifiesKubelets()
	})
}

// kubeletCertificate is that part of a node's files.
func (m machine) kubeletCertificate(keys *issuer) bootstrap.Config {
	if !m.hasKubeletCertificate() {
		return bootstrap.Config{}
	}
	return kubeadm.KubeletServingFiles(keys.issue(kubeletServingKey, kubernetesCA, kubeadm.KubeletServingRequest(m.host())))
}

func (f *fleet) kubeletPresentsCertificate(m machine) engine.Check {
	return kube.KubeletServesCert(f.kubeMachine(m), m.file, func() string { return m.store.Node(m.Name).Keys[kubeletServingKey].Cert })
}

// certifyKubelets gives every kubelet its certificate before any API server starts to verify it, so that logs and exec keep working.
func (c *change) certifyKubelets(wanted *spec.Cluster, before *state.Roster) {
	startsVerifying := func(member state.Member) bool {
		return member.ControlPlane() && !wanted.WithSoftware(before.Software[member.Software]).VerifiesKubelets()
	}
	if !wanted.VerifiesKubelets() || !slices.ContainsFunc(before.Members, startsVerifying) {
		return
	}
	c.phase = engine.Phase(updating)
	c.stageOn(&c.sequence, "kubelet-certificates", "The kubelets' serving certificates", c.fit, func(on creation) {
		for _, m := range only(on.machines, func(m machine) bool { return m.member.Stage != state.Joining && !m.blank() && !c.ails(m) }) {
			sent := on.synced(m, func() (bootstrap.Config, error) {
				keys := &issuer{store: m.store, node: m.Name}
				files := m.kubeletCertificate(keys)
				return files, keys.err
			})
			step := on.nodeStep(m, "kubelet-certificate", "The kubelet's serving certificate", engine.Sequence(engine.Once(sent), on.kubeletPresentsCertificate(m)))
			step.Fix = "Run `kcl ssh " + m.Name + " -- sudo systemctl restart kubelet`, then run the same command again."
		}
	})
}

// kubeletServing reissues a kubelet's serving certificate, if the node has one.
func (r certRotation) kubeletServing(m machine) engine.Check {
	if !m.hasKubeletCertificate() {
		return nothingToDo
	}
	return engine.Once(engine.Sequence(r.replaced(m, kubeletServingKey), r.cluster.kubeletPresentsCertificate(m)))
}
