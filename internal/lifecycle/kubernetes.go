package lifecycle

import (
	"context"
	"net/netip"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

type kubernetes struct{}

func (kubernetes) authorities() []string { return []string{kubernetesCA, frontProxyCA} }

func (kubernetes) images(c *spec.Cluster) []string { return append(kube.Images(c), addonImages(c)...) }

func (kubernetes) components(catalog install.Catalog, controlPlane bool) []install.Component {
	return append([]install.Component{catalog.Containerd(), catalog.Runc(), catalog.CNI()}, catalog.Kubernetes(controlPlane)...)
}

func (kubernetes) bootstrap(m machine, keys *issuer) (bootstrap.Config, error) {
	c := m.store.Cluster()
	config, err := kube.Bootstrap(m.file)
	config = bootstrap.Merge(config, m.kubeletCertificate(keys))
	if err != nil || !m.ControlPlane {
		return config, err
	}
	controlPlane, err := kube.ControlPlane(m.file, m.host(), m.endpoints(), kube.Keys{
		CA: c.Keys[kubernetesCA], FrontProxyCA: c.Keys[frontProxyCA], ServiceAccount: c.Keys[serviceAccount],
		EtcdCA: c.Keys[etcdCA].Cert, EtcdClient: keys.etcdRoot(), Encryption: c.Encryption,
	})
	return bootstrap.Merge(config, controlPlane, kube.Renewal()), err
}

func (kubernetes) runtimeUnit() string { return kube.RuntimeUnit }

func (kubernetes) names(m machine) (names []install.Name) {
	for _, n := range m.nearestFirst() {
		names = append(names, install.Name{Address: m.store.Node(n.Name).Address, Name: kube.APIName})
	}
	return names
}

func (kubernetes) inside(c *spec.Cluster) []string {
	return []string{kube.APIName, ".svc", ".cluster.local", c.Flannel.Network.String(), c.Network.Services.String()}
}

func (kubernetes) rules(nodes, _ *provision.Group, allowed []netip.Prefix) (onNodes, onControlPlane []provision.Rule) {
	onControlPlane = []provision.Rule{{Purpose: "the API", Protocol: "tcp", Port: kube.APIPort, FromGroup: nodes}}
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "the API", Protocol: "tcp", Port: kube.APIPort, FromRange: from})
	}
	return []provision.Rule{
		{Purpose: "kubelet", Protocol: "tcp", Port: kube.KubeletPort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "tcp", Port: kube.FirstNodePort, LastPort: kube.LastNodePort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "udp", Port: kube.FirstNodePort, LastPort: kube.LastNodePort, FromGroup: nodes},
	}, onControlPlane
}

func (kubernetes) build(c creation, members []member, network networkSteps) {
	b := kube.Builder{
		Graph: c.graph, Cluster: c.spec, CA: c.store.Cluster().Keys[kubernetesCA].Cert, API: c.api, OutsideAPI: c.outsideAPI, Addons: c.addons(),
		Republish: c.store.Cluster().Verified == "" && c.store.Cluster().Used[settingsChanged],
	}
	for _, m := range members {
		part := c.kubeMachine(m.machine)
		part.Prepared, part.Equipped, part.Networked = m.prepared, m.equipped, m.networked
		b.Machines = append(b.Machines, part)
	}
	var ready, last []*engine.Step
	if c.nodesOnly {
		ready = b.BuildNodes()
	} else {
		ready, last = b.Build()
	}
	last = append(last, c.snapshotTimers(ready)...)
	for i, m := range members {
		if last = append(last, c.postBootstrap(m.machine, ready[i])); m.ControlPlane {
			last = append(last, c.renewalTimer(m.machine).After(ready[i]))
		}
	}
	if c.nodesOnly {
		return
	}
	// The snapshot is taken before verify starts its pods, and copied while they run.
	snapshot := &checkpoint{creation: c}
	taken := snapshot.take().After(last...).After(c.setUpCopies(ready)...)
	open := c.openEndpoint(network, append(last, taken))
	snapshot.copy().After(open...)
	b.Verify(proof{c.fleet}, open...)
}

func (f *fleet) kubeMachine(m machine) kube.Machine {
	return kube.Machine{Node: m.Node, Former: m.former, Joining: m.member.Stage == state.Joining, SSH: f.ssh[m.Name], Host: m.host, API: f.apiOf(m)}
}

func (kubernetes) api() engineAPI {
	own := kube.ServerURL(netip.MustParseAddr("127.0.0.1")) + kube.HealthPath
	return engineAPI{port: kube.APIPort, healthPath: kube.HealthPath, check: "/usr/bin/curl --fail --silent --insecure --output /dev/null " + own}
}

func (kubernetes) apiURL(address netip.Addr) string { return kube.ServerURL(address) }

func (kubernetes) started(store *state.Store) bool { return store.Cluster().Used["kubeadm"] }

func (kubernetes) nodes(ctx context.Context, f *fleet) (map[string]nodeState, error) {
	api, err := f.outsideAPI()
	if err != nil {
		return nil, err
	}
	return kubeAdmin{api}.nodes(ctx)
}

type kubeAdmin struct{ *kube.API }

func (a kubeAdmin) nodes(ctx context.Context) (map[string]nodeState, error) {
	found, err := a.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	nodes := map[string]nodeState{}
	for name, n := range found {
		nodes[name] = nodeState{ready: n.Ready, reason: n.Reason, version: n.Version, bootID: n.BootID}
	}
	return nodes, nil
}

func (kubernetes) certificates(ctx context.Context, ssh *node.Client) (map[string]pki.Pair, error) {
	return kube.Certificates(ctx, ssh)
}

func (kubernetes) services() []string { return kube.Services() }

func (kubernetes) advice(name, mend string) advice {
	return advice{
		apiDown:  "Its log is in /var/log/pods on " + name + "; see also `kcl logs " + name + " -u kubelet`.",
		missing:  mend + " if it never joined. If it was deleted, run `kcl ssh " + name + " -- sudo systemctl restart kubelet`.",
		notReady: "See `kcl logs " + name + " -u kubelet -u containerd`.",
	}
}
