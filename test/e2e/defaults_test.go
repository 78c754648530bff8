//go:build linux && e2e

package e2e

import "testing"

// hasTheSecureDefaults checks a cluster whose file names only a name, an image and a flavor. It must come right after the create.
func (c *cluster) hasTheSecureDefaults(t *testing.T) {
	scenario[*cluster]{
		{"CoreDNS is spread, and has a PDB", (*cluster).coreDNSIsSpreadAndHasAPDB},
		{"a deny-all policy blocks ingress and egress", (*cluster).denyAllPolicyBlocksIngressAndEgress},
		{"the audit log has requests and no bodies", (*cluster).auditLogHasRequestsAndNoBodies},
		{"anonymous callers reach only the health endpoints", (*cluster).anonymousCallersReachOnlyHealth},
		{"a privileged pod gets a warning", (*cluster).privilegedPodGetsAWarning},
		{"sshd takes only keys", (*cluster).sshdTakesOnlyKeys},
		{"etcd is unprivileged and maintained", (*cluster).etcdIsUnprivilegedAndMaintained},
		{"kubelets keep a reserve, and have tight file modes", (*cluster).kubeletsAreProtected},
		{"crictl works", (*cluster).crictlWorks},
		{"kubectl top answers", (*cluster).topAnswersForEveryNodeOverVerifiedTLS},
		{"a reboot stops pods gracefully", (*cluster).rebootStopsPodsGracefully},
	}.play(t, c)
}
