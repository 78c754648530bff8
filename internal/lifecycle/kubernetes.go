package lifecycle

import (
	"context"
	"net/netip"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

type kubernetes struct{}

func (kubernetes) authorities() []string { return []string{kubernetesCA, frontProxyCA} }

func (kubernetes) images(c *spec.Cluster) []string {
	return append(kubeadm.Images(c), addonImages(c)...)
}

func (kubernetes) components(catalog install.Catalog, controlPlane bool) []install.Component {
	return append([]install.Component{catalog.Containerd(), catalog.Runc(), catalog.CNI()}, catalog.Kubernetes(controlPlane)...)
}

func (kubernetes) bootstrap(m machine, keys *issuer) (bootstrap.Config, error) {
	c := m.store.Cluster()
	config, err := kubeadm.Bootstrap(m.file)
	config = bootstrap.Merge(config, m.kubeletCertificate(keys))
	if err != nil || !m.ControlPlane {
		return config, err
	}
	controlPlane, err := kubeadm.ControlPlane(m.file, m.host(), m.endpoints(), kubeadm.Keys{
		CA: c.Keys[kubernetesCA], FrontProxyCA: c.Keys[frontProxyCA], ServiceAccount: c.Keys[serviceAccount],
		EtcdCA: c.Keys[etcdCA].Cert, EtcdClient: keys.etcdRoot(), Encryption: c.Encryption,
	})
	return bootstrap.Merge(config, controlPlane, kubeadm.CertRenewal()), err
}

func (kubernetes) runtimeUnit() string { return kubeadm.RuntimeUnit }

func (kubernetes) names(m machine) (names []install.Name) {
	for _, n := range m.nearestFirst() {
		names = append(names, install.Name{Address: m.store.Node(n.Name).Address, Name: kubeadm.APIName})
	}
	return names
}

func (kubernetes) inside(c *spec.Cluster) []string {
	return []string{kubeadm.APIName, ".svc", ".cluster.local", c.Flannel.Network.String(), c.Network.Services.String()}
}

func (kubernetes) rules(nodes, _ *provision.Group, allowed []netip.Prefix) (onNodes, onControlPlane []provision.Rule) {
	onControlPlane = []provision.Rule{{Purpose: "the API", Protocol: "tcp", Port: kubeadm.APIPort, FromGroup: nodes}}
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "the API", Protocol: "tcp", Port: kubeadm.APIPort, FromCIDR: from})
	}
	return []provision.Rule{
		{Purpose: "kubelet", Protocol: "tcp", Port: kubeadm.KubeletPort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "tcp", Port: kubeadm.FirstNodePort, LastPort: kubeadm.LastNodePort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "udp", Port: kubeadm.FirstNodePort, LastPort: kubeadm.LastNodePort, FromGroup: nodes},
	}, onControlPlane
}

func (kubernetes) build(c creation, members []member, network networkSteps) {
	b := kube.Builder{
		Graph: c.graph, Cluster: c.spec, CA: c.store.Cluster().Keys[kubernetesCA].Cert, API: c.api,
		Republish: c.store.Cluster().Verified == "" && c.store.Cluster().Used[settingsChanged],
	}
	for _, m := range members {
		part := c.kubeMachine(m.machine)
		part.Prepared, part.EtcdReady, part.Networked = m.prepared, m.equipped, m.networked
		b.Machines = append(b.Machines, part)
	}
	ready, joinable := b.Build()
	installer := c.addons()
	installer.Machines = b.Machines
	var last []*engine.Step
	if c.nodesOnly {
		ready = installer.AwaitOnNodes(ready)
	} else {
		last = installer.Build(ready, joinable)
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
	verifier := c.kubeVerifier(proof{c.fleet})
	verifier.Machines = b.Machines
	verifier.Build(open...)
}

func (c creation) kubeVerifier(record verify.Record) verify.Builder {
	return verify.Builder{
		Graph: c.graph, Cluster: c.spec, API: c.api, EndpointAPI: c.outsideAPI, Record: record,
		NetworkPolicy: slices.Contains(addons.Enabled(c.store.Cluster().Choices.Addons), addons.NetworkPolicy),
	}
}

func (f *fleet) kubeMachine(m machine) kube.Machine {
	return kube.Machine{Node: m.Node, Former: m.former, Joining: m.member.Stage == state.Joining, SSH: f.ssh[m.Name], Host: m.host, API: f.apiOf(m)}
}

func (kubernetes) api() engineAPI {
	own := kubeadm.ServerURL(netip.MustParseAddr("127.0.0.1")) + kubeadm.HealthPath
	return engineAPI{port: kubeadm.APIPort, healthPath: kubeadm.HealthPath, check: "/usr/bin/curl --fail --silent --insecure --output /dev/null " + own}
}

func (kubernetes) apiURL(address netip.Addr) string { return kubeadm.ServerURL(address) }

func (kubernetes) started(store *state.Store) bool { return store.Cluster().Used["kubeadm"] }

func (kubernetes) nodes(ctx context.Context, f *fleet) (map[string]nodeState, error) {
	api, err := f.outsideAPI()
	if err != nil {
		return nil, err
	}
	return kubeAdmin{api}.nodes(ctx)
}

type kubeAdmin struct{ *kubeapi.Client }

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

func (kubernetes) services() []string { return kubeadm.Services() }

func (kubernetes) advice(name, mend string) advice {
	return advice{
		apiDown:  "Its log is in /var/log/pods on " + name + "; see also `kcl logs " + name + " -u kubelet`.",
		missing:  mend + " if it never joined. If it was deleted, run `kcl ssh " + name + " -- sudo systemctl restart kubelet`.",
		notReady: "See `kcl logs " + name + " -u kubelet -u containerd`.",
	}
}
