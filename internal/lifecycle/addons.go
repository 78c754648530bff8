package lifecycle

import (
	"context"
	"reflect"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// metadataService must not be asked through a proxy, which would answer for another server.
const metadataService = "169.254.169.254"

func (c creation) addons() kubeaddons.Installer {
	chosen := c.store.Cluster().Choices.Addons
	leaving := addons.Removing(chosen)
	if c.checked.keepsAddons {
		leaving = nil
	}
	return kubeaddons.Installer{
		Graph: c.graph, Cluster: c.spec, API: c.api,
		Enabled: addons.Enabled(chosen), Removing: leaving, Record: addonRecord{c.store, len(c.machines)}, Manifests: c.checked.manifests,
		CA: c.store.Cluster().Keys[kubernetesCA], NodesChanged: !c.examines && !proof{c.fleet}.Passed(),
		Configure: func(ctx context.Context) (addons.Config, error) { return c.checked.addonConfig(ctx, c.machines[0]) },
	}
}

func (c *checked) addonConfig(ctx context.Context, first machine) (config addons.Config, err error) {
	record := first.store.Cluster()
	cloud := addons.Cloud{ID: ownerOf(record).UniqueName(), SubnetID: record.SubnetID, Choices: record.Choices, Overrides: record.Spec.Addons.CloudConfig}
	if cloud.Login, err = c.site.credentials.PodLogin(c.identity, record.Credential, record.Choices.Addons.Keystone); err != nil {
		return config, err
	}
	if cloud.NetworkName, err = c.site.NetworkName(ctx, ownerOf(record), record.Choices.Existing); err != nil {
		return config, err
	}
	if cloud.Proxy, err = install.ProxyEnv(record.Spec.Proxy, record.ProxyPassword, append(first.inside(), metadataService)); err != nil {
		return config, err
	}
	if config, err = addons.Configure(cloud); err != nil {
		return config, failure.New(failure.Failed, "%w", err).WithFix("Change that value in the cloud, or set another in addons.cloudConfig.")
	}
	return config, nil
}

// addonImages lists those of each add-on that the file does not rule out.
func addonImages(c *spec.Cluster) (images []string) {
	for _, addon := range addons.Possible(c) {
		images = append(images, addon.Images(c)...)
	}
	return images
}

// addonRecord keeps in the state what has been done for the add-ons.
type addonRecord struct {
	store *state.Store
	// reached is the number of nodes that the run works on.
	reached int
}

func (r addonRecord) ConfigDigest() string { return r.store.Cluster().Choices.Addons.ConfigDigest }

func (r addonRecord) ConfigWritten(digest string) error {
	return r.update(func(a *state.Addons) { a.ConfigDigest = digest })
}

func (r addonRecord) Started(addon addons.Addon) error { return r.update(addon.RecordStarted) }

func (r addonRecord) update(edit func(*state.Addons)) error {
	before := r.store.Cluster().Choices.Addons
	after := before
	if edit(&after); reflect.DeepEqual(after, before) {
		return nil
	}
	return r.store.Update(func(c *state.Cluster) { edit(&c.Choices.Addons) })
}

// drift lists what was edited in the cluster. An API that does not answer is reported elsewhere.
func (c *Cluster) drift(ctx context.Context) []string {
	record := c.store.Cluster()
	if !record.Choices.Addons.Any() || !c.orchestrator().started(c.store) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiStatusTimeout)
	defer cancel()
	if api, err := c.outsideAPI(); err == nil {
		if live, err := kubeaddons.ReadCloudConfig(ctx, api.Objects, record.Choices.Addons.ConfigDigest); err == nil && live.Edited() {
			return []string{kubeaddons.ConfigEdited}
		}
	}
	return nil
}
