package keygen

import (
	"cmp"
	"net/netip"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Placeholders returns the nodes of a cluster that is never saved, with the
// addresses that the cloud might give them.
func Placeholders(file *clusterfile.Resolved, choices state.Choices) (*state.Store, []inventory.Node, error) {
	file = new(*file)
	file.Cluster = file.WithEveryPool()
	store, err := Draft("", file, state.Binding{})
	if err != nil {
		return nil, nil, err
	}
	address := file.Network.Subnet.Addr().Next()
	for _, n := range file.Nodes() {
		address = address.Next()
		err = cmp.Or(err, store.UpdateNode(n.Name, func(n *state.Node) { n.Address = address }))
	}
	err = cmp.Or(err, store.Update(func(c *state.Cluster) {
		c.Choices, c.FloatingIP, c.VirtualIP = choices, netip.MustParseAddr("192.0.2.1"), address.Next()
		c.Choices.ExternalNetwork.ID = "placeholder"
	}))
	return store, inventory.Nodes(store), err
}

// GuessChoices returns choices for an offline command. Without arch, it takes the architecture from each image's name.
func GuessChoices(file *clusterfile.Resolved, arch string) state.Choices {
	choices := state.Choices{Images: map[string]state.Image{}}
	if file.API.Endpoint == spec.EndpointKeepalived {
		choices.Endpoint = spec.EndpointKeepalived
	}
	for _, n := range file.WithEveryPool().Nodes() {
		choices.Images[n.Image] = state.Image{OS: distro.Detect("", n.Image), Arch: cmp.Or(arch, GuessArchitecture(n.Image))}
	}
	return choices
}

// GuessArchitecture guesses from an image's name.
func GuessArchitecture(image string) string {
	return cmp.Or(distro.Architecture(distro.ArchitectureInName(image)), distro.AMD64)
}
