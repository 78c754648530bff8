package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func ownerOf(c state.Cluster) resource.Owner { return resource.Owner{Name: c.Name, ID: c.ID} }

// servers boots every node at once. They wait for the router because they
// download as they boot, and for the credential because they cost money.
func (c creation) servers(n networkSteps, credential *engine.Step) (steps []*engine.Step) {
	choices := c.store.Cluster().Choices
	needs := slices.Concat(n.rules, n.routed, []*engine.Step{credential})
	for _, ports := range n.ports[:len(c.controlPlane())] {
		needs = append(needs, ports[0].Step)
	}
	if choices.Endpoint == spec.EndpointKeepalived {
		needs = append(needs, n.endpoint.Step)
	}
	noDHCP := choices.Existing != nil && choices.Existing.NoDHCP || slices.ContainsFunc(choices.Additional, func(n state.Network) bool { return n.NoDHCP })
	var volumesAhead []*engine.Step
	groups := map[string]*engine.Out[string]{}
	for i, m := range c.machines {
		if choices.Pools[m.Pool].Spread && groups[m.Pool] == nil {
			groups[m.Pool] = new(c.cloud.ServerGroup(m.Pool))
		}
		group := groups[m.Pool]
		if m.member.Ungrouped {
			group = nil
		}
		volume := c.volume(m, credential)
		server := c.cloud.Server(provision.Server{
			Node: m.Node, ImageID: m.build.Image.ID, FlavorID: m.build.Flavor.ID,
			Ports: n.ports[i], Volume: volume, Group: group, Behind: c.behind(i),
			// On other processors, a new cloud-init does not know that it is on OpenStack without one.
			ConfigDrive: noDHCP || m.build.Image.Arch != "amd64",
			KnownID:     func() string { return m.host().ServerID }, Blank: m.blank,
			UserData: func() ([]byte, error) {
				if m.holdsData() {
					return nil, m.serverLost()
				}
				return m.userData()
			},
		})
		server.Then(m.saveServerID)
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
func (c creation) behind(i int) string {
	if m := c.machines[i]; i == 0 || !m.ControlPlane || !c.store.Cluster().Choices.Pools[m.Pool].Spread {
		return ""
	}
	return c.machines[i-1].Name
}

// countHosts only tells: a small cloud may have no more hosts to give.
func (c creation) countHosts(ctx context.Context) (engine.Verdict, error) {
	servers, err := c.cloud.Inventory.Compute.Statuses(ctx, c.cloud.Owner)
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
func (c creation) volume(m machine, credential *engine.Step) *engine.Out[string] {
	choices := c.store.Cluster().Choices
	size := m.build.VolumeSize
	if size == 0 {
		return nil
	}
	volume := c.cloud.Volume(provision.Volume{
		Node: m.Node, ImageID: m.build.Image.ID, Size: size, Type: m.build.VolumeType, Zone: choose.VolumeZone(m.Node, choices), Blank: m.blank,
		MayRenew: func(ctx context.Context) error {
			if err := c.cloud.Inventory.Compute.ConfirmGone(ctx, m.host().ServerID); err != nil || !m.holdsData() {
				return err
			}
			return m.serverLost()
		},
		Renew: func() error {
			return m.store.UpdateNode(m.Name, func(n *state.Node) {
				*n = state.Node{Address: n.Address, Resources: n.Resources}
				n.Resources.VolumeID = ""
			})
		},
	})
	volume.Step.After(credential)
	return &volume
}

// blank is true while the node has never been reached.
func (m machine) blank() bool { return m.store.Node(m.Name).HostKey.Public == "" }

func (m machine) saveServerID(id string) error {
	if m.host().ServerID == id {
		return nil
	}
	return m.store.UpdateNode(m.Name, func(n *state.Node) { n.ServerID = id })
}
