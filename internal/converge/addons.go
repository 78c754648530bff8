package converge

import (
	"context"
	"net/netip"
	"reflect"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/helm"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// metadataService must not be reached through a proxy, because it would then answer for the proxy's server.
const metadataService = "169.254.169.254"

// AddonInstaller returns an installer of the add-ons that are on. It removes none, and has no charts or manifests of the user's.
func AddonInstaller(graph *engine.Graph, clients *connect.Clients, project *session.Project, identity credential.Identity) kubeaddons.Installer {
	record := clients.Store.Cluster()
	return kubeaddons.Installer{
		Graph: graph, Cluster: record.Spec, Enabled: addons.Enabled(record.Choices.Addons), Record: addonRecord{clients.Store, len(clients.Nodes)},
		CA: record.Keys[state.KubernetesCA], NodesChanged: !connect.Verification{Clients: clients}.Passed(), TestVolumeRemoved: verify.VolumeRemoved,
		Rotation: record.Rotation, Releases: record.Installed.Releases,
		Helm: helm.Client{CA: record.Keys[state.KubernetesCA], Dial: clients.DialInside, Server: func() netip.Addr { return clients.Nodes[0].Record().Address }},
		Configure: func(ctx context.Context) (addons.Config, error) {
			return addonConfig(ctx, project, identity, clients.Nodes[0])
		},
	}
}

func addonConfig(ctx context.Context, project *session.Project, identity credential.Identity, first inventory.Node) (config addons.Config, err error) {
	record := first.State.Cluster()
	cloud := addons.Cloud{ID: resource.OwnerOf(record).UniqueName(), SubnetID: record.SubnetID, Choices: record.Choices, Overrides: record.Spec.Addons.CloudConfig}
	if cloud.Login, err = project.Credentials.PodLogin(identity, record.Credential, record.Choices.Addons.Keystone); err != nil {
		return config, err
	}
	if cloud.NetworkName, err = project.NetworkName(ctx, resource.OwnerOf(record), record.Choices.Existing); err != nil {
		return config, err
	}
	if cloud.Proxy, err = install.ProxyEnv(record.Spec.Proxy, record.ProxyPassword, append(nodeconfig.NoProxy(first), metadataService)); err != nil {
		return config, err
	}
	if config, err = addons.Configure(cloud); err != nil {
		return config, failure.New(failure.Failed, "%w", err).WithFix("Change that value in the cloud, or set another in addons.cloudConfig.")
	}
	return config, nil
}

// addonRecord saves the add-ons' progress in the state.
type addonRecord struct {
	store *state.Store
	// reached is the number of nodes that the run works on.
	reached int
}

func (r addonRecord) ConfigDigest() string { return r.store.Cluster().Choices.Addons.ConfigDigest }

func (r addonRecord) ConfigWritten(digest string) error {
	return r.update(func(a *state.Addons) { a.ConfigDigest = digest })
}

func (r addonRecord) Started(addon addons.Addon) error {
	return r.update(addon.RecordStarted)
}

func (r addonRecord) update(edit func(*state.Addons)) error {
	before := r.store.Cluster().Choices.Addons
	after := before
	if edit(&after); reflect.DeepEqual(after, before) {
		return nil
	}
	return r.store.Update(func(c *state.Cluster) { edit(&c.Choices.Addons) })
}

func (r addonRecord) EditInstalled(edit func(*state.Installed)) error {
	before := r.store.Cluster().Installed
	after := before
	if edit(&after); slices.Equal(after.Releases, before.Releases) && slices.Equal(after.Objects, before.Objects) {
		return nil
	}
	return r.store.Update(func(c *state.Cluster) { edit(&c.Installed) })
}

func (r addonRecord) Removed(addon addons.Addon) error {
	// A node that is down may come back with the controller's rules, so a later run must look again.
	if addon == addons.NetworkPolicy && r.reached < len(r.store.Cluster().Nodes().Members) {
		return nil
	}
	return r.update(addon.RecordRemoved)
}
