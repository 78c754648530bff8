package nodeconfig_test

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestKeepalivedHasTheOtherControlPlaneNodesAsPeersWhateverTheirNumbers(t *testing.T) {
	for _, numbers := range [][]int{{0, 1, 2}, {0, 3, 4}, {1, 2, 5}, {5, 6, 7}, {0, 3, 4, 8, 9}} {
		store := fixture.Store(fixture.SecondOfThree(t, spec.EndpointKeepalived))
		member, members, addresses := store.Cluster().Nodes().Members[0], []state.Member{}, map[string]string{}
		for _, number := range numbers {
			member.Name = fmt.Sprint("node-", number)
			members, addresses[member.Name] = append(members, member), fmt.Sprint("10.0.0.", 100+number)
			fixture.Must(0, store.UpdateNode(member.Name, func(n *state.Node) { n.Address = netip.MustParseAddr(addresses[member.Name]) }))
		}
		fixture.Must(0, store.UpdateInventory(func(r *state.Inventory) { r.Members = members }))

		for _, n := range inventory.Nodes(store) {
			others := maps.Clone(addresses)
			delete(others, n.Name)
			files := fixture.Listing(fixture.Render(n, nodeconfig.Files), bootstrap.Config{})
			peers := strings.Fields(regexp.MustCompile(`KCL_PEERS="(.*)"`).FindStringSubmatch(files)[1])
			if slices.Sort(peers); !slices.Equal(peers, slices.Sorted(maps.Values(others))) {
				t.Errorf("of the nodes %v, %s has the peers %v", numbers, n.Name, peers)
			}
			if first := n.NearestFirst()[0].Name; first != n.Name {
				t.Errorf("of the nodes %v, %s asks the API server of %s first", numbers, n.Name, first)
			}
		}
	}
}
