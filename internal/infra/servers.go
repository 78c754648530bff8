package infra

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Servers adds the steps of each node's server, and returns the step after which that runs with its volumes. All boot in parallel.
// They wait for the router because they download as they boot, and for the credential because they cost money.
func (b Builder) Servers(network NetworkSteps, credential *engine.Step) (steps []*engine.Step) {
	choices, controlPlane := b.choices, len(b.controlPlane())
	needs := slices.Concat(network.Rules, network.Routed, []*engine.Step{credential})
	for _, ports := range network.ports[:controlPlane] {
		needs = append(needs, ports[0].Step)
	}
	if choices.Endpoint == spec.EndpointKeepalived {
		needs = append(needs, network.Endpoint.Step)
	}
	noDHCP := choices.Existing != nil && choices.Existing.NoDHCP || slices.ContainsFunc(choices.Additional, func(extra state.Network) bool { return extra.NoDHCP })
	record := b.store.Cluster()
	// Rendering more user-data at once than there are CPUs would only take more memory.
	idle := make(chan *distro.Compressor, runtime.GOMAXPROCS(0))
	for range cap(idle) {
		idle <- new(distro.Compressor)
	}
	var volumesAhead []*engine.Step
	groups, spare := map[string]*engine.Out[string]{}, &spareZones{Builder: b}
	for i, n := range b.nodes {
		if choices.Pools[n.Pool].Spread && groups[n.Pool] == nil {
			groups[n.Pool] = new(b.Cloud.ServerGroup(n.Pool))
		}
		group := groups[n.Pool]
		if n.Member.Ungrouped {
			group = nil
		}
		// Nova must place the control-plane nodes of a server group one after another.
		volume, behind := b.volume(n, credential), ""
		if i > 0 && n.ControlPlane && choices.Pools[n.Pool].Spread {
			behind = b.nodes[i-1].Name
		}
		server := b.Cloud.Server(provision.Server{
			Node: n.Node, ImageID: n.Build.Image.ID, FlavorID: n.Build.Flavor.ID,
			Ports: network.ports[i], Volume: volume, Group: group, Behind: behind, NextZone: spare.forNode(n),
			NeverRequested: !record.IsCreated() && !record.Reached(state.ServerRequested),
			// On other architectures, a new cloud-init does not know that it is on OpenStack without a config drive.
			ConfigDrive: noDHCP || n.Build.Image.Arch != "amd64",
			KnownID:     func() string { return n.Record().ServerID }, Blank: n.NeverContacted,
			UserData: func() ([]byte, error) {
				if n.HoldsData() {
					return nil, inventory.ServerLostError(n)
				}
				compressor := <-idle
				defer func() { idle <- compressor }()
				return keygen.UserData(b.store, n, compressor)
			},
		})
		server.Then(func(id string) error { return b.saveServerID(n, id) })
		server.Step.After(needs...)
		steps = append(steps, b.dataVolumes(n, server))
		b.metadata(n, server, steps[i])
		if behind != "" {
			// Its timeout must not run while a server ahead of it still waits for a disk.
			server.Step.After(volumesAhead...)
		}
		if volume != nil && n.ControlPlane {
			volumesAhead = append(volumesAhead, volume.Step)
		}
	}
	if controlPlane > 1 {
		b.Cloud.Graph.Add(engine.Step{ID: "hosts", Title: "The control plane's hosts", Phase: provision.PhaseServers, Check: b.countHosts}).After(steps[:controlPlane]...)
	}
	return steps
}

// countHosts only reports how the control plane is spread, since a small cloud may have no more hosts.
func (b Builder) countHosts(ctx context.Context) (engine.Verdict, error) {
	servers, err := b.Cloud.Inventory.Compute.Statuses(ctx, b.Cloud.Owner)
	nodes, onHost, most := b.controlPlane(), map[string]int{}, 0
	for _, n := range nodes {
		if host := servers[n.Name].Host; host != "" {
			onHost[host]++
			most = max(most, onHost[host])
		}
	}
	if most > len(nodes)/2 {
		return engine.Done(fmt.Sprintf("%d of %d nodes share a host, whose loss would stop the cluster", most, len(nodes))), err
	}
	return engine.Done(fmt.Sprintf("on %d hosts", len(onHost))), err
}

// volume adds a node's boot volume. It returns nil for a node that boots from its flavor's disk.
func (b Builder) volume(n inventory.Node, credential *engine.Step) *engine.Out[string] {
	if n.Build.VolumeSize == 0 {
		return nil
	}
	volume := b.Cloud.Volume(provision.Volume{
		Node: n.Node, ImageID: n.Build.Image.ID, Size: n.Build.VolumeSize, Type: n.Build.VolumeType, Zone: choose.VolumeZone(n.Node, b.choices), Blank: n.NeverContacted,
		MayRenew: func(ctx context.Context) error {
			if err := b.Cloud.Inventory.Compute.ConfirmGone(ctx, n.Record().ServerID); err != nil || !n.HoldsData() {
				return err
			}
			return inventory.ServerLostError(n)
		},
		Renew: func() error {
			return b.store.UpdateNode(n.Name, func(record *state.Node) {
				*record = state.Node{Address: record.Address, Resources: record.Resources}
				record.Resources.VolumeID = ""
			})
		},
	})
	volume.Step.After(credential)
	return &volume
}

// dataVolumes adds a node's data volumes, and returns the last step. They are attached one after another, as Nova does it.
func (b Builder) dataVolumes(n inventory.Node, server engine.Out[string]) *engine.Step {
	last := server.Step
	for _, v := range n.Volumes {
		_, used := n.Record().Resources.Volumes[v.Name]
		last = b.Cloud.DataVolume(provision.DataVolume{Volume: v, Node: n.Node, Server: server, Zones: b.choices.VolumeZones, Used: used}).After(last)
	}
	return last
}

// metadata adds its step only for a node that has metadata or tags, or had any.
func (b Builder) metadata(n inventory.Node, server engine.Out[string], volumes *engine.Step) {
	former, keys := n.Record().Resources, slices.Sorted(maps.Keys(n.Metadata))
	if len(keys)+len(n.Tags)+len(former.Metadata)+len(former.Tags) == 0 {
		return
	}
	save := func(keys, tags []string) engine.Check {
		return engine.Once(func(context.Context) (engine.Verdict, error) {
			if saved := n.Record().Resources; slices.Equal(saved.Metadata, keys) && slices.Equal(saved.Tags, tags) {
				return engine.Done(""), nil
			}
			return engine.Done(""), b.store.UpdateNode(n.Name, func(record *state.Node) { record.Resources.Metadata, record.Resources.Tags = keys, tags })
		})
	}
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	step := b.Cloud.Metadata(provision.Metadata{
		Node: n.Node, Server: server, FormerKeys: former.Metadata, FormerTags: former.Tags, HasVolumes: n.Build.VolumeSize > 0 || len(n.Volumes) > 0,
	}).After(volumes)
	// What is about to be set is recorded first, so that a later run can remove it however this one ends.
	step.Check = engine.Sequence(save(union(former.Metadata, keys), union(former.Tags, n.Tags)), step.Check, save(keys, union(nil, n.Tags)))
}

func (b Builder) saveServerID(n inventory.Node, id string) error {
	if n.Record().ServerID == id {
		return nil
	}
	return b.store.UpdateNode(n.Name, func(record *state.Node) { record.ServerID = id })
}
