package offline

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

const askKubeadmTimeout = 30 * time.Second

// AddKubeadmImages completes the list for a release of Kubernetes that kcl does not know, by asking that release's kubeadm on this machine.
// If it cannot be asked, a warning says what is missing.
func (d *Downloads) AddKubeadmImages(ctx context.Context, env session.Env, file clusterfile.Document, binary string) error {
	resolved, _, err := resolveOffline(env, file)
	if err != nil {
		return err
	}
	if _, known := releases.Lookup(resolved.Version); known || resolved.Swarm() {
		return nil
	}
	components := &resolved.Components
	coreDNS, pause, err := askKubeadm(ctx, binary, resolved.Version)
	if err == nil {
		components.CoreDNS.Version, components.Pause.Version = cmp.Or(components.CoreDNS.Version, coreDNS), pause
		return d.addImages(resolved.Cluster)
	}
	if components.CoreDNS.Version == "" || components.Pause.Version == "" {
		d.warn("The list is incomplete: only the kubeadm of Kubernetes %s knows its CoreDNS and pause images, and it could not be asked (%v). "+
			"Pass --kubeadm with that binary, or set components.coredns.version and components.pause.version to the tags that its `kubeadm config images list` prints.",
			resolved.Version, err)
	}
	return ctx.Err()
}

func askKubeadm(ctx context.Context, binary, version string) (coreDNS, pause string, err error) {
	ctx, cancel := context.WithTimeout(ctx, askKubeadmTimeout)
	defer cancel()
	own, err := exec.CommandContext(ctx, binary, "version", "-o", "short").Output()
	if err != nil {
		return "", "", err
	}
	if found := strings.TrimSpace(string(own)); !maintenance.IsRelease(found, version) {
		return "", "", fmt.Errorf("%s is version %s", binary, found)
	}
	list, err := exec.CommandContext(ctx, binary, "config", "images", "list", "--kubernetes-version", "v"+version).Output()
	if err != nil {
		return "", "", err
	}
	if coreDNS, pause = kubeadm.ParseKubeadmTags(string(list)); coreDNS == "" || pause == "" {
		return "", "", fmt.Errorf("%s does not list both images", binary)
	}
	return coreDNS, pause, nil
}
