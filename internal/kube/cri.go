package kube

import (
	"context"
	"regexp"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/failure"
)

// servesCRI finds a containerd that runs without its CRI plugin, as it does when the plugin rejects its settings.
// kubeadm and the kubelet would only report an unknown service.
func servesCRI(ctx context.Context, m Machine) error {
	// A containerd that cannot be asked is left to the step that comes next.
	const list = `PATH=$0:$PATH; timeout 20 ctr plugins list --detailed 2>/dev/null || true`
	plugins, err := m.SSH.Sudo(ctx, "sh", "-c", list, bootstrap.BinDir)
	if reasons := criErrors(plugins); err == nil && len(reasons) > 0 {
		return failure.New(failure.Failed, "on %s, containerd failed to load its CRI plugin", m.Name).WithEvidence(reasons).
			WithFix("Fix the `containerd` settings in the cluster file, and run the same command again. See also `kcl logs %s -u containerd`.", m.Name)
	}
	return err
}

// criErrors picks the messages of the CRI plugins that have failed out of containerd's detailed list.
func criErrors(plugins string) (reasons []string) {
	for _, plugin := range strings.Split(plugins, "Type:")[1:] {
		isCRI := regexp.MustCompile(`^\s*io\.containerd\.cri\.|(?m:^ID:\s+cri\s*$)`).MatchString(plugin)
		if message := regexp.MustCompile(`(?m)^\s*Message:\s*(.+)$`).FindStringSubmatch(plugin); isCRI && message != nil {
			reasons = append(reasons, message[1])
		}
	}
	return reasons
}
