package maintenance

import (
	"context"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec"
)

// Prefetch adds the stage in which the named nodes download the binaries and pull the images of that software, all at once and
// while they are still in service.
func (s *Steps) Prefetch(software string, names []string) {
	due := func(n inventory.Node) bool {
		return slices.Contains(names, n.Name) && n.InService() && s.task.Health.IsHealthyMember(n)
	}
	involved := func(n inventory.Node) bool { return s.task.Health.IsUsableControlPlane(n) || due(n) }
	s.On("prefetch", "Download ahead on all nodes", involved, func(b converge.Builder) {
		wanted := b.Spec.WithSoftware(b.Store.Cluster().Nodes().Software[software])
		for _, n := range inventory.Where(b.Nodes, due) {
			PrefetchStep(b, n, wanted)
			pullImagesStep(b, n, wanted)
		}
	})
}

// pullImagesStep pulls the images that a node will need next. The update does not depend on it: a pull may need a registry login
// that the node has yet to get, and kubeadm and the kubelet pull whatever is missing.
func pullImagesStep(b converge.Builder, n inventory.Node, wanted *spec.Cluster) {
	// Swarm has no images of its own, and a cluster that was created without crictl has no tool that pulls as the kubelet does.
	if wanted.Swarm() || n.Cluster.Components.Crictl.Version == "" || !hasSameRoute(n.Cluster, wanted) || n.Cluster.Mirrors.Registry != wanted.Mirrors.Registry {
		return
	}
	var checks []engine.Check
	ssh, present := b.Clients.SSH(n.Name), kubeadm.NodeImages(n.Cluster, n.ControlPlane)
	for _, image := range kubeadm.NodeImages(wanted, n.ControlPlane) {
		if !slices.Contains(present, image) {
			checks = append(checks, engine.Do("pull "+image, func(ctx context.Context) error {
				return ssh.Units.Run(ctx, "kcl-pull.service", install.PullCommand(image)...)
			}))
		}
	}
	step := b.NodeStep(n, "pull", "Pull the new images", engine.Sequence(checks...))
	step.Timeout = kube.ImagePullTimeout
	step.Tolerate = func(err error) string { return "the node pulls them when it needs them, because " + err.Error() }
}

// hasSameRoute reports whether a node's present proxy and trusted CAs are those that the wanted downloads need.
func hasSameRoute(present, wanted *spec.Cluster) bool {
	return present.Mirrors.CA == wanted.Mirrors.CA && spec.Digest(present.Proxy) == spec.Digest(wanted.Proxy)
}

// PrefetchStep downloads a node's new binaries while it is still in service, so that a failed download disrupts nothing.
// It downloads nothing if the proxy or the mirror's CA changes too, since the node does not have those settings yet.
func PrefetchStep(b converge.Builder, n inventory.Node, wanted *spec.Cluster) *engine.Step {
	installed, ssh := map[string]install.Component{}, b.Clients.SSH(n.Name)
	for _, component := range nodeconfig.Components(n) {
		installed[component.Name] = component
	}
	sameRoute := hasSameRoute(n.Cluster, wanted)
	var checks []engine.Check
	n.Cluster = wanted
	for _, component := range nodeconfig.Components(n) {
		if old := installed[component.Name]; !sameRoute || old.URL == component.URL && old.SHA256 == component.SHA256 {
			continue
		}
		files, command := component.Prefetch(n.Distro)
		checks = append(checks, ssh.Once("ahead-"+component.Name, spec.Digest(component), "fetch "+component.Name+" "+component.Version, func(ctx context.Context) error {
			if err := ssh.Files.Put(ctx, files...); err != nil {
				return err
			}
			return ssh.Units.Run(ctx, "kcl-fetch-"+component.Name+".service", command...)
		}))
	}
	step := b.NodeStep(n, "fetch", "Fetch the new binaries", engine.Sequence(checks...))
	step.Timeout = converge.DownloadTimeout
	return step
}
