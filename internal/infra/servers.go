package infra

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Servers boots every node at once. They wait for the router because they
// download as they boot, and for the credential because they cost money.
func (c Builder) Servers(n NetworkSteps, credential *engine.Step) (steps []*engine.Step) {
	choices := c.store.Cluster().Choices
	needs := slices.Concat(n.Rules, n.Routed, []*engine.Step{credential})
	for _, ports := range n.ports[:len(c.controlPlane())] {
		needs = append(needs, ports[0].Step)
	}
	if choices.Endpoint == spec.EndpointKeepalived {
		needs = append(needs, n.Endpoint.Step)
	}
	noDHCP := choices.Existing != nil && choices.Existing.NoDHCP || slices.ContainsFunc(choices.Additional, func(n state.Network) bool { return n.NoDHCP })
	var volumesAhead []*engine.Step
	groups := map[string]*engine.Out[string]{}
	for i, m := range c.nodes {
		if choices.Pools[m.Pool].Spread && groups[m.Pool] == nil {
			groups[m.Pool] = new(c.Cloud.ServerGroup(m.Pool))
		}
		group := groups[m.Pool]
		if m.Member.Ungrouped {
			group = nil
		}
		volume := c.volume(m, credential)
		server := c.Cloud.Server(provision.Server{
			Node: m.Node, ImageID: m.Build.Image.ID, FlavorID: m.Build.Flavor.ID,
			Ports: n.ports[i], Volume: volume, Group: group, Behind: c.behind(i),
			// On other processors, a new cloud-init does not know that it is on OpenStack without one.
			ConfigDrive: noDHCP || m.Build.Image.Arch != "amd64",
			KnownID:     func() string { return m.Record().ServerID }, Blank: m.NeverContacted,
			UserData: func() ([]byte, error) {
				if m.HoldsData() {
					return nil, inventory.ServerLostError(m)
				}
				return keygen.UserData(c.store, m)
			},
		})
		server.Then(func(id string) error { return c.saveServerID(m, id) })
		steps = append(steps, server.Step.After(needs...))
		if c.behind(i) != "" {
			// Its time must not run while a server ahead of it still waits for a disk.
			server.Step.After(volumesAhead...)
		}
		if volume != nil && m.ControlPlane {
			volumesAhead = append(volumesAhead, volume.Step)
		}
	}
	if count := len(c.controlPlane()); count > 1 {
		c.graph.Add(engine.Step{ID: "hosts", Title: "The control plane's hosts", Phase: provision.PhaseServers, Check: c.countHosts}).After(steps[:count]...)
	}
	return steps
}

// behind names the node that Nova must place before this one, if any.
func (c Builder) behind(i int) string {
	if m := c.nodes[i]; i == 0 || !m.ControlPlane || !c.store.Cluster().Choices.Pools[m.Pool].Spread {
		return ""
	}
	return c.nodes[i-1].Name
}

// countHosts only tells: a small cloud may have no more hosts to give.
func (c Builder) countHosts(ctx context.Context) (engine.Verdict, error) {
	servers, err := c.Cloud.Inventory.Compute.Statuses(ctx, c.Cloud.Owner)
	onHost, most := map[string]int{}, 0
	for _, m := range c.controlPlane() {
		if host := servers[m.Name].Host; host != "" {
			onHost[host]++
			most = max(most, onHost[host])
		}
	}
	if most > len(c.controlPlane())/2 {
		return engine.Done(fmt.Sprintf("%d of %d nodes share a host, whose loss would stop the cluster", most, len(c.controlPlane()))), err
	}
	return engine.Done(fmt.Sprintf("on %d hosts", len(onHost))), err
}

// volume is nil for a node that boots from its flavor's disk.
func (c Builder) volume(m inventory.Node, credential *engine.Step) *engine.Out[string] {
	choices := c.store.Cluster().Choices
	size := m.Build.VolumeSize
	if size == 0 {
		return nil
	}
	volume := c.Cloud.Volume(provision.Volume{
		Node: m.Node, ImageID: m.Build.Image.ID, Size: size, Type: m.Build.VolumeType, Zone: choose.VolumeZone(m.Node, choices), Blank: m.NeverContacted,
		MayRenew: func(ctx context.Context) error {
			if err := c.Cloud.Inventory.Compute.ConfirmGone(ctx, m.Record().ServerID); err != nil || !m.HoldsData() {
				return err
			}
			return inventory.ServerLostError(m)
		},
		Renew: func() error {
			return c.store.UpdateNode(m.Name, func(n *state.Node) {
				*n = state.Node{Address: n.Address, Resources: n.Resources}
				n.Resources.VolumeID = ""
			})
		},
	})
	volume.Step.After(credential)
	return &volume
}

func (c Builder) saveServerID(m inventory.Node, id string) error {
	if m.Record().ServerID == id {
		return nil
	}
	return c.store.UpdateNode(m.Name, func(n *state.Node) { n.ServerID = id })
}
